import pytest

from faults import chaos


@pytest.mark.timeout(300)
def test_random_kills_across_eight_sessions_break_no_promise(tmp_path):
    take, figures = chaos.run(tmp_path, kills=16, seed=0)
    assert take.broken == []
    assert min(figures["effects"], figures["edits"], figures["messages"]) > 5
