"""The outside samples: recorded runs of the real CLIs, and messages from public bug reports."""

import json
from datetime import UTC, datetime

import pytest

from shunter_worker.classify import reset_time
from shunter_worker.process.types import Ending
from tests.support.tools import corpus
from tests.worker.backends.replay import category, failing, read

# Where the reading differs from the label on purpose.
ANSWERS = {
    # The label keeps only the piece after the model's output limit; the answer is both pieces.
    "claude-max-output-tokens-then-done": "The first halfand the second half.",
    # Labelled invalid_output, which is decided after reading, when the answer is checked against the schema.
    "codex-output-schema-answer-not-json": "The answer is 42.",
    "claude-schema-ignored": "It is forty-two.",
    # Labelled timeout because the recorder killed it; its retry lines show what it was stuck on.
    "gemini-web-search-503": "overloaded",
}


def rows(name):
    return [json.loads(line) for line in (corpus() / name).read_bytes().splitlines()]


def test_every_transcript_is_read_as_labelled():
    wrong = {}
    for row in rows("transcripts.jsonl"):
        expect = row["expect"]
        ending = "silent" if row["exit_code"] < 0 and expect["category"] != "crashed" else "exited"
        reading = read(row["backend"], row["stdout"], row["stderr"], row["exit_code"], Ending(ending))
        wanted = ANSWERS.get(row["id"]) or (expect["text"] if expect["ok"] else expect["category"])
        if (category(reading) or reading.text) != wanted:
            wrong[row["id"]] = (wanted, reading)
    assert wrong == {}


@pytest.mark.parametrize("route", ["stderr", "event", "command"])
def test_every_public_failure_message_gets_its_category(route):
    wrong = {}
    for row in rows("failures.jsonl"):
        type, message = "command" if route == "command" else row["backend"], row["message"]
        reading = read(type, failing(type, message), code=1) if route == "event" else read(type, "", message, 1)
        if category(reading) not in (row["category"], *row.get("also", ())):
            wrong[row["id"]] = (row["category"], reading.failure)
    assert wrong == {}


def test_every_public_spelling_of_a_reset_is_read():
    phrases = [row["message"] for row in rows("failures.jsonl") if row["reset"]]
    phrases += [row["phrase"] for row in rows("reset_phrases.jsonl") if "%" not in row["phrase"]]
    # The reports are from many dates, and a reset is believed only in the month before it.
    months = [datetime(year, month, 1, tzinfo=UTC) for year in (2025, 2026) for month in range(1, 13)]
    assert [phrase for phrase in phrases if not any(reset_time(phrase, now) for now in months)] == []
