import os

from support.machine import wait_for

from outlast.testing import call


def test_instructions_reach_the_model_once_through_a_crash_and_again_after_compaction(machine):
    machine.write("AGENTS.md", "ROOT RULE")
    machine.write("app/AGENTS.md", "APP RULE")
    machine.write("app/deep/CLAUDE.md", "DEEP RULE")
    machine.write("app/deep/a.txt", "a")
    machine.write("app/node_modules/x/AGENTS.md", "FOREIGN RULE")
    skill = machine.user / ".claude" / "skills" / "pdf" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Fill in forms.\n---\nSKILL BODY", encoding="utf-8")

    def script(request):
        if request.last.text == "read":
            return call("read", path="app/deep/a.txt")
        if request.last.text == "write":
            return call("write", path="app/node_modules/x/b.txt", content="b")
        return call("read", path=str(skill)) if request.last.text == "skill" else "done"

    model = machine.model(script)

    def result_of(*words):
        machine.outlast("run", *words)
        return model.requests[-1].results[-1]

    first = result_of("write", "--name", "a")
    assert ("APP RULE" in first, "DEEP RULE" in first, "ROOT RULE" in first) == (True, False, False)
    assert "FOREIGN RULE" not in first
    system = model.requests[0].system
    assert ("ROOT RULE" in system, "APP RULE" in system) == (True, False)
    assert (str(skill) in system, "SKILL BODY" in system) == (True, False)

    machine.kill_host()
    second = result_of("-c", "read")
    assert ("APP RULE" in second, "DEEP RULE" in second) == (False, True)
    assert "RULE" not in result_of("-c", "read")
    assert "SKILL BODY" in result_of("-c", "skill")

    machine.call("turn.compact", session="a")
    wait_for(lambda: machine.events("a", "compacted"))
    result_of("-c", "read")
    body = model.requests[-1].body
    assert (body.count(b"APP RULE"), body.count(b"DEEP RULE")) == (1, 1)


FILE_KEYRING = """
import hashlib, pathlib, keyring.backend

def place(name):
    return pathlib.Path.home() / hashlib.sha256(name.encode()).hexdigest()

class Keyring(keyring.backend.KeyringBackend):
    priority = 1

    def get_password(self, service, name):
        return place(name).read_text("utf-8") if place(name).exists() else None

    def set_password(self, service, name, key):
        place(name).write_text(key, "utf-8")
"""


def test_a_stored_key_reaches_its_own_server_only(machine):
    model = machine.model(["done"], wire="anthropic")
    key = machine.env.pop("ANTHROPIC_API_KEY")
    folder = str(machine.write("ring/file_keyring.py", FILE_KEYRING).parent)
    machine.env["PYTHON_KEYRING_BACKEND"] = "file_keyring.Keyring"
    machine.env["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
    machine.outlast("config", "key", "anthropic", input=key + "\n")
    assert machine.outlast("run", "go").stdout == "done\n"
    elsewhere = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{model.port}/other"}
    assert "needs a key" in machine.outlast("run", "go", env=elsewhere, code=2).stderr
