"""Results go to stdout, and progress and errors to stderr. Whatever a user or an agent wrote is shown as text."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from shunter.errors import Conflict, InvalidInput, JobNotFound, ShunterError, StoreUnavailable
from shunter.submission.batch import InvalidBatch
from shunter.text import printable, rough_span

# Exit codes.
FAILED = 1
BAD_INPUT = 2
NO_REDIS = 3
TIMED_OUT = 124  # as `timeout` gives

STATE_STYLES = {
    **dict.fromkeys(("succeeded", "open", "ok", "passed", "completed"), "green"),
    **dict.fromkeys(("failed", "closed", "error"), "red"),
    **dict.fromkeys(("waiting", "paused", "probing", "warning", "skipped"), "yellow"),
    "running": "cyan",
}
"""The colour of each word for a state, be it of a job, a backend, a check or a scenario."""

_SPOOL_BYTES = 1024 * 1024  # more than this waits in a temporary file
_EMPTY_CELL = "-"
_COLUMN_GAP = 2
_PIPE_WIDTH = 240
_UNBOUNDED_WIDTH = 1_000_000
_NARROWEST_COLUMN = 28  # any narrower, and prose wraps to a word or two a line


def _console(*, stderr: bool, width: int | None = None) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if width is None and not stream.isatty():
        width = _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str = "") -> None:
    """A line of the result."""
    _console(stderr=False).print(Text(printable(text), style), soft_wrap=True)


def note(text: str, style: str = "dim") -> None:
    """A line of progress."""
    _console(stderr=True).print(Text(printable(text), style), soft_wrap=True)


def verbatim(text: str) -> None:
    """An answer or a patch: exact in a file or a pipe, and harmless on a terminal."""
    if not text.endswith("\n"):
        text += "\n"
    if sys.stdout.isatty():
        text = printable(text)
    sys.stdout.flush()  # what was printed before must come out before these bytes
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def print_json(value: Any) -> None:
    """The whole result, as one JSON value in ASCII."""
    print(to_json(value, indent=2, ensure_ascii=True).decode())


def print_json_list(values: Iterable[Any]) -> None:
    """What `print_json` prints for a list, with only one value in memory. If a value cannot be read, nothing is."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+") as spool:
        for value in values:
            spool.write(",\n  " if spool.tell() else "[\n  ")
            spool.write(to_json(value, indent=2, ensure_ascii=True).decode().replace("\n", "\n  "))
        spool.write("\n]\n" if spool.tell() else "[]\n")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. The last column wraps, or goes under its row if the others leave it no room."""
    console = _console(stderr=False)
    cells = [[_cell_text(cell) for cell in row] for row in rows]
    columns = zip(headers, *cells, strict=True)
    *other_widths, last_width = [max(map(cell_len, column)) for column in columns]
    room = console.width - sum(width + _COLUMN_GAP for width in other_widths)
    if room >= min(last_width, _NARROWEST_COLUMN):
        lines = _lines(console, _grid(headers, cells))
    else:
        lines = _lines_with_last_column_below(console, headers, cells)
    print("\n".join(lines), flush=True)


def _cell_text(cell: object) -> str:
    if cell is None or cell == "":
        return _EMPTY_CELL
    return printable(str(cell))


def _lines_with_last_column_below(console: Console, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    # Without its last column, each row must take exactly one line, so that lines and rows can be paired.
    short_rows = [[cell.replace("\n", " ") for cell in row[:-1]] for row in rows]
    wide_console = _console(stderr=False, width=_UNBOUNDED_WIDTH)
    heading, *row_lines = _lines(wide_console, _grid(headers[:-1], short_rows))
    lines = [heading]
    for row_line, row in zip(row_lines, rows, strict=True):
        lines.append(row_line)
        if row[-1] != _EMPTY_CELL:
            lines += _lines(console, Padding.indent(Text(row[-1]), 2))
    return lines


def _grid(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column headed "state" or "status" is coloured."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(header.upper(), no_wrap=header != headers[-1], overflow="fold")
    for cells in rows:
        texts = []
        for header, cell in zip(headers, cells, strict=True):
            style = STATE_STYLES.get(cell, "") if header in ("state", "status") else ""
            texts.append(Text(cell, style))
        grid.add_row(*texts)
    return grid


def _lines(console: Console, content: RenderableType) -> list[str]:
    """The content as the console would print it, without the spaces that pad each line."""
    with console.capture() as captured:
        console.print(content)
    return [line.rstrip() for line in captured.get().removesuffix("\n").split("\n")]


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar by a count. The bar is drawn only on a terminal."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=_console(stderr=True), disable=not sys.stderr.isatty(), redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def moment(at: datetime | None) -> str:
    """A time in UTC with how far off it is, or nothing for None."""
    if at is None:
        return ""
    seconds = (at - datetime.now(UTC)).total_seconds()
    distance = f"in {rough_span(seconds)}" if seconds > 0 else f"{rough_span(-seconds)} ago"
    return f"{at:%Y-%m-%d %H:%M:%S} UTC ({distance})"


def refuse(error: ShunterError, *, as_json: bool) -> int:
    """Reports an error, and returns the exit code for it."""
    if as_json:
        report: dict[str, object] = {"code": error.code, "message": error.message, "hint": error.hint}
        if isinstance(error, InvalidBatch) and error.faults:
            report["faults"] = error.faults
        print(json.dumps(report), file=sys.stderr)
    elif isinstance(error, InvalidBatch) and len(error.faults) > 1:
        for place, cause in error.faults.items():
            note(f"error: {error.noun} {place}: {cause}", "red")
    else:
        line = f"error: {error.message}"
        if error.hint:
            line += f" ({error.hint})"
        note(line.replace("\n", " "), "red")
    return _exit_code(error)


def _exit_code(error: ShunterError) -> int:
    if isinstance(error, StoreUnavailable):
        return NO_REDIS
    if isinstance(error, InvalidInput | JobNotFound | Conflict):
        return BAD_INPUT
    return FAILED
