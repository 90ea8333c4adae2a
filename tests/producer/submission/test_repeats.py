"""An idempotent repeat gives the same job, however late it comes and however it is spelled."""

from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated

import pytest

from shunter import Conflict, InvalidInput
from shunter.model import clock
from tests.support.api import caller, serve

DEADLINE = datetime.fromisoformat("2090-01-01T06:00+05:30")
SUBMITTERS = {
    "job": lambda client, **options: client.submit("p", **options),
    "team": lambda client, **options: client.team("@pm a -> @ba $pm b", **options).jobs[0],
    "search": lambda client, **options: client.search("weather", **options),
    "tracker": lambda client, **options: client.submit_tracker("prd", context={"a": [1]}, file_tree="x", **options),
    "batch": lambda client, **options: client.submit_many(["p"], **options)[0],
}


def test_a_repeat_after_its_deadline_gives_the_same_job(fleet, monkeypatch):
    deadline = datetime.now(UTC) + timedelta(hours=1)

    def submit_each():
        return [submit(fleet.client, idempotency_key=key, deadline=deadline).id for key, submit in SUBMITTERS.items()]

    first = submit_each()
    monkeypatch.setattr(clock, "now", lambda: deadline + timedelta(seconds=1))
    assert submit_each() == first
    with pytest.raises(Conflict):
        fleet.client.submit("other", idempotency_key="job", deadline=deadline)
    with pytest.raises(InvalidInput, match="deadline comes before"):
        fleet.client.submit("p", idempotency_key="new", deadline=deadline)


def test_the_same_instant_in_another_zone_is_the_same_request(fleet):
    elsewhere = DEADLINE.astimezone(timezone(timedelta(hours=-8)))
    for key, submit in SUBMITTERS.items():
        first = submit(fleet.client, idempotency_key=key, deadline=DEADLINE)
        assert submit(fleet.client, idempotency_key=key, deadline=elsewhere).id == first.id
        with pytest.raises(Conflict):
            submit(fleet.client, idempotency_key=key, deadline=DEADLINE + timedelta(hours=1))


@pytest.mark.parametrize(
    ("kind", "options", "stored_by_7963fd4"),
    [
        (
            "job",
            {"deadline": DEADLINE},
            "133bab4f76bbd95859285361d2dc1a93ff46e40f312dd26ee3c3e5ed8ad4b1da",
        ),
        (
            "job",
            {"deadline": DEADLINE.astimezone(UTC)},
            "133bab4f76bbd95859285361d2dc1a93ff46e40f312dd26ee3c3e5ed8ad4b1da",
        ),
        (
            "team",
            {"deadline": DEADLINE.astimezone(UTC)},
            "c01316abe580ca82a9a1b72610ec2bd44bfdc836c3448bd8cceec3e33b1212c8",
        ),
        (
            "search",
            {"deadline": DEADLINE},
            "8948107bc5447836bb85cb812ad4af1441d6ccd0b881f1f7da611879e454769f",
        ),
        (
            "tracker",
            {"deadline": 60},
            "f083ec8fa0293430f14f3221e1b4b0f99b5e7d3b0dad1f12cc5bf8563472bf3a",
        ),
        (
            "job",
            {"tags": ["t"], "models": {"codex": "m"}, "agent": "pm", "timeout": 5},
            "01416e98753a05413eb1208a90f7b17396ed35f3b9921f9a3a6d3f55941060c6",
        ),
    ],
)
def test_a_key_that_the_first_release_stored_still_matches(fleet, kind, options, stored_by_7963fd4):
    first = SUBMITTERS[kind](fleet.client, idempotency_key="k", **options)
    for job_id in fleet.client.ids():
        [record] = fleet.redis.raw.keys(f"*job:{job_id}")
        fleet.redis.raw.hset(record, "fingerprint", stored_by_7963fd4)
    assert SUBMITTERS[kind](fleet.client, idempotency_key="k", **options).id == first.id


def test_a_later_option_that_is_not_set_leaves_the_fingerprint_alone():
    from shunter.submission.fingerprints import fingerprint
    from shunter.submission.option import Option
    from shunter.submission.request import JobRequest

    class Later(JobRequest):
        sticky: Annotated[bool, Option("On unless it is turned off.")] = True

    assert fingerprint(Later(prompt="p")) == fingerprint(JobRequest(prompt="p"))
    assert fingerprint(Later(prompt="p", sticky=False)) != fingerprint(JobRequest(prompt="p"))


def test_a_header_s_quotes_are_no_part_of_the_key_unless_they_were_stored(fleet):
    with_quotes = fleet.client.submit("p", idempotency_key='"old"')
    with caller(serve(fleet)) as api:

        def post(key, **body):
            return api.post("/v1/jobs", json={"prompt": "p", **body}, headers={"Idempotency-Key": key}).json()

        assert post('"k1"')["id"] == post("k1")["id"] == post('"k1"', idempotency_key="k1")["id"]
        assert post(r'"a\"b\\c"')["idempotency_key"] == 'a"b\\c'
        assert post('"old"')["id"] == with_quotes.id
