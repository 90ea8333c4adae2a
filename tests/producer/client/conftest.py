from contextlib import closing

import pytest

from tests.support.nights import Night


@pytest.fixture
def night(fleet):
    with closing(Night(fleet)) as night:
        yield night
