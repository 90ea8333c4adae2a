"""CSV as spreadsheets save it. Rows are numbered as a spreadsheet shows them, whatever lines their cells span."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from shunter.cli.job_files.cells import field_name, field_names, read_cells
from shunter.cli.job_files.rows import Row, lines, unreadable
from shunter.errors import InvalidInput

# A lone column has no separator, so that its prompts may hold any of the others. Text never holds a NUL.
_NO_SEPARATOR = "\0"
_SEPARATORS = (",", ";", "\t")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_CODE_FENCE = "```"  # ends a table that was copied from a chat
_MOST_LINES_ABOVE_HEADER = 50
_MOST_COLUMNS = 16_384  # as many as a sheet has
# What a spreadsheet saves for a cell that it took for a formula, as it does one that starts with `-` or `=`.
_FORMULA_ERROR = re.compile(r"#(?:NAME\?|REF!|VALUE!|DIV/0!|N/A|NUM!|NULL!|ERROR!|SPILL!)|Err:\d{3}")
# Other encodings, read as Windows-1252, give rare signs or runs of accented letters.
_NOT_WESTERN = re.compile(r"[^\x01-\x7fÀ-ÿŒœ€£§°«»¡¿©®™…•\u00a0\u2013\u2014\u2018-\u201e]|[À-ÿ]{3}|\w[¡¿]")
_UTF8_MISREAD = re.compile(r"[ÂÃ][^\x01-\x7fÀ-ÿ]|â€|ï»¿")  # in a file that was joined from two encodings


def as_utf8(raw: bytes) -> bytes | None:
    """A file that Excel's plain "CSV" saved in Windows-1252, in UTF-8. None unless it reads as Western text."""
    with suppress(UnicodeDecodeError):
        raw.decode()
        return None
    text = raw.decode("cp1252", errors="replace")
    if _NOT_WESTERN.search(text) or _UTF8_MISREAD.search(text):
        return None
    return text.encode()


def has_header(text: str) -> bool:
    """Whether a row near the top has a `prompt` column."""
    return _find_header(text) is not None


def read(text: str, folder: Path) -> Iterator[Row]:
    """The jobs below the header. A title above it is passed over, as are empty rows."""
    found = _find_header(text)
    if found is None:
        raise unreadable("no column is named prompt. The first row must name the columns", 1, "row")
    lines_above, separator = found
    rows_above = lines_above
    if _EXCEL_SEPARATOR_LINE.match(text):  # which Excel does not show
        rows_above -= 1

    records = _records(islice(lines(text), lines_above, None), separator, rows_above + 1)
    header_number, header = next(records)
    try:
        field_names(filter(None, map(str.strip, header)))
    except InvalidInput as error:
        raise unreadable(error.message, header_number, "row") from None
    names = [field_name(cell) for cell in header]

    for number, cells in records:
        is_empty = not any(map(str.strip, cells)) or cells == [_CODE_FENCE]
        # Files that were joined with `cat` repeat their header.
        if is_empty or (len(cells) == len(names) and list(map(field_name, cells)) == names):
            continue
        try:
            yield Row("row", number, _job(names, cells, folder))
        except InvalidInput as error:
            yield Row("row", number, error)


def _find_header(text: str) -> tuple[int, str] | None:
    """How many lines come before the header, and the separator that it uses."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a prompt may be longer than the default
    stated = _EXCEL_SEPARATOR_LINE.match(text)
    separators = [stated[1]] if stated else _SEPARATORS
    for lines_above, line in enumerate(islice(lines(text), _MOST_LINES_ABOVE_HEADER)):
        for separator in (_NO_SEPARATOR, *separators):
            with suppress(csv.Error, ValueError):
                _, cells = next(_records(iter([line[: 2 * _MOST_COLUMNS]]), separator, 1))
                # Headers may hold white space, so `prompt` and some empty columns could pass for a lone one.
                if "prompt" in map(field_name, cells) and (separator != _NO_SEPARATOR or "\t" not in line):
                    return lines_above, separator
    return None


def _records(source: Iterator[str], separator: str, first_number: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells. A stray quote would swallow the rows after it, so it stops the reading."""
    number = first_number
    try:
        for cells in csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True):
            if len(cells) > _MOST_COLUMNS:
                raise unreadable(f"it has over {_MOST_COLUMNS:,} cells", number, "row")
            yield number, cells
            number += 1
    except csv.Error:
        cause = 'a cell that starts with a quote must end with one, and have each quote inside it doubled ("")'
        raise unreadable(cause, number, "row") from None


def _job(names: list[str | None], cells: list[str], folder: Path) -> dict[str, Any]:
    named = []
    for column, (name, cell) in enumerate(zip_longest(names, cells), 1):
        if not cell or not cell.strip():
            continue
        if name is None and column == 1 and cell.strip().isdecimal():  # the rows' numbers, as pandas and R save them
            continue
        if name is None:
            raise InvalidInput(f"column {column} has a value but no header. Put a cell with a separator in quotes")
        if _FORMULA_ERROR.fullmatch(cell.strip()):
            raise InvalidInput(f"{name}: the spreadsheet saved its error {cell.strip()} in place of the text")
        named.append((name, cell))
    return read_cells(named, folder)
