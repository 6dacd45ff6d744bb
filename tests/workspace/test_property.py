"""Random work by three sessions and the user, with the host killed, against a model of the folder.

Each writer owns one line of every shared file, and each session has files of its own besides.
"""

import random

import pytest

from outlast.client import changes

SESSIONS, SHARED = ["a", "b", "c"], ["f", "g", "d/h"]
POINTS = [
    "workspace.publish.before",
    "workspace.publish.after",
    "workspace.record.before",
    "workspace.record.after",
    "journal.commit.after",
]


class Story:
    """Each action does something to the real folder, and the same to the model."""

    def __init__(self, desk, dice):
        self.desk, self.dice, self.step, self.kills = desk, dice, 0, 0
        self.lines = {(p, who): f"{who}=0;" for p in SHARED for who in (*SESSIONS, "user")}
        self.own = {name: {} for name in SESSIONS}
        self.remembered = {name: {} for name in SESSIONS}  # stale in every line but its own
        for path in SHARED:
            desk.put(path, self.text(path))
        self.agents = [desk.agent(name) for name in SESSIONS]

    def text(self, path):
        return "".join(f"{line}\n" for (p, _), line in self.lines.items() if p == path)

    def check(self):
        root = self.desk.root
        files = [path for path in root.rglob("*") if path.is_file()]
        found = {path.relative_to(root).as_posix(): path.read_bytes().decode() for path in files}
        own = {path: text for each in self.own.values() for path, text in each.items()}
        assert found == {path: self.text(path) for path in SHARED} | own

    def next_line(self, agent, path):
        old, new = self.lines[path, agent.name], f"{agent.name}={self.step};"
        self.lines[path, agent.name] = new
        if path in (remembered := self.remembered[agent.name]):
            remembered[path] = remembered[path].replace(old, new)
        return old, new

    def read(self, agent, path):
        self.remembered[agent.name][path] = agent.read(path)
        assert self.remembered[agent.name][path] == self.text(path)

    def save_as_user(self, _, path):
        self.lines[path, "user"] = f"user={self.step};"
        self.desk.put(path, self.text(path))

    def edit(self, agent, path):
        agent.edit(path, *self.next_line(agent, path))

    def write(self, agent, path):
        if path not in self.remembered[agent.name]:
            self.read(agent, path)
            self.save_as_user(agent, path)
        self.next_line(agent, path)
        agent.write(path, self.remembered[agent.name][path])

    def command(self, agent, path):
        old, new = self.next_line(agent, path)
        self.remembered[agent.name].pop(path, None)
        swap = f"data = open('{path}', 'rb').read().replace(b'{old}', b'{new}')"
        started = agent.start(
            "shell", command=agent.python_command(f"{swap}; open('{path}', 'wb').write(data)")
        )
        if self.dice.random() < 0.15:
            self.desk.machine.kill_host()
            self.kills += 1
        assert not agent.finish(started).get("failed")

    def create_rename_or_delete(self, agent, _):
        own, path = self.own[agent.name], f"{agent.name}/{self.step}"
        source = self.dice.choice([None, *own])
        if source is None:
            own[path] = f"{agent.name}={self.step};\n"
            agent.write(path, own[path])
        elif self.dice.random() < 0.5:
            own[path] = own.pop(source)
            agent.ok("write", path=path, rename_from=source)
        else:
            del own[source]
            agent.ok("write", path=source, delete=True)

    def discard_anothers_file(self, agent, _):
        if theirs := [path for name in SESSIONS if name != agent.name for path in self.own[name]]:
            assert "put back" in agent.python(f"os.remove('{self.dice.choice(theirs)}')")

    def overwrite_and_undo_that_step(self, agent, path):
        agent.python(f"open('{path}', 'wb').write(b'junk {self.step}')")
        assert self.desk.get(path).startswith(b"junk")
        assert agent.undo(after_step=agent.steps - 1)["conflicts"] == []

    def undo(self, agent, _):
        done = agent.undo()
        assert done["conflicts"] == []
        self.lines |= {(path, agent.name): f"{agent.name}=0;" for path in SHARED}
        self.own[agent.name], self.remembered[agent.name] = {}, {}
        return done["files"]

    def undo_and_redo(self, agent, path):
        lines, own = dict(self.lines), self.own[agent.name]
        if self.undo(agent, path):
            self.check()
            assert agent.undo(redo=True)["conflicts"] == []
        self.lines, self.own[agent.name] = lines, own


ACTIONS = {
    Story.read: 3,
    Story.save_as_user: 2,
    Story.edit: 3,
    Story.write: 4,
    Story.command: 3,
    Story.create_rename_or_delete: 4,
    Story.discard_anothers_file: 1,
    Story.overwrite_and_undo_that_step: 1,
    Story.undo: 1,
    Story.undo_and_redo: 1,
}


@pytest.mark.parametrize("seed", [1, 2])
def test_no_acknowledged_change_is_lost_or_beyond_undo(faults, own_desk, seed):
    dice = random.Random(seed)
    story = Story(own_desk, dice)
    for story.step in range(1, 81):
        (action,) = dice.choices(list(ACTIONS), list(ACTIONS.values()))
        agent, path = dice.choice(story.agents), dice.choice(SHARED)
        doomed = action not in (Story.read, Story.command) and dice.random() < 0.12
        point = dice.choice(POINTS) if doomed else ""
        print(story.step, action.__name__, agent.name, path, point)
        if doomed:
            faults.arm(point)
        action(story, agent, path)
        story.kills += faults.fired
        faults.disarm()
        story.check()
    assert story.kills
    for agent in story.agents:
        shown = "".join(entry["diff"] for entry in agent.use(changes.diff)["files"]).splitlines()
        lines = {story.lines[path, agent.name] for path in SHARED} - {f"{agent.name}=0;"}
        lines |= {text.strip() for text in story.own[agent.name].values()}
        assert {line[1:] for line in shown if line[0] == "+" and line[1] != "+"} == lines
        story.undo(agent, None)
        story.check()
