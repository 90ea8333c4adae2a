import pytest

from tests.support.pages import site_of


@pytest.fixture
def site(night):
    with site_of(night.client.settings) as site:
        yield site
