"""From a header and a cell's text to arguments of `Client.submit`.

A cell is read as its option's flag is, so an option needs no code here. What spreadsheets and people add is
undone first: decimal commas, grouped digits, and several values in one cell.
"""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from shunter.cli.given_files import read_files
from shunter.cli.job_files.rows import given_twice
from shunter.cli.job_flags import plain_type, reader_of
from shunter.errors import InvalidInput, did_you_mean
from shunter.submission.request import OPTIONS, DeclaredOption
from shunter.text import preview

DURATION_FORMS = ("duration", "time_or_duration")

# No option but JSON takes nearly this much, so a longer cell is not worth taking apart.
_LONGEST_CELL = 100_000
_LONGEST_PATH = 1000  # an error shows the path
_SEPARATORS = re.compile(r"[,;\n]")
_GROUP_MARKS = re.compile("[,.' \u2019\u00a0\u202f]")
_GROUPED = rf"[1-9]\d{{0,2}}(?P<mark>{_GROUP_MARKS.pattern})\d{{3}}(?:(?P=mark)\d{{3}})*"
_GROUPED_NUMBER = re.compile(rf"(?P<whole>{_GROUPED})(?:(?!(?P=mark))[.,](?P<fraction>\d+))?")
_COMMA_IN_DOUBT = re.compile(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?![\d.,])")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_LOCAL_DATE = re.compile(r"\d{1,4}([/.])\d{1,2}\1\d|\d{1,2}[ -](?:[A-Za-z]{3,}|\d{1,2}-)")
# A spreadsheet keeps a date as the days since 1900, and saves that if the cell has no format. These are 2023 to 2099.
_DATE_SERIALS = range(45_000, 73_051)
_CURRENCY = re.compile(r"^\$\s*|\s*\$$")


def _bare(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


# Where two options read the same flag, the one with that name wins.
_NAMES = {_bare(declared.flag): name for name, declared in OPTIONS.items()}
_NAMES |= {_bare(name): name for name in ("prompt", *OPTIONS)}


def field_name(header: str) -> str | None:
    """The argument that a header or a key stands for, in any letter case and with spaces or dashes."""
    return _NAMES.get(_bare(header[:200]))


def field_names(headers: Iterable[str]) -> list[str]:
    """The argument of each header. Raises `InvalidInput` for one that is unknown or repeated."""
    names: list[str] = []
    for header in headers:
        name = field_name(header)
        if name is None:
            advice = did_you_mean(header.lower(), ["prompt", *OPTIONS]) or "See `shunter submit --help`."
            raise InvalidInput(f"'{preview(header, 60)}' is neither the prompt nor an option. {advice}")
        if name in names:
            raise given_twice(name)
        names.append(name)
    return names


def read_cells(cells: Iterable[tuple[str, Any]], folder: Path) -> dict[str, Any]:
    """A job's arguments from pairs of a field's name and its cell. Paths are relative to `folder`.

    A cell is text or a list of texts. Anything else, such as a schema written out in YAML, is passed on as it is.
    """
    job: dict[str, Any] = {}
    for name, cell in cells:
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            continue
        try:
            values = _read_cell(name, cell, folder)
        except InvalidInput as error:
            advice = f" ({error.hint})" if error.hint else ""
            raise InvalidInput(f"{name}: {error.message}{advice}") from None
        repeated = values.keys() & job.keys()
        if repeated:
            raise given_twice(min(repeated))
        job |= values
    return job


def _read_cell(name: str, cell: Any, folder: Path) -> dict[str, Any]:
    if name == "prompt":
        return {name: cell}
    declared = OPTIONS[name]
    reader = reader_of(declared)
    if isinstance(cell, str):
        cell = _json_or_text(declared, cell.strip())

    if declared.option.form == "json":
        return {name: cell}
    if declared.option.form == "files" and isinstance(cell, str | list):
        return {name: read_files(_entries(cell), folder)}
    if reader.flag_type == list[str] and isinstance(cell, str | list):
        return _read_repeated_flag(declared, _entries(cell))
    if not isinstance(cell, str):
        return {name: cell}
    if reader.flag_type is Path:
        return {name: _read_file(name, folder / cell)}
    if declared.option.form == "time_or_duration":
        _check_date(cell)
    if reader.flag_type is int:
        cell = _ungrouped(cell)
    elif reader.flag_type is float:
        cell = _with_decimal_point(_CURRENCY.sub("", cell))
    elif declared.option.form in DURATION_FORMS:
        cell = _with_decimal_point(cell)
    elif plain_type(declared.field.annotation) is Literal:  # a spreadsheet capitalises a cell as it is typed
        cell = cell.lower()
    elif plain_type(declared.field.annotation) is tuple:  # a flag that takes a list with commas
        cell = ",".join(_entries(cell))
    return {name: reader.convert(cell)}


def _json_or_text(declared: DeclaredOption, text: str) -> Any:
    """The cell of an option that takes a list or a table may hold it as JSON."""
    takes_text = plain_type(declared.field.annotation) is str
    if text.startswith(("{", "[")) and not takes_text:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"not valid JSON: {error}") from None
    if len(text) > _LONGEST_CELL:
        raise InvalidInput(f"far too long, at {len(text):,} characters")
    return text


