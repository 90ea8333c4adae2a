import pytest

from shunter.json_schema.wrappers import checks_nothing, unwrapped

SCHEMA = {"type": "object", "properties": {"schema": {"type": "string"}}, "required": ["schema"]}
NAMED = {"name": "review", "strict": True, "schema": SCHEMA}
FUNCTION = {"name": "review", "description": "Reviews", "parameters": SCHEMA}


@pytest.mark.parametrize(
    "given",
    [
        SCHEMA,
        NAMED,
        {"type": "json_schema", "json_schema": NAMED},
        {"response_format": {"type": "json_schema", "json_schema": NAMED}},
        {"text": {"format": {"type": "json_schema", **NAMED}}},
        {"type": "function", "function": FUNCTION},
        {"tools": [{"type": "function", **FUNCTION}]},
        {"name": "review", "input_schema": SCHEMA},
        {"name": "review", "inputSchema": SCHEMA},
        {"generationConfig": {"responseJsonSchema": SCHEMA}},
    ],
)
def test_the_schema_is_taken_out_of_a_providers_wrapper(given):
    assert unwrapped(given) == SCHEMA


def test_a_schema_that_checks_something_itself_is_no_wrapper():
    schema = {"type": "array", "schema": SCHEMA}
    assert unwrapped(schema) == schema
    assert not checks_nothing(schema)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"approved": True, "concerns": ["slow"]},
        {"title": "Report", "format": "pdf", "parameters": {"pages": 3}, "items": {"a": 1}},
        {"approved": {"type": "boolean"}},
        {"$defs": {"Review": SCHEMA}},
        {"properties": {"a": {"description": "Anything"}}, "required": []},
        {"tools": [FUNCTION, FUNCTION]},
    ],
)
def test_a_sample_answer_and_its_like_check_nothing(given):
    assert checks_nothing(unwrapped(given))
