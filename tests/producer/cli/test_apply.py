"""What `shunter apply` says of a patch that does not fit."""

import pytest

from shunter.cli.commands.apply import misfit_hint
from tests.support.trackers import job


@pytest.mark.parametrize(
    ("head", "follows", "expected"),
    [
        ("other", None, "made for commit base"),
        ("other", "550bd61e9250", "made for commit base"),
        ("base", None, "uncommitted changes are in its way"),
        ("base", "550bd61e9250", "`shunter show 550bd61e --patch | git apply -R`"),
    ],
)
def test_the_hint_names_the_likely_cause(head, follows, expected):
    assert expected in misfit_hint(job(base_commit="base", follows=follows), head)