def _entries(cell: str | list[Any]) -> list[str]:
    if isinstance(cell, str):
        return [part.strip() for part in _SEPARATORS.split(cell) if part.strip()]
    if not all(isinstance(entry, str) for entry in cell):
        raise InvalidInput("each entry must be text")
    return cell


def _read_repeated_flag(declared: DeclaredOption, entries: list[str]) -> dict[str, Any]:
    """The values of all the options that read the flag, as `model` and `models` do."""
    readers = {name: reader_of(other) for name, other in OPTIONS.items() if other.flag == declared.flag}
    values = {name: reader.convert(entries) for name, reader in readers.items()}
    values = {name: value for name, value in values.items() if value is not None}
    taken = sum(1 if isinstance(value, str) else len(value) for value in values.values())
    if taken < len(entries):
        raise InvalidInput("it has several values where only one can apply")
    return values


@functools.lru_cache(maxsize=64)  # the rows of a file usually share a schema
def _read_file(name: str, path: Path) -> Any:
    if len(str(path)) > _LONGEST_PATH:
        raise InvalidInput("neither JSON nor the name of a file")
    return reader_of(OPTIONS[name]).convert(path)


def _check_date(text: str) -> None:
    """Refuses the dates that a spreadsheet writes by its locale, where day and month could be either way round."""
    if _LOCAL_DATE.match(text):
        raise InvalidInput(f"write the date '{preview(text, 40)}' like 2030-01-31 06:00")
    number = re.fullmatch(r"([0-9]{5})(?:[.,][0-9]+)?", text)
    if number and int(number[1]) in _DATE_SERIALS:
        raise InvalidInput(f"{number[1]} could be a spreadsheet's date. Write {number[1]}s, or like 2030-01-31 06:00")


def _ungrouped(text: str) -> str:
    """`200,000`, `200.000` and `200 000` as a whole number, and `5,0` as `5.0`."""
    grouped = _GROUPED_NUMBER.fullmatch(text)
    if grouped is None:
        return _DECIMAL_COMMA.sub(".", text)
    digits = _GROUP_MARKS.sub("", grouped["whole"])
    if grouped["fraction"]:
        return f"{digits}.{grouped['fraction']}"
    return digits


def _with_decimal_point(text: str) -> str:
    """`2,5` and `1.234,5` as the flags write them. A lone point is a decimal point, as it is in a flag."""
    if _COMMA_IN_DOUBT.search(text):
        raise InvalidInput(f"the comma in '{preview(text, 40)}' could mark thousands or decimals. Write it without")
    if re.fullmatch(r"\d+\.\d+", text):
        return text
    return _ungrouped(text)
