"""Results go to stdout, and progress and errors to stderr. Whatever a user or an agent wrote is shown as text."""

import io
import json
import sys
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

FAILED, BAD_INPUT, NO_REDIS, TIMED_OUT, INTERRUPTED = 1, 2, 3, 124, 130
STATE_STYLES = {
    **dict.fromkeys(("succeeded", "open", "ok", "passed", "completed"), "green"),
    **dict.fromkeys(("failed", "closed", "error"), "red"),
    **dict.fromkeys(("waiting", "paused", "probing", "warning", "skipped"), "yellow"),
    "running": "cyan",
}
_UNBOUNDED = 1_000_000
_NARROWEST_COLUMN = 28  # any narrower, and prose wraps to a word or two a line


def _console(*, stderr: bool, width: int | None = None) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = width or (None if on_terminal else 240)
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def never_fail_to_encode() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(text: str = "", style: str = "") -> None:
    """A line of the result."""
    _console(stderr=False).print(Text(printable(text), style), soft_wrap=True)


def note(text: str, style: str = "dim") -> None:
    """A line of progress."""
    _console(stderr=True).print(Text(printable(text), style), soft_wrap=True)


def verbatim(text: str) -> None:
    """An answer or a patch: exact in a file or a pipe, and harmless on a terminal."""
    text = text if text.endswith("\n") else text + "\n"
    sys.stdout.flush()
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.buffer.flush()


def print_json(value: Any) -> None:
    print(to_json(value, indent=2, ensure_ascii=True).decode())


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column wraps, or goes under its row if the others leave it no room."""
    console = _console(stderr=False)
    cells = [["-" if cell is None or cell == "" else printable(str(cell)) for cell in row] for row in rows]
    *widths, last = (max(map(cell_len, column)) for column in zip(headers, *cells, strict=True))
    taken = sum(width + 2 for width in widths)
    if console.width - taken >= min(last, _NARROWEST_COLUMN):
        lines = _lines(console, _grid(headers, cells))
    else:
        others = _grid(headers[:-1], [[cell.replace("\n", " ") for cell in row[:-1]] for row in cells])
        heading, *starts = _lines(_console(stderr=False, width=_UNBOUNDED), others)
        lines = [heading]
        for start, row in zip(starts, cells, strict=True):
            lines += [start, *(_lines(console, Padding.indent(Text(row[-1]), 2)) if row[-1] != "-" else ())]
    print("\n".join(lines), flush=True)


def _grid(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column headed "state" or "status" is coloured."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(header.upper(), no_wrap=header != headers[-1], overflow="fold")
    for cells in rows:
        styles = [
            STATE_STYLES.get(cell, "") if header in ("state", "status") else ""
            for header, cell in zip(headers, cells, strict=True)
        ]
        grid.add_row(*map(Text, cells, styles))
    return grid


def _lines(console: Console, content: RenderableType) -> list[str]:
    with console.capture() as captured:
        console.print(content)
    return [line.rstrip() for line in captured.get().removesuffix("\n").split("\n")]


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Drawn only on a terminal."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=_console(stderr=True), disable=not sys.stderr.isatty(), redirect_stdout=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def moment(at: datetime | None) -> str:
    if at is None:
        return ""
    seconds = (at - datetime.now(UTC)).total_seconds()
    return (
        f"{at:%Y-%m-%d %H:%M:%S} UTC ({f'in {rough_span(seconds)}' if seconds > 0 else f'{rough_span(-seconds)} ago'})"
    )


def refuse(error: ShunterError, *, as_json: bool) -> int:
    """Reports an error, and returns the exit code for it."""
    faults = error.faults if isinstance(error, InvalidBatch) else {}
    if as_json:
        report = {"code": error.code, "message": error.message, "hint": error.hint}
        print(json.dumps(report | ({"faults": faults} if faults else {})), file=sys.stderr)
    elif isinstance(error, InvalidBatch) and len(faults) > 1:
        for place, cause in faults.items():
            note(f"error: {error.noun} {place}: {cause}", "red")
    else:
        line = f"{error.message} ({error.hint})" if error.hint else error.message
        note("error: " + line.replace("\n", " "), "red")
    if isinstance(error, StoreUnavailable):
        return NO_REDIS
    return BAD_INPUT if isinstance(error, InvalidInput | JobNotFound | Conflict) else FAILED
