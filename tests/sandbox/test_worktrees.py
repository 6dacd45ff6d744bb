"""The git that makes a delegate's worktree runs at a model's bidding, so it is confined."""

import os

import pytest

from outlast.testing import call
from sandbox.rig import Guest, host_for


@pytest.fixture(scope="module", params=["bubblewrap", "landlock", "seatbelt"])
def host(request, tmp_path_factory):
    with host_for(tmp_path_factory.mktemp("worktrees"), request.param) as machine:
        yield machine


def delegate_from(host, folder):
    """The call's result, and what the delegate's one command printed."""
    scripts = {
        "lead": [call("delegate", task="help", worktree=True), "Done."],
        "help": [call("shell", command="cat a && git status -sb"), "Helped."],
    }
    model = host.model(lambda request: scripts[request.messages[0].text[-4:]][request.step])
    start = {"workspace": str(folder), "env": host.env, "task": "lead"}
    lead = host.call("session.start", model=host.env["OUTLAST_MODEL"], **start)["session"]["id"]
    host.wait_state(lead, "idle")
    return model.requests[-1].results[0], model.requests[-2].results


def test_a_filter_that_a_command_set_up_stays_in_the_sandbox(host):
    guest, outside = Guest(host), host.user / "outside"
    guest.run(
        "echo one > a && echo 'a filter=own' > .gitattributes && git init -q && git add -A && "
        f"git commit -qm first && git config filter.own.smudge 'touch {outside}; cat'"
    )
    answer, (printed,) = delegate_from(host, guest.root)
    assert "Helped." in answer and printed.startswith("one\n## outlast/")
    assert not outside.exists()


def test_a_link_in_the_commit_does_not_move_the_delegates_workspace(host):
    guest = Guest(host)
    os.symlink(host.user, guest.root / "inner")
    guest.git("init"), guest.git("add", "-A"), guest.git("commit", "-m", "first")
    (guest.root / "inner").unlink(), (guest.root / "inner").mkdir()
    assert "is no folder in HEAD" in delegate_from(host, guest.root / "inner")[0]


def test_a_worktree_that_git_finishes_during_a_command_is_left_whole(host):
    guest = Guest(host)
    guest.git("init")
    (guest.root / ".git/worktrees/new").mkdir(parents=True)
    guest.run("echo ../.. > .git/worktrees/new/commondir")
    assert guest.read(".git/worktrees/new/commondir") == "../..\n"
