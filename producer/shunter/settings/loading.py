"""Reads settings from `shunter.toml` and `SHUNTER_*` variables.

The variables are not read with pydantic-settings, for two reasons. It lowers the case of a whole name or of none of
it, and `SHUNTER_BACKENDS__CODEX__ENV__OPENAI_BASE_URL` needs both. And importing it slows the start of every command.
"""

import difflib
import functools
import json
import logging
import os
import tomllib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from shunter.errors import InvalidInput, InvalidSettings, describe, did_you_mean
from shunter.settings.sections import Settings
from shunter.text import read_text

_PREFIX = "SHUNTER_"
# How like a setting's name, from 0 to 1, an unknown variable must be to count as a misspelling of it.
_NEAR_MISS = 0.8


def load_settings(path: str | Path | None = None) -> Settings:
    """Settings from `path`, `SHUNTER_CONFIG` or `./shunter.toml`, with the environment's on top."""
    named_file = path or os.environ.get("SHUNTER_CONFIG")
    file = Path(path or settings_file())
    from_file = {}
    if named_file or file.exists():  # only the default file may be absent
        from_file = _read_file(file)
    from_environment = _read_environment(os.environ)

    if not from_environment:
        source = str(file)
    elif from_file:
        source = f"{file} or SHUNTER_* variables"
    else:
        source = "SHUNTER_* variables"
    try:
        return Settings.model_validate(_merged(from_file, from_environment))
    except ValidationError as error:
        raise _explained(error, source) from None


def settings_file() -> Path:
    """The file that `load_settings` reads unless it is given one. It need not exist."""
    return Path(os.environ.get("SHUNTER_CONFIG") or "shunter.toml")


def _read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{file} is not valid TOML: {error}") from None
    except RecursionError:
        raise InvalidSettings(f"{file} is nested too deep") from None
    except InvalidInput as error:
        raise InvalidSettings(error.message, hint=error.hint) from None


def _read_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    """`SHUNTER_RETRY__ATTEMPTS=5` is `retry.attempts`. Lists and tables are written as JSON."""
    values: dict[str, Any] = {}
    for variable, text in sorted(environment.items()):
        if not variable.startswith(_PREFIX) or not text:
            continue
        path = _setting_path(variable)
        if not _is_setting(path):
            _warn_of_unknown(variable)
            continue
        value = _json_or_text(text)
        for part in reversed(path):
            value = {part: value}
        values = _merged(values, value)
    return values


def _setting_path(variable: str) -> list[str]:
    """The keys that lead to a variable's setting, in lower case. A key of an `env` table keeps its case."""
    parts = variable.removeprefix(_PREFIX).split("__")
    path = [parts[0].lower()]
    for parent, part in pairwise(parts):
        if parent == "ENV":
            path.append(part)
        else:
            path.append(part.lower())
    return path


def _is_setting(path: Sequence[str]) -> bool:
    """False if some key of the path is one that its section does not have."""
    section: Any = Settings
    for key in path:
        if get_origin(section) is dict:
            section = get_args(section)[1]
        elif isinstance(section, type) and issubclass(section, BaseModel):
            if key not in section.model_fields:
                return False
            section = section.model_fields[key].annotation
    return True


@functools.cache  # one warning a process, however often it loads its settings
def _warn_of_unknown(variable: str) -> None:
    """Other programs set SHUNTER_* too (Kubernetes does, for each service), so only a likely slip is mentioned."""
    name = _setting_path(variable)[0]
    nearest = difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=_NEAR_MISS)
    if not nearest:
        return
    message = f"warning: {variable} is not a setting, and is ignored."
    if nearest[0] != name:
        message += f" Did you mean {_PREFIX}{nearest[0].upper()}?"
    logging.getLogger(__name__).warning(message)


def _json_or_text(text: str) -> Any:
    """A list or a table if the text is one in JSON. Anything else stays text, which pydantic converts."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _merged(base: Any, override: Any) -> Any:
    """Tables are merged key by key. Any other value is replaced whole."""
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merged(base.get(key), value) for key, value in override.items()}


def _explained(error: ValidationError, source: str) -> InvalidSettings:
    """An unknown key is reported before all else, since a misspelt key often causes the other faults."""
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            *section, key = fault["loc"]
            valid = sorted(_section_at(section).model_fields)
            name = ".".join(map(str, fault["loc"]))
            advice = did_you_mean(str(key), valid) or f"Valid here: {', '.join(valid)}"
            return InvalidSettings(f"Unknown setting {name!r} in {source}. {advice}")
    return InvalidSettings(f"Invalid setting in {source}: {describe(error)}")


def _section_at(location: Sequence[str | int]) -> type[BaseModel]:
    """The section that a pydantic error's location, such as `("backends", "codex")`, leads to."""
    section: Any = Settings
    for part in location:
        if isinstance(section, type) and issubclass(section, BaseModel):
            section = section.model_fields[str(part)].annotation
        elif isinstance(part, int):  # a place in a `tuple[Section, ...]`
            section = get_args(section)[0]
        else:  # a key of a `dict[Name, Section]`
            section = get_args(section)[1]
    return section  # type: ignore[no-any-return]
