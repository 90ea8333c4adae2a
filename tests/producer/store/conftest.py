import pytest

from tests.support.scheduling import Scheduler


@pytest.fixture
def scheduler(redis_server):
    scheduler = Scheduler(redis_server)
    yield scheduler
    scheduler.store.close()
