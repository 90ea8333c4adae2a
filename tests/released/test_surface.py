"""A program written against a release keeps working: nothing that it could use may go, or need more than it did."""

from pathlib import Path

import pytest

from tests.released import surface

RELEASES = sorted(Path(__file__).parent.glob("surface-*.txt"))


@pytest.fixture(scope="module")
def current():
    return set(surface.facts())


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return set(request.param.read_text().splitlines())


def test_every_released_name_argument_flag_route_setting_and_field_is_still_there(released, current):
    promises = {fact for fact in released if not fact.startswith("required: ")}
    assert sorted(promises - current) == []


def test_nothing_released_has_gained_a_required_argument(released, current):
    newly_required = {fact.removeprefix("required: ") for fact in current - released if fact.startswith("required: ")}
    released_callables = tuple(
        f"{fact}{follower}" for fact in released for follower in ("(", " takes ", " -", " query ")
    )
    assert sorted(fact for fact in newly_required if fact.startswith(released_callables)) == []


def test_an_argument_that_goes_is_noticed(released, monkeypatch):
    monkeypatch.setattr("shunter.Client.cancel", lambda self, job_id, *, by=None: None)
    assert "python shunter.Client.cancel(wait=)" in released - set(surface.python_facts())
