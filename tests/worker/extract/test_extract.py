import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.model.failures import Category
from shunter_worker.extract import Rejected, extract, in_subprocess
from tests.support.replies import GOOD, OBJECT, REPLIES, REVIEW, G
from tests.support.tools import corpus

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
texts = st.text(max_size=12) | st.lists(st.sampled_from([*'{}[]",:\\\n', "```", "</think>", "//"])).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)
objects = st.dictionaries(texts, values, max_size=4)
prose = st.lists(
    st.sampled_from(["Done.", "see [1]", "/users/{id}", "}", "a { b", '13"', "it's", "x[0]", "✓", "\n", "Note:"])
).map(" ".join)
styles = st.fixed_dictionaries({"indent": st.sampled_from([None, 2]), "ensure_ascii": st.booleans()})
frames = st.sampled_from(["{} {} Then {}", "{}\n{}\n{}", "{}\n```json\n{}\n```\n{}", "{}\x1b[1m {}\x1b[0m\n{}"])


def outcome(reply, schema):
    try:
        return extract(reply, schema)
    except Rejected as rejected:
        return rejected.failure.category


def rejection(reply, schema=REVIEW):
    with pytest.raises(Rejected) as caught:
        extract(reply, schema)
    return caught.value


@pytest.mark.parametrize(("reply", "schema", "expected"), [pytest.param(*row, id=name) for name, *row in REPLIES])
def test_a_reply_gives_its_answer_or_the_right_failure(reply, schema, expected):
    assert repr(outcome(reply, schema)) == repr(expected)


def test_every_reply_of_the_corpus_comes_out_right():
    rows = [json.loads(line) for line in (corpus() / "replies.jsonl").read_text().splitlines()]
    expected = {row["id"]: next(iter(row["expect"].values())) for row in rows}
    assert {row["id"]: outcome(row["reply"], row["schema"]) for row in rows} == expected


@quick
@given(objects, styles, frames, prose, prose)
def test_any_object_amid_prose_comes_back(value, style, frame, before, after):
    assert extract(frame.format(before, json.dumps(value, **style), after), OBJECT) == value


@quick
@given(objects, styles, st.sampled_from(["", "Here it is: ", "```json\n", f"{G}\nCorrection:\n"]))
def test_no_proper_prefix_of_an_object_is_accepted(value, style, before):
    source = json.dumps(value, **style)
    for length in range(1, len(source)):
        assert outcome(before + source[:length], OBJECT) == Category.TRUNCATED_OUTPUT, source[:length]


@quick
@given(st.lists(texts | prose | objects.map(json.dumps)).map("".join), st.sampled_from([{}, OBJECT, REVIEW]))
def test_any_text_gives_a_value_that_can_be_stored_or_a_rejection(reply, schema):
    assert json.dumps(outcome(reply, schema), allow_nan=False, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("", "Empty response"),
        ("I cannot.", "No JSON object in the reply: I cannot."),
        ('{"ok": true, "no', "Unbalanced braces"),
        ('{"ok": yes}', "invalid JSON"),
        ('{"ok": true "note": "a"}', "invalid JSON"),
        ('{"ok": 1, "note": "a"}', "$.ok: 1 is not of type 'boolean'"),
    ],
)
def test_the_message_says_what_was_wrong(reply, words):
    rejected = rejection(reply)
    assert words in rejected.failure.message
    assert rejected.feedback


def test_a_message_previews_at_most_200_characters_and_no_control_characters():
    shown = rejection("no\x07 " * 5000).failure.message.partition(": ")[2]
    assert len(shown) == 200
    assert "\x07" not in shown


def test_the_next_attempt_is_told_every_fault_up_to_a_bound():
    rejected = rejection(json.dumps(["x"] * 5000), {"type": "array", "items": {"type": "integer"}})
    assert "- $[49]: 'x' is not of type 'integer'" in rejected.feedback
    assert "$[50]" not in rejected.feedback
    assert len(rejected.failure.message) < 300


@pytest.mark.parametrize("unit", ["{", "[", '{"a":', "{}", '{"a":"\n', "{a:{},", "{/*", "x<think>", "\x1b]", '["\n'])
def test_a_flood_of_brackets_is_refused_in_linear_time(unit):
    # Quadratic work on a mebibyte would outlast the suite's timeout.
    assert isinstance(outcome(unit * (2**20 // len(unit)), REVIEW), Category)


def test_an_answer_is_found_wherever_it_falls_in_a_long_reply():
    for padding in range(256 * 1024 - 40, 256 * 1024 + 4, 4):
        assert extract("x" * padding + f"\n<think>{G.replace('true', 'false')}</think>{G}", REVIEW) == GOOD


def test_a_large_answer_arrives_whole():
    value = {"rows": [{"text": "{[" * 500}] * 1000}
    assert extract(f"Here:\n{json.dumps(value)}\nDone.", OBJECT) == value


def test_a_value_too_deep_to_store_is_refused():
    assert "nested over 128 levels" in rejection('{"a":' * 5000 + "1" + "}" * 5000, OBJECT).failure.message


def test_a_pattern_is_enforced_and_one_that_backtracks_without_end_is_given_up(monkeypatch):
    words = {"type": "array", "items": {"pattern": r"^(\w+ ?)+$"}}
    assert extract('Here: ["cafe au lait"]', words) == ["cafe au lait"]
    assert "$[0]: '?' does not match" in rejection('["?"]', words).feedback
    monkeypatch.setattr(in_subprocess, "CPU_SECONDS", 1)
    assert "patterns took over 1 s" in rejection(json.dumps(["word" * 20 + "!"]), words).failure.message
