"""How a field of `JobRequest` says what it means, how its flag is written, and where its value is stored."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import BeforeValidator, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

FlagForm = Literal[
    "text",
    "switch_or_table",
    "duration",
    "time_or_duration",
    "schema_file",
    "first_model",
    "named_models",
    "files",
    "json",
]
"""The ways to write a value on the command line that its type does not imply. `cli.job_flags` reads each of them."""


def _in_a_list(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    return value


OneOrMany = BeforeValidator(_in_a_list)
"""Lets an option that takes a list of texts be given a single one."""


@dataclass(frozen=True)
class Option:
    """Makes a field of `JobRequest` a job option. Most options need only their meaning:

        effort: Annotated[Word | None, Option("How hard the model thinks.")] = None

    That gives the flag `--effort`, a described field in the API's bodies, and `effort` in the stored job.
    """

    meaning: str
    """One sentence, for `--help` and the API's description."""
    _: KW_ONLY
    flag: str | None = None
    """The flag's name, with underscores, if it is not the option's own. Two options can read the same flag."""
    flag_help: str | None = None
    """For `--help`, where the flag is used so differently from the field that `meaning` would mislead."""
    metavar: str | None = None
    """What `--help` calls the flag's value."""
    form: FlagForm | None = None
    """How the flag's text is read. If None, the field's type decides: a switch, a number, text, or repeated text."""
    copied: bool = True
    """Whether the value goes into the stored spec as it was given. If False, `Intake` decides what becomes of it."""
    stored_as: str | None = None
    """The field of `Job` that gets the copy, if its name is not the option's own."""

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        """Pydantic calls this for the field that the option annotates."""
        return {**handler(schema), "description": self.meaning}
