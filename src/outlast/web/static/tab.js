// What only the browser knows: its theme, scroll position, unsent text, title and notifications.
const tab = {
  told: null,

  behaviours: {
    dialog(dialog) {
      dialog.showModal();
    },
    // Unsent text survives a change of view and a reload.
    draft(field) {
      const key = field.dataset.draft;
      field.value = sessionStorage.getItem(key) ?? field.value;
      field.addEventListener("input", () => sessionStorage.setItem(key, field.value));
      field.addEventListener("keydown", (event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        if (field.rows > 1 && !event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        field.form.requestSubmit();
      });
    },
    // Stays at the end as content grows, unless the reader has scrolled up or opened something.
    tail(scroller) {
      let lastTop = 0;
      const atEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
      const follow = () => scroller.toggleAttribute("data-following", true);
      const stay = () => scroller.removeAttribute("data-following");
      const observer = new ResizeObserver(() => {
        if (!scroller.isConnected) observer.disconnect();
        if (scroller.hasAttribute("data-following")) scroller.scrollTop = scroller.scrollHeight;
        else if (atEnd()) follow();
        lastTop = scroller.scrollTop;
      });
      scroller.addEventListener("scroll", () => {
        if (atEnd()) follow();
        else if (scroller.scrollTop < lastTop) stay();
        lastTop = scroller.scrollTop;
      });
      scroller.addEventListener("click", ({ target }) => target.closest("[aria-expanded]") && stay());
      follow();
      observer.observe(scroller);
      observer.observe(scroller.firstElementChild);
    },
    end(button) {
      button.addEventListener("click", tab.showEnd);
    },
    copy(button) {
      button.addEventListener("click", async () => {
        await navigator.clipboard.writeText(button.parentElement.querySelector("pre").textContent);
        button.toggleAttribute("data-copied", true);
        setTimeout(() => button.removeAttribute("data-copied"), 1500);
      });
    },
    theme(button) {
      button.addEventListener("click", () => tab.setTheme(button.value));
    },
    notifications(button) {
      button.hidden = window.Notification?.permission !== "default";
      button.addEventListener("click", async () => {
        button.hidden = (await Notification.requestPermission()) !== "default";
      });
    },
  },

  // In a cookie, because the port changes from run to run and local storage with it.
  setTheme(theme) {
    document.documentElement.dataset.theme = theme;
    document.cookie = `outlast-theme=${theme}; path=/; max-age=31536000; samesite=strict`;
  },

  forgetDrafts(form, sent) {
    for (const field of form.querySelectorAll("[data-draft]")) {
      // What was typed while the request was on its way stays.
      if (field.value.startsWith(sent[field.name])) {
        field.value = field.value.slice(sent[field.name].length);
      }
      sessionStorage.setItem(field.dataset.draft, field.value);
    }
  },

  go(route) {
    location.hash = route;
  },

  reveal(id, block) {
    const element = document.getElementById(id);
    element?.closest("[data-following]")?.removeAttribute("data-following");
    element?.scrollIntoView({ block });
  },

  showEnd() {
    const scroller = document.querySelector("[data-behaviour=tail]");
    scroller?.toggleAttribute("data-following", true);
    scroller?.scrollTo(0, scroller.scrollHeight);
  },

  focusTerminal(id) {
    getElement(id).terminal.focus();
  },

  // From now on the terminal has the size of the window.
  fitTerminal(id) {
    const xterm = getElement(id);
    if (xterm.$el.hasAttribute("data-fitted")) return;
    xterm.$el.toggleAttribute("data-fitted", true);
    new ResizeObserver(([{ target }]) => target.isConnected && xterm.fit()).observe(xterm.$el);
    xterm.terminal.focus();
  },

  writeTerminal(id, text) {
    return new Promise((drawn) => getElement(id).terminal.write(text, drawn));
  },

  // What was already waiting when the page opened is in the title, and raises no notification.
  announce(title, needs) {
    document.title = title;
    const allowed = window.Notification?.permission === "granted" && !document.hasFocus();
    for (const { tag, heading, body, route } of needs) {
      if (!allowed || !tab.told || tab.told.has(tag)) continue;
      new Notification(heading, { tag, body }).onclick = () => {
        window.focus();
        tab.go(route);
      };
    }
    tab.told = new Set(needs.map((need) => need.tag));
  },
};

tab.setTheme(document.cookie.match(/outlast-theme=(light|dark)/)?.[1] ?? "auto");
