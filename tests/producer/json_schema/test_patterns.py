import pytest

from shunter.json_schema.validation import faults
from shunter.json_schema.vetting import check_schema
from shunter.settings.limits import Limits


def is_valid(value, schema):
    return not faults(value, check_schema(schema, Limits()))


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^(?<major>\d+)\.\k<major>$", "1.1", "1.2"),
        (r"^\p{L}+$", "café", "a1"),
        (r"^[a-z]+$", "abc", "abc\n"),
        (r"^\d+$", "12", "١٢"),
        (r"^\w+$", "cafe", "café"),
        (r"^.$", "🚀", "\r"),
        (r"^\d\-\p{Lu}\\\_$", "1-É\\_", "1-É\\_\n"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"b", "abc", "ac"),
        # Only Python compiles these.
        (r"^(?P<word>\w+)$", "café\n", "a b"),
        (r"\Aabc\Z", "abc", "AabcZ"),
        (r"(?i)^abc$", "ABC", "abd"),
        (r"^a{,2}$", "aa", "a{,2}"),
    ],
)
def test_a_pattern_means_the_same_for_a_value_and_for_a_key(pattern, good, bad):
    keys = {"patternProperties": {pattern: {"type": "integer"}}}
    assert is_valid(good, {"pattern": pattern})
    assert not is_valid(bad, {"pattern": pattern})
    assert is_valid({bad: "x"}, keys)
    assert not is_valid({good: "x"}, keys)
    for closed in (
        keys | {"additionalProperties": False},
        {"anyOf": [{"$ref": "#/$defs/keys"}], "$defs": {"keys": keys}, "unevaluatedProperties": False},
    ):
        assert is_valid({good: 1}, closed)
        assert not is_valid({bad: 1}, closed)


def test_a_pattern_with_more_alternatives_than_the_stack_holds_still_works():
    assert is_valid("b", {"pattern": "a|" * 100_000 + "b"})


def test_a_subschema_that_names_its_draft_reads_patterns_alike():
    schema = {"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": r"^\p{L}$"}}
    assert is_valid(["é"], schema)
    assert not is_valid(["1"], schema)


@pytest.mark.parametrize(
    ("value", "valid"),
    [({"a": 1, "b": 1}, True), ({"a": 1, "c": 1}, False), ({"c": 1}, True), ({"b": 1}, False), ({"b": "x"}, True)],
)
def test_only_the_branch_that_applies_evaluates_a_property(value, valid):
    schema = {
        "if": {"properties": {"a": True}, "required": ["a"]},
        "then": {"properties": {"b": True}},
        "else": {"properties": {"c": True}},
        "unevaluatedProperties": {"type": "string"},
    }
    assert is_valid(value, schema) == valid
