import pytest

pytest.register_assert_rewrite("tests.system.resume.interruptions")
