"""Reads settings from `shunter.toml` and `SHUNTER_*` variables."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from shunter.errors import InvalidInput, InvalidSettings, describe, did_you_mean
from shunter.settings.sections import Settings
from shunter.text import read_text

_PREFIX = "SHUNTER_"


def load_settings(path: str | Path | None = None) -> Settings:
    """Settings from `path`, `SHUNTER_CONFIG` or `./shunter.toml`, with the environment's on top."""
    named = path or os.environ.get("SHUNTER_CONFIG")
    file = Path(named or "shunter.toml")
    values = _read_file(file) if named or file.exists() else {}
    source = f"{file} or SHUNTER_* variables" if values else "SHUNTER_* variables"
    if overrides := _read_environment(os.environ):
        values = _merged(values, overrides)
    else:
        source = str(file)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise _explained(error, source) from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{file} is not valid TOML: {error}") from None
    except InvalidInput as error:
        raise InvalidSettings(error.message, hint=error.hint) from None


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    """`SHUNTER_RETRY__ATTEMPTS=5` is `retry.attempts`. Lists and tables are written as JSON."""
    values: dict[str, Any] = {}
    for variable, text in sorted(environment.items()):
        if not variable.startswith(_PREFIX) or not text:
            continue
        path = variable.removeprefix(_PREFIX).split("__")
        path = [part if path[:i][-1:] == ["ENV"] else part.lower() for i, part in enumerate(path)]
        if path[0] not in Settings.model_fields:
            # Other programs set SHUNTER_* too (Kubernetes does, for each service), so only a near miss is an error.
            for near in difflib.get_close_matches(path[0], Settings.model_fields, n=1, cutoff=0.8):
                raise InvalidSettings(f"Unknown setting {variable}. Did you mean {_PREFIX}{near.upper()}?")
            continue
        value = _json_or_text(text)
        for part in reversed(path):
            value = {part: value}
        values = _merged(values, value)
    return values


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith(("[", "{")) else text
    except ValueError:
        return text


def _merged(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return base | {key: _merged(base.get(key), value) for key, value in top.items()}


def _explained(error: ValidationError, source: str) -> InvalidSettings:
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            *section, key = fault["loc"]
            valid = sorted(_section_at(section).model_fields)
            name = ".".join(map(str, fault["loc"]))
            advice = did_you_mean(str(key), valid) or f"Valid here: {', '.join(valid)}"
            return InvalidSettings(f"Unknown setting {name!r} in {source}. {advice}")
    return InvalidSettings(f"Invalid setting in {source}: {describe(error)}")


def _section_at(location: Sequence[str | int]) -> type[BaseModel]:
    section: Any = Settings
    for part in location:
        if isinstance(section, type) and issubclass(section, BaseModel):
            section = section.model_fields[str(part)].annotation
        else:  # a table or list of sections, and `part` is the name or place of one
            section = get_args(section)[0 if isinstance(part, int) else 1]
    return section  # type: ignore[no-any-return]
