"""What an adapter may add to a prompt, and the bytes that go to the CLI's stdin."""

import json

from shunter_worker.backends.native_schemas import Schema
from shunter_worker.backends.surrogates import well_formed


def with_schema(prompt: str, schema: Schema | None) -> str:
    """Asks for the schema in words, for a CLI that cannot be handed it."""
    if schema is None:
        return prompt
    return (
        f"{prompt}\n\nYour final answer must be one JSON value that is valid under this JSON Schema, "
        f"with nothing before or after it:\n{json.dumps(schema, ensure_ascii=False)}\n"
    )


def not_a_command(prompt: str) -> str:
    """For a CLI that would run a prompt that starts with a slash as one of its own commands."""
    if prompt.lstrip("\ufeff \t\r\n").startswith("/"):
        return f"Task:\n{prompt}"
    return prompt


def encode(prompt: str) -> bytes:
    """The prompt as UTF-8."""
    return well_formed(prompt).encode()
