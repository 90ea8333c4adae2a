"""For the tests in Chromium. A module whose pages need a worker has a `site` of its own."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.api import serve
from tests.support.browser import chromium, new_page
from tests.support.fleet import Fleet
from tests.support.nights import Night
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for all of a module's tests, which play the workers by hand."""
    folder = tmp_path_factory.mktemp("site") / "fleet"
    with RedisServer() as redis, Fleet(folder, redis) as fleet, closing(Night(fleet)) as night:
        yield SimpleNamespace(night=night, server=serve(fleet))


@pytest.fixture
def page(browser, site):
    with new_page(browser, site.server) as page:
        yield page
