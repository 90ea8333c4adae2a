import pytest

from tests.system.faults.scenes import Stage


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage")
