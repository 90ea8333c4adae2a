"""Steps from the worker's buffers, through the store's scripts, to a reader."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from shunter import InvalidInput
from shunter.store.worker_side.leases import Leases, LogPiece
from shunter_worker.attempt import output_log
from shunter_worker.attempt.output_log import OutputLog
from shunter_worker.attempt.step_log import StepLog
from shunter_worker.backends.steps import Step
from shunter_worker.redaction import Redactor

SECRET = "swordfish and chips"
MIB = 1024 * 1024


class Run:
    def __init__(self, scheduler, limit_bytes=MIB):
        scheduler.announce("worker")
        [self.id] = scheduler.submit()
        self.store = scheduler.store
        self.lease = scheduler.take()
        self.leases = Leases(self.store.database, lease_seconds=600, log_bytes=limit_bytes)
        self.steps = StepLog(Redactor([SECRET]), limit_bytes, lambda: datetime.now(UTC))

    def add(self, *arguments, **fields):
        self.steps.add(Step(*arguments, **fields), Path("/work"))

    def ship(self, *, reply_lost=False):
        steps, last = self.steps.unsent()
        self.leases.append_log(self.lease, [], steps)
        if not reply_lost:
            self.steps.mark_sent(last)

    def page(self, after=None, limit=1000):
        return self.store.steps.page(self.store.jobs.summary(self.id), after, limit)

    def in_pages(self, limit):
        steps = self.page(limit=limit)
        while more := self.page(steps[-1].cursor, limit):
            steps += more
        return steps


def test_five_thousand_steps_come_once_each_in_pages_though_replies_are_lost(scheduler):
    run = Run(scheduler)
    texts = [f"{number}\n7 " + "é" * (3000 if number % 500 == 0 else 1) for number in range(5000)]
    for number, text in enumerate(texts):
        run.add("said", text)
        if number % 300 == 0:
            run.ship(reply_lost=number % 600 == 0)
    run.ship()
    assert [step.text for step in run.in_pages(777)] == texts
    assert [step.text for step in run.page("1:4998")] == texts[-2:]


@pytest.mark.parametrize("ships_every", [7, 10_000])
def test_past_the_limit_the_middle_goes_and_is_counted(scheduler, ships_every):
    run = Run(scheduler, limit_bytes=8000)
    for number in range(1, 1001):
        run.add("said", str(number))
        if number % ships_every == 0:
            run.ship()
    run.ship()
    steps = run.in_pages(10)
    [gap] = [step for step in steps if step.type == "omitted"]
    assert (steps[0].text, steps[-1].text) == ("1", "1000")
    assert gap.text.startswith(f"{1001 - len(steps)} steps omitted")
    assert scheduler.raw.strlen(f"shunter:part:{run.id}:steps:1") <= 8000


def test_a_call_shows_while_it_runs_and_then_as_one_masked_and_clipped_step(scheduler):
    run = Run(scheduler)
    run.add("ran", "cat /work/a", "started", "x")
    run.ship()
    [start] = run.page()
    run.add("ran", "cat /work/a", "ended", "x", output="." * 295 + SECRET + "." * MIB + "\ud800end", exit_code=3)
    run.ship()
    [end] = run.page()
    assert (start.running, end.running, end.call) == (True, False, start.call)
    assert (end.text, end.exit_code, end.failed) == ("cat /work/a", 3, True)
    assert "sword" not in end.output
    assert len(end.output) < 1300
    assert end.output.endswith("end")


def test_without_stored_steps_each_line_of_the_log_is_one(scheduler):
    run = Run(scheduler)
    lines = [f"línea {number}" for number in range(3000)]
    log = OutputLog(Redactor([]), MIB // 16)
    log.feed("stdout", "\n".join([*lines, "x" * 20_000, "\x1b[31mred\x1b[0m", "no end"]).encode())
    log.feed("verify", b"passed\n")
    run.leases.append_log(run.lease, log.close())
    steps = run.in_pages(999)
    assert [step.text for step in steps[:3000]] == lines
    assert steps[3000].text.endswith("[16,000 characters omitted]")
    assert [(step.stage, step.text) for step in steps[3001:]] == [
        ("agent", "red"),
        ("verify", "passed"),
        ("agent", "no end"),
    ]


def test_a_released_workers_log_gives_the_gist_of_its_events_and_its_gaps(scheduler):
    run = Run(scheduler)
    events = [
        {"type": "thread.started"},
        {"type": "item.started", "item": {"command": "ls"}},
        {"type": "assistant", "message": {"content": [{"name": "Write", "input": {"file_path": "a.py"}}]}},
        {"type": "message", "timestamp": "", "role": "assistant", "content": "Done"},
        {"type": "result"},
    ]
    text = "".join(json.dumps(event) + "\n" for event in events)
    run.leases.append_log(run.lease, [LogPiece(0, "stdout", text), LogPiece(len(text) + 5, "stderr", "late")])
    assert [(step.type, step.text) for step in run.page()] == [
        ("ran", "ls"),
        ("edited", "a.py"),
        ("said", "Done"),
        ("said", '{"type": "result"}'),
        ("omitted", "5 bytes of output omitted (limits.log_bytes)"),
        ("said", "late"),
    ]
    with pytest.raises(InvalidInput, match="Not a cursor"):
        run.page("seven")


@pytest.mark.parametrize("stores_steps", [True, False])
def test_read_back_from_the_end_in_runs_the_steps_are_the_same(scheduler, stores_steps):
    run = Run(scheduler)
    lines = [f"{number} {'é' * 3000 * (number % 40 == 0)}" for number in range(200)]
    if stores_steps:
        for line in lines:
            run.add("said", line)
        run.ship()
    else:
        run.leases.append_log(run.lease, [LogPiece(0, "stdout", "\n\n".join(lines))])
    job = run.store.jobs.summary(run.id)

    piece = run.store.steps.up_to(job, 1, None, 7)
    steps = piece.steps
    while piece.earlier:
        piece = run.store.steps.up_to(job, 1, piece.earlier, 7)
        steps = piece.steps + steps

    assert list(steps) == run.page()
    assert len(steps) == 200


def released(*chunks):
    """What has gone on after each chunk, if a pause follows it."""
    log = OutputLog(Redactor([SECRET]), MIB)
    texts = []
    for chunk in chunks:
        log.feed("stdout", chunk)
        log.release_unended_lines()
        pieces = log.unsent()
        log.mark_sent(len(pieces))
        texts.append("".join(piece.text for piece in pieces))
    return texts


@pytest.fixture
def _no_patience(monkeypatch):
    monkeypatch.setattr(output_log, "_UNENDED_LINE_SECONDS", 0)


@pytest.mark.usefixtures("_no_patience")
def test_words_do_not_wait_for_the_end_of_their_line():
    assert released(b"running tests", b" slowly", b" caf\xc3", b"\xa9\n") == ["running tests", " slowly", " caf", "é\n"]


@pytest.mark.usefixtures("_no_patience")
@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("key=", SECRET, ""),
        ("glued", SECRET, ""),
        ("key ", "sk-" + "q7" * 15, ""),
        ("Bearer ", "q7" * 15, ""),
        ("https://me:", "q7q7q7", "@example.com"),
    ],
)
def test_a_secret_is_masked_wherever_a_pause_splits_it(before, secret, after):
    line = f"{before}{secret}{after}\n".encode()
    for cut in range(len(line)):
        text = "".join(released(line[:cut], line[cut:]))
        assert text.endswith(f"[redacted]{after}\n"), (cut, text)
        assert secret[:4] not in text, (cut, text)
