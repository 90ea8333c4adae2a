"""Which troubles and batches become messages, on a made-up clock."""

from datetime import UTC, datetime

import pytest

from shunter.client.findings import Finding
from shunter.model.attempt import Usage
from shunter.model.batch import BatchSummary
from shunter.model.fleet import BackendStatus, KnownNames, Withheld, WorkerInfo
from shunter_worker.notifications.batches import EndedBatches, gather
from shunter_worker.notifications.incidents import review
from shunter_worker.notifications.messages import Notice, compose
from shunter_worker.notifications.troubles import Trouble, troubles

HOUR = 3600
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def trouble(title="down", key="key", level="warning", **options):
    return Trouble(key, Notice(level=level, title=title), **options)


def told(*periods, step=2):
    """The titles in each message, for periods of (seconds, the troubles that are there meanwhile)."""
    incidents, messages, now = {}, [], 1_000_000
    for seconds, *present in periods:
        for _ in range(seconds // step):
            incidents, notices = review(incidents, present, now, 10)
            now += step
            if notices:
                messages.append([notice.title for notice in notices])
    return messages


def test_a_trouble_is_told_once_and_cleared_once():
    assert told((600, trouble()), (600,)) == [["down"], ["Cleared: down"]]


def test_blips_are_not_told():
    assert told(*[(6, trouble()), (60,)] * 20) == []


def test_a_short_gap_does_not_clear_it():
    assert told(*[(4, trouble()), (4,)] * 100, (60,)) == [["down"], ["Cleared: down"]]


@pytest.mark.parametrize(("gap_seconds", "messages"), [(30, 4), (300, 6), (1800, 8)])
def test_flapping_gives_a_few_messages_and_ends_cleared(gap_seconds, messages):
    assert told(*[(30, trouble()), (gap_seconds,)] * 12, (HOUR,), step=5) == [["down"], ["Cleared: down"]] * (
        messages // 2
    )


def test_a_trouble_long_after_the_last_clears_as_quickly_as_the_first():
    periods = [(30, trouble()), (30,), (30, trouble()), (2 * HOUR,), (30, trouble()), (20,)]
    assert told(*periods) == [["down"], ["Cleared: down"]] * 3


def test_a_thousand_failures_are_one_message_and_the_next_nights_another():
    night = [(2, trouble(f"{count} failed")) for count in range(1, 1001)]
    assert told(*night) == [["6 failed"]]
    assert told((24 * HOUR, trouble("1 failed")), (48 * HOUR, trouble("9 failed")), step=600) == [
        ["1 failed"],
        ["9 failed"],
    ]


def test_getting_worse_is_told_once():
    periods = [(30, trouble("filling")), (30, trouble("full", level="failure"))] * 5
    assert told(*periods) == [["filling"], ["full"]]


def test_what_an_outage_explains_is_told_with_its_end():
    outage, failures = trouble("closed", "backend"), trouble("failed", "jobs", follows_from="backend")
    assert told((4, failures), (600, outage, failures), (600, failures)) == [["closed"], ["Cleared: closed", "failed"]]


def test_an_outage_does_not_clear_what_was_told_before_it():
    outage, failures = trouble("closed", "backend"), trouble("failed", "jobs", follows_from="backend")
    assert told((60, failures), (600, outage, failures)) == [["failed"], ["closed"]]


def test_a_rate_limit_is_told_only_if_it_lasts():
    status = BackendStatus(name="a", state="closed", reason="rate_limit")
    [limited] = troubles([Finding("backend-a", "warn", "limited", "Wait.", status)], [])
    assert told((60, limited), (600,), (180, limited)) == [["limited"]]


def sick(name, scope, subject=None):
    return WorkerInfo(
        name=name,
        queues=("default",),
        concurrency=1,
        max_access="edit",
        started_at=NOW,
        catalog=KnownNames(backends=("a",), chain=("a",), agents={}),
        withheld=(Withheld(scope=scope, name=subject, message="broken"),),
        sick=True,
    )


def test_workers_that_lack_the_same_thing_are_one_trouble_whatever_their_process_ids():
    workers = [sick("shunter-1@x", "repo", "app"), sick("shunter-2@y", "repo", "app"), sick("shunter-3@z", "host")]
    findings = [Finding(f"worker-{worker.name}", "warn", "sick", "") for worker in workers]
    assert [(found.key, found.notice.title) for found in troubles(findings, workers)] == [
        ("sick-repo-app", "2 workers cannot serve the repo app"),
        ("sick-host-z", "1 worker cannot serve any job"),
    ]


def batch(name, state="succeeded"):
    return BatchSummary(
        id="ab12",
        kind="jobs",
        name=name,
        created_at=NOW,
        total=2,
        counts={state: 2, "queued": 0},
        usage=Usage(),
        ended=True,
        succeeded=state == "succeeded",
    )


def test_batches_that_end_close_together_share_a_message_that_names_the_failed_first():
    gathered, [first] = gather(EndedBatches(), [batch("first")], 1000)
    assert first.title == "The batch first has ended: 2 succeeded"
    gathered, notices = gather(gathered, [*[batch("good")] * 300, batch("bad", "failed")], 1010)
    assert notices == []
    gathered, notices = gather(gathered, [], 1060)
    assert [notice.title for notice in notices[:2]] == ["301 batches have ended", "The batch bad has ended: 2 failed"]
    assert (len(notices), gather(gathered, [], 2000)[1]) == (6, [])


def test_a_message_leads_with_the_worst_masks_secrets_and_mentions_nobody():
    notices = [
        Notice(level="success", title="fine"),
        Notice(level="failure", title="broken", detail="@everyone <!channel> hunter2", page="/jobs"),
    ]
    message = compose(notices, NOW.timestamp(), "https://example.com", lambda text: text.replace("hunter2", "***"))
    assert (message.level, message.title) == ("failure", "Shunter: broken (and 1 more)")
    assert message.body.startswith("broken\n@\u200beveryone <\u200b!channel> ***\nhttps://example.com/jobs\n\nfine\n")
    assert message.body.endswith("As of 2026-01-01 00:00 UTC.")


def test_the_end_of_a_trouble_is_told_in_the_words_of_its_start():
    many, few = (Trouble("failed", Notice(level="failure", title=title, detail="")) for title in ("30 jobs", "17 jobs"))
    assert told((60, many), (4, few), (60,)) == [["30 jobs"], ["Cleared: 30 jobs"]]
