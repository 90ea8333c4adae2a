"""The flags of a job's options, made from their declarations on `JobRequest`."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from shunter.cli.durations import seconds, time_or_duration
from shunter.cli.given_files import read_files
from shunter.errors import InvalidInput
from shunter.submission.option import FlagForm
from shunter.submission.request import OPTIONS, DeclaredOption
from shunter.text import preview, read_text


@dataclass(frozen=True)
class Reader:
    """How a flag becomes an option's value."""

    flag_type: Any
    """What Typer parses the flag as."""
    convert: Callable[[Any], Any] = lambda value: value
    """From what Typer parsed to what `Client.submit` takes."""
    metavar: str | None = None


def _read_schema(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise InvalidInput(f"{path} is not a JSON Schema: it must hold an object")
    return schema


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"Not valid JSON: {preview(text, 60)} ({error})") from None


def _first_model(entries: list[str]) -> str | None:
    """The first `--model` that names no backend."""
    return next((entry for entry in entries if "=" not in entry), None)


def _named_models(entries: list[str]) -> dict[str, str] | None:
    """Every `--model BACKEND=MODEL`."""
    models = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    return models or None


_READERS_BY_FORM: dict[FlagForm, Reader] = {
    "text": Reader(str),
    "switch_or_table": Reader(bool),
    "duration": Reader(str, seconds, "DURATION"),
    "time_or_duration": Reader(str, time_or_duration, "DURATION"),
    "schema_file": Reader(Path, _read_schema, "FILE"),
    "first_model": Reader(list[str], _first_model),
    "named_models": Reader(list[str], _named_models),
    "files": Reader(list[str], read_files),
    "json": Reader(str, _read_json, "JSON"),
}

# A choice is read as text, so that `JobRequest` refuses a wrong one in the same words at every entry point.
_READERS_BY_TYPE: dict[Any, Reader] = {
    bool: Reader(bool),
    int: Reader(int),
    float: Reader(float),
    str: Reader(str),
    Literal: Reader(str),
    tuple: Reader(list[str]),
}


def plain_type(annotation: Any) -> Any:
    """The type without its constraints, its parameters and its `| None`."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        first = next(member for member in get_args(annotation) if member is not NoneType)
        return plain_type(first)
    return origin or annotation


def reader_of(declared: DeclaredOption) -> Reader:
    """How the option's flag is read, and so its cell in a job file."""
    if declared.option.form is not None:
        return _READERS_BY_FORM[declared.option.form]
    option_type = plain_type(declared.field.annotation)
    if option_type not in _READERS_BY_TYPE:
        raise TypeError(f"No flag can be made from the type of the option {declared.name}: give it a `form`")
    return _READERS_BY_TYPE[option_type]


def typer_option(name: str) -> Any:
    """The `typer.Option` of a job option, also for a command that takes just that one."""
    declared = OPTIONS[name]
    option = declared.option
    reader = reader_of(declared)
    help_text = option.flag_help or option.meaning
    if reader is _READERS_BY_TYPE[tuple]:
        help_text += " Repeatable."

    spelling = declared.flag.replace("_", "-")
    if declared.field.default is True:
        spelling += f"/--no-{spelling}"
    return typer.Option(f"--{spelling}", metavar=option.metavar or reader.metavar, help=help_text)


def job_options(**flags: Any) -> dict[str, Any]:
    """The keyword arguments of `Client.submit`, from the flags that were given."""
    options = {}
    for name, declared in OPTIONS.items():
        given = flags.get(declared.flag)
        if given is not None:
            options[name] = reader_of(declared).convert(given)
        entries = {key: flags.get(f"{declared.flag}_{key}") for key in _table_fields(declared)}
        if any(entry is not None for entry in entries.values()):
            options[name] = entries
    return options


def _table_fields(declared: DeclaredOption) -> dict[str, FieldInfo]:
    """The keys of an option that is a switch or a table. Each has a flag, such as `--review-rounds`."""
    if declared.option.form != "switch_or_table":
        return {}
    return dict(plain_type(declared.field.annotation).model_fields)


def _flag_parameters() -> list[inspect.Parameter]:
    """A parameter for each flag. Where two options read the same flag, the first describes it."""
    parameters: dict[str, inspect.Parameter] = {}
    for name, declared in OPTIONS.items():
        if declared.flag in parameters:
            continue
        annotation = Annotated[reader_of(declared).flag_type | None, typer_option(name)]  # type: ignore[valid-type]
        # An absent flag is None whatever the option's default, so that only `JobRequest` applies defaults.
        parameters[declared.flag] = inspect.Parameter(
            declared.flag, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
        for key, field in _table_fields(declared).items():
            flag = f"{declared.flag}_{key}"
            option = typer.Option(metavar=key.upper(), help=f"{field.description} Implies --{declared.flag}.")
            parameters[flag] = parameters[declared.flag].replace(name=flag, annotation=Annotated[str | None, option])
    return list(parameters.values())


# Typer learns a command's flags from a signature.
job_options.__signature__ = inspect.Signature(_flag_parameters())  # type: ignore[attr-defined]
