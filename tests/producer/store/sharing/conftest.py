import pytest

from tests.support.sharing import SharedFleet


@pytest.fixture
def shared(redis_server):
    shared = SharedFleet(redis_server)
    yield shared
    shared.store.close()
