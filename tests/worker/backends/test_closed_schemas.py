import json
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model

from shunter.json_schema.validation import faults
from shunter_worker.backends.codex.schemas import closed_copy, reopened


class Level(Enum):
    LOW = "low"
    HIGH = "high"


class Cat(BaseModel):
    kind: Literal["cat"]
    age: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    age: int | None = 3


class Tree(BaseModel):
    children: list["Tree"] = []


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
PETS = [{"kind": "cat", "age": None}, {"kind": "dog", "age": None}]


@pytest.mark.parametrize(
    ("field", "given", "parsed"),
    [
        ((int, 5), None, 5),
        ((int | None, 5), None, None),
        ((Level, Field(Level.LOW, description="How bad")), None, Level.LOW),
        ((Literal["a", 1], ...), 1, 1),
        ((date, ...), "2026-01-02", date(2026, 1, 2)),
        ((UUID, Field(default_factory=uuid4)), str(UUID(int=1)), UUID(int=1)),
        ((set[str], ...), ["a"], {"a"}),
        ((str, Field(pattern="^a", max_length=3)), "ab", "ab"),
        ((Cat | None, None), PETS[0], Cat(kind="cat")),
        ((list[Pet], ...), PETS, [Cat(kind="cat"), Dog(kind="dog", age=None)]),
        ((Tree, ...), {"children": [{"children": None}]}, Tree(children=[Tree()])),
    ],
)
def test_an_answer_to_the_closed_copy_is_valid_under_the_original_and_parses(field, given, parsed):
    model = create_model("Answer", value=field)
    schema = model.model_json_schema()
    closed = closed_copy(schema)
    assert (closed["required"], faults({"value": given}, closed)) == (["value"], [])
    answer = reopened(json.dumps({"value": given}), schema)
    assert faults(json.loads(answer), schema) == []
    assert model.model_validate_json(answer).value == parsed
    assert schema == model.model_json_schema()


def test_a_model_that_refers_to_itself_is_closed():
    assert closed_copy(Tree.model_json_schema())["required"] == ["children"]


def test_the_model_is_told_of_a_constraint_that_the_copy_lacks():
    schema = create_model("Answer", value=(str, Field(pattern="^a"))).model_json_schema()
    assert closed_copy(schema)["properties"]["value"]["description"] == '(pattern: "^a")'


@pytest.mark.parametrize("type", [dict[str, int], Any, tuple[int, str], Open])
def test_what_closing_would_narrow_is_not_native(type):
    assert closed_copy(create_model("Answer", value=(type, ...)).model_json_schema()) is None


@pytest.mark.parametrize("answer", ["No JSON.", '{ "kind": "cat" }', '{"kind": null}', "[null]"])
def test_an_answer_with_no_placeholder_is_left_as_it_was_written(answer):
    assert reopened(answer, Cat.model_json_schema()) == answer
