import pytest

from tests.system.resume.interruptions import check_interruptions


@pytest.mark.parametrize("sandbox", ["off", "bubblewrap"])
def test_another_worker_finishes_what_claude_was_doing(fleet, sandbox):
    check_interruptions(fleet, "claude", sandbox)
