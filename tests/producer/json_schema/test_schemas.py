import subprocess
import sys
from collections.abc import Callable
from datetime import date
from functools import reduce
from types import MappingProxyType

import pytest
from pydantic import BaseModel

from shunter.errors import InvalidInput
from shunter.json_schema.validation import MAX_FAULTS, faults
from shunter.json_schema.vetting import check_schema
from shunter.settings.limits import Limits

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


class Node(BaseModel):
    due: date
    children: list["Node"] = []


class NotJson(BaseModel):
    callback: Callable[[], None]


def nested(levels):
    return reduce(lambda inner, _: {"items": inner}, range(levels - 1), {})


def doubling(levels):
    twice = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": twice | {f"d{levels}": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {},
        nested(64),
        {"properties": {"next": {"$ref": "#"}}},
        {"properties": {"$ref": {"type": "string"}, "pattern": {"const": {"$ref": "nowhere", "pattern": "("}}}},
        {"$ref": "#/components/a", "components": {"a": {"type": "string"}}},
        {"$ref": "#top", "$defs": {"a": {"$anchor": "top"}}},
        {"$id": "urn:shunter:a", "items": {"$ref": "urn:shunter:a#/$defs/b"}, "$defs": {"b": True}},
        {"$schema": DRAFT_7, "items": [{"$ref": "#/definitions/a"}], "definitions": {"a": {}}},
        {"$schema": DRAFT_7, "dependencies": {"a": ["b"], "c": {"required": ["d"]}}},
        {"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True, "additionalProperties": False},
    ],
)
def test_a_sound_schema_comes_back_unchanged(schema):
    assert check_schema(schema, Limits()) == schema


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "strnig"}, "not a valid JSON Schema: $.type"),
        ({"required": "a"}, "not a valid JSON Schema: $.required"),
        ({"$schema": 7}, "not a valid JSON Schema"),
        ({"$ref": "#/x", "x": {"type": 3}}, "not a valid JSON Schema"),
        ({"$ref": "#/title", "title": "a"}, "not a valid JSON Schema"),
        ({"minimum": float("nan")}, "not a valid JSON Schema"),
        ({"enum": {1, 2}}, "holds a set"),
        ({"const": "\ud800"}, "lone surrogate"),
        ([], "not list"),
        (Node(due=date.min), "not Node"),
        (NotJson, "cannot be made from NotJson"),
        ({"description": "x" * 300_000}, "too big"),
        (doubling(40), "too big"),
        (nested(65), "too deep: the limit is 64"),
        (nested(20_000), "too deep"),
        ({"items": {"$ref": "https://schemas.invalid/a.json"}}, "remote $ref"),
        ({"$defs": {"unused": {"$ref": "other.json"}}}, "remote $ref"),
        ({"$ref": "#/$defs/gone"}, "dangling $ref"),
        ({"$ref": "#/allOf/x", "allOf": [{}]}, "dangling $ref"),
        ({"pattern": "("}, "bad regex"),
        ({"patternProperties": {"[": {}}}, "bad regex"),
        ({"$ref": "#"}, "endless $ref loop"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}, "b": {"not": {"$ref": "#/$defs/a"}}}}, "endless"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_schema_is_refused_in_one_line(schema, words):
    with pytest.raises(InvalidInput) as caught:
        check_schema(schema, Limits())
    assert words in caught.value.message
    assert "\n" not in caught.value.message


def test_a_pydantic_model_becomes_a_schema_that_holds_its_formats():
    schema = check_schema(Node, Limits())
    assert faults({"due": "2030-01-01", "children": [{"due": "soon"}]}, schema) == [
        "$.children[0].due: 'soon' is not a 'date'"
    ]


def test_the_cache_shares_nothing_between_callers_or_limits():
    schema = MappingProxyType({"required": ["a"]})
    check_schema(schema, Limits())["required"].append("b")
    assert check_schema(schema, Limits()) == {"required": ["a"]}
    with pytest.raises(InvalidInput, match="too big"):
        check_schema(schema, Limits(schema_bytes=5))


def test_faults_are_bounded_in_number_and_length():
    found = faults({"a b": ["x" * 10_000] * 500}, {"additionalProperties": {"items": {"type": "integer"}}})
    assert len(found) == MAX_FAULTS
    assert found[1].startswith('$["a b"][1]: ')
    assert found[1].endswith("… is not of type 'integer'")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"uniqueItems": True}, [1, True, [1], {"a": 1}, {"a": True}], [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]),
        ({"format": "date-time"}, "2030-01-01T10:00:00Z", "2030-01-01"),
        ({"type": "integer"}, 1, True),
    ],
)
def test_values_are_judged_as_json_and_not_as_python(schema, good, bad):
    assert faults(good, schema) == []
    assert len(faults(bad, schema)) == 1


def test_a_reference_to_a_file_is_never_followed(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    [fault] = faults(1, {"$ref": (tmp_path / "any.json").as_uri()})
    assert "cannot be resolved" in fault


def test_importing_the_kinds_loads_neither_jsonschema_nor_the_tracker():
    code = "import sys, shunter_worker.kinds; print({'jsonschema', 'shunter.tracker'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
