"""A sample of the sweep. `python tests/faults sweep` is all of it."""

import random
import re
from pathlib import Path

import pytest

import outlast
from faults import sweep

# Where the sweep has found a fault before.
ONCE_BROKEN = """
    keyed_exec:request.answer.before:1:others
    keyed_exec:wrapper.claim.before:1:io-error
    edits:call.file.before:1:power
    relinking:workspace.relink.after:1:kill-then-power
    own_tools:wrapper.spawn.after:1:kill
    delegates:call.file.after:1:others
    delegates:workspace.publish.after:1:full
    edits:workspace.publish.after:1:kill-then-power
    importing:workspace.record.before:1:io-error
"""


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return sweep.plan(tmp_path_factory.mktemp("rehearsal"))


def failures(folder, trials):
    takes = list(sweep.run(folder, trials))
    assert sum(bool(take.struck) for _, take in takes) > len(takes) * 0.8
    return {str(trial): take.broken for trial, take in takes if take.broken}


@pytest.mark.timeout(600)
def test_a_blow_at_each_named_point_breaks_no_promise(trials, tmp_path):
    source = "".join(p.read_text("utf-8") for p in Path(outlast.__file__).parent.rglob("*.py"))
    named = set(re.findall(r'fault_point\("([a-z.]+)"\)', source))
    points = sorted({trial.point for trial in trials})
    assert not named - set(points), "No scene reaches these."
    chance, sample = random.Random(1), []
    for number, point in enumerate(points):
        blow = sweep.BLOWS[number % len(sweep.BLOWS)]
        sample.append(chance.choice([t for t in trials if (t.point, t.blow) == (point, blow)]))
    assert failures(tmp_path, sample) == {}


@pytest.mark.timeout(300)
def test_what_was_once_broken_stays_mended(tmp_path):
    assert failures(tmp_path, map(sweep.Trial.parse, ONCE_BROKEN.split())) == {}
