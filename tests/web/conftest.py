import pytest
from playwright.sync_api import expect
from web.driver import CHROMIUM, Console, chromium

PATIENCE_MS = 40_000


@pytest.fixture(scope="module")
def scripts():
    """The scripted model's replies, by the task that they answer."""
    return {}


@pytest.fixture(scope="module")
def console(shared_machine, scripts):
    def answer(request):
        script = scripts[next(task for task in scripts if task in request.task)]
        return script(request) if callable(script) else script[min(request.step, len(script) - 1)]

    model = shared_machine.model(answer)
    console = Console(shared_machine)
    console.model = model
    yield console
    console.close()


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("There is no chromium on PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser.new_context(viewport={"width": 1280, "height": 900})


@pytest.fixture
def page(browser, console):
    """A tab on the console. A test fails if it errs, or asks any other server for anything."""
    page, faults, logged = browser.new_page(), [], len(console.log())
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda asked: asked.url.startswith(console.origin) or faults.append(asked))
    page.goto(console.link)
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    yield page
    page.close()
    assert faults == []
    assert "Traceback" not in console.log()[logged:], console.log()


@pytest.fixture
def folder(shared_machine, request):
    """A workspace of this test's own."""
    path = shared_machine.user / request.node.originalname[5:25]
    path.mkdir()
    return path


@pytest.fixture
def gated(shared_machine, folder):
    """A command that counts its runs in `effect.count` and ends once `effect.go` exists."""
    command = shared_machine.gated_command()
    (folder / "gated.py").write_bytes((shared_machine.project / "gated.py").read_bytes())
    return command
