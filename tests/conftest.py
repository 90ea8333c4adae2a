import os
from contextlib import closing

import pytest
from hypothesis.internal.conjecture import providers

from tests.support.fleet import Fleet
from tests.support.nights import Night
from tests.support.redis_server import RedisServer
from tests.support.tools import program

Fleet.forks = True
# While a slow disk syncs, Redis answers before it has written, so a test that kills it would lose what it had stored.
RedisServer.fsync = "no"


@pytest.fixture(autouse=True, scope="session")
def _same_examples_in_every_run():
    """Even when seeded, Hypothesis mixes in constants from whichever of our modules earlier tests have imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SHUNTER_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def fleet(tmp_path, redis_server):
    """An installation with a Redis URL, and no worker until the test starts one."""
    with Fleet(tmp_path / "fleet", redis_server) as fleet:
        yield fleet


@pytest.fixture
def night(fleet):
    with closing(Night(fleet)) as night:
        yield night


@pytest.fixture
def laptop(tmp_path):
    """An installation with no Redis URL, and redis-server on its PATH."""
    with Fleet(tmp_path / "laptop", tools=[program("redis-server")]) as fleet:
        yield fleet


@pytest.fixture
def bare_laptop(tmp_path):
    """An installation with no Redis at all."""
    with Fleet(tmp_path / "bare") as fleet:
        yield fleet


def pytest_collection_modifyitems(items):
    """The slowest folders go first, so that no long file is left to run alone at the end."""
    order = ("tests/system/", "tests/worker/", "")
    items.sort(key=lambda item: next(place for place, start in enumerate(order) if item.nodeid.startswith(start)))
