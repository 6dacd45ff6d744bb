from support.machine import wait_for

from outlast.testing import call


def test_instructions_reach_the_model_once_through_a_crash_and_again_after_compaction(machine):
    machine.write("AGENTS.md", "ROOT RULE")
    machine.write("app/AGENTS.md", "APP RULE")
    machine.write("app/deep/CLAUDE.md", "DEEP RULE")
    machine.write("app/deep/a.txt", "a")
    skill = machine.user / ".claude" / "skills" / "pdf" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Fill in forms.\n---\nSKILL BODY", encoding="utf-8")

    def script(request):
        if request.last.text == "read":
            return call("read", path="app/deep/a.txt")
        if request.last.text == "write":
            return call("write", path="app/b.txt", content="b")
        return call("read", path=str(skill)) if request.last.text == "skill" else "done"

    model = machine.model(script)

    def result_of(*words):
        machine.outlast("run", *words)
        return model.requests[-1].results[-1]

    first = result_of("write", "--name", "a")
    assert ("APP RULE" in first, "DEEP RULE" in first, "ROOT RULE" in first) == (True, False, False)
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
