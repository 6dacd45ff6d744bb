import pytest

from sandbox.rig import Guest, host_for

PROFILES = [
    ("bubblewrap", "self"),
    ("bubblewrap", "user"),
    ("landlock", "self"),
    ("landlock", "user"),
    ("seatbelt", "self"),
]


@pytest.fixture(scope="module", params=PROFILES, ids="-".join)
def host(request, tmp_path_factory):
    with host_for(tmp_path_factory.mktemp("sandbox"), *request.param) as machine:
        yield machine


@pytest.fixture
def guest(host):
    return Guest(host)
