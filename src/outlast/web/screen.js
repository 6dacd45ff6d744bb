// Draws the tree that nodes.py sends. Vue keeps focus, selection and typed text across changes.
import { h, nextTick, shallowReactive } from "vue";

const LIMIT_MESSAGE_BYTES = 900_000; // NiceGUI's socket carries 1 MB
const parts = shallowReactive(new Map());
const unsettled = new Map();
let tickets = 0;
let slots;

const Part = { props: ["name"], render: ({ name }) => build(parts.get(name)) };

function build(node) {
  if (!Array.isArray(node)) return node;
  const [tag, attributes, children] = node;
  if (tag === "part") return h(Part, { name: attributes, key: attributes });
  if (tag === "slot") return h("div", attributes, slots.default());
  const setUp = tab.behaviours[attributes["data-behaviour"]];
  const hooks = setUp && { onVnodeMounted: ({ el }) => setUp(el) };
  return h(tag, { ...attributes, ...hooks }, children.map(build));
}

export default {
  inheritAttrs: false,
  emits: ["act", "route"],
  render() {
    slots = this.$slots;
    return h(Part, { name: "root" });
  },
  mounted() {
    const route = () => this.$emit("route", location.hash.slice(1));
    addEventListener("hashchange", route);
    nextTick(route);
    addEventListener("click", (event) => {
      // The second half of a double click would land on whatever card moved up.
      if (event.detail > 1 && event.target.closest(".need button")) return event.preventDefault();
      const button = event.target.closest("button[type=button][data-action]");
      if (button) this.once(button, button, {});
    });
    addEventListener("submit", (event) => {
      event.preventDefault();
      const { target: form, submitter } = event;
      const source = submitter?.dataset.action ? submitter : form;
      this.once(form, source, Object.fromEntries(new FormData(form)));
    });
    addEventListener("input", ({ target }) => {
      if (target.dataset.action) this.act(target, { [target.name]: target.value });
    });
    addEventListener("close", ({ target }) => this.act(target, {}), true);
  },
  methods: {
    act({ dataset }, fields, ticket) {
      const values = { ...JSON.parse(dataset.arguments), ...fields };
      let request = { action: dataset.action, arguments: values, ticket };
      if (new Blob([JSON.stringify(JSON.stringify(request))]).size > LIMIT_MESSAGE_BYTES) {
        request = { action: "refuse_long_text", arguments: {}, ticket };
      }
      this.$emit("act", request);
    },
    // A second click does nothing until the first has been answered.
    once(element, source, fields) {
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      unsettled.set(++tickets, [element, fields]);
      this.act(source, fields, tickets);
    },
    settle(ticket, accepted) {
      const [element, fields] = unsettled.get(ticket);
      unsettled.delete(ticket);
      element.ariaBusy = null;
      if (accepted) tab.forgetDrafts(element, fields);
    },
    patch(changes) {
      for (const [name, node] of Object.entries(changes)) {
        node === null ? parts.delete(name) : parts.set(name, node);
      }
    },
    tell(name, ...values) {
      nextTick(() => tab[name](...values));
    },
  },
};
