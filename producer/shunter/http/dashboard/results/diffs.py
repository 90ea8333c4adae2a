"""How much of a patch a page shows, and what it says of each file."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from shunter.http.dashboard.results.highlighting import Highlighter, language_of, visible
from shunter.http.dashboard.results.patches import LINK_MODE, SUBMODULE_MODE, FileChange, Line, files_of, lines_of

FILES_PER_PAGE = 300
# A page unfolds this much, whether of many files or of one.
_PAGE_LINES = 1500
_PAGE_CHARS = 120_000
# A file with more starts folded.
_LARGE_LINES = 500
_LARGE_CHARS = 40_000
_LONGEST_LINE = 10_000

_GENERATED_PATH = re.compile(
    r"(^|/)(node_modules|vendor|dist|__snapshots__)/"
    r"|(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|Package\.resolved)$"
    r"|(\.lock|\.lockfile|\.lock\.json|\.lock\.hcl|\.min\.js|\.min\.css|\.js\.map|\.css\.map|\.pb\.go|_pb2\.py)$"
)
# Only a file that was marked before counts: a patch must not be able to fold its own changes by a comment.
_GENERATED_MARK = re.compile(r"@@ -1,\d+ .*\n(?: .*\n){0,2} .*(?:@generated|DO NOT EDIT)")
_KINDS = {"100644": "file", "100755": "executable", LINK_MODE: "symbolic link", SUBMODULE_MODE: "submodule"}


@dataclass(frozen=True)
class ShownLine:
    """A line, ready for the page."""

    line: Line
    html: Markup
    marks_crlf: bool
    """It ends in CRLF, and not all of its file's lines do."""
    cut_chars: int
    """How much of its end is left out."""


@dataclass(frozen=True)
class ShownFile:
    """A file in a list of them."""

    number: int
    """Its place in the patch's list, from 1."""
    change: FileChange
    remarks: list[str]
    """What its lines do not show, and why it is folded."""
    lines: list[ShownLine]
    """Empty if it is folded, or has none."""


@dataclass(frozen=True)
class DiffPage:
    """Some of a patch's files, or some of the lines of one."""

    files: list[ShownFile]
    page_count: int
    file_count: int
    """Of the whole patch, as are `added` and `removed`."""
    added: int
    removed: int


# A page that refreshes itself asks for the same patch again and again.
@functools.lru_cache(maxsize=4)
def page_of_files(patch: str, page: int) -> DiffPage:
    """That page of the list of files. Those that are worth reading are unfolded, as far as there is room."""
    changes = _in_reading_order(patch)
    first = (page - 1) * FILES_PER_PAGE
    highlighter = Highlighter()
    lines_left, chars_left = _PAGE_LINES, _PAGE_CHARS
    files = []
    for number, change in enumerate(changes[first : first + FILES_PER_PAGE], first + 1):
        lines = []
        if not _why_folded(change) and _line_count(change) <= lines_left and len(change.hunks) <= chars_left:
            lines = _shown(change, list(lines_of(change)), highlighter)
            lines_left -= len(lines)
            chars_left -= len(change.hunks)
        files.append(ShownFile(number, change, _remarks(change), lines))
    return _page(files, math.ceil(len(changes) / FILES_PER_PAGE), changes)


def page_of_lines(patch: str, number: int, page: int) -> DiffPage:
    """That page of one file's lines. It has no file if the patch has none of that number."""
    changes = _in_reading_order(patch)
    if number > len(changes):
        return _page([], 0, changes)
    change = changes[number - 1]
    wanted = []
    page_count, lines_left, chars_left = 1, _PAGE_LINES, _PAGE_CHARS
    for line in lines_of(change):
        if lines_left <= 0 or chars_left <= 0:
            page_count, lines_left, chars_left = page_count + 1, _PAGE_LINES, _PAGE_CHARS
        lines_left -= 1
        chars_left -= min(len(line.text), _LONGEST_LINE)
        if page_count == page:
            wanted.append(line)
    file = ShownFile(number, change, _remarks(change), _shown(change, wanted, Highlighter()))
    return _page([file], page_count, changes)


def _page(files: list[ShownFile], page_count: int, changes: Sequence[FileChange]) -> DiffPage:
    added = sum(change.added for change in changes)
    removed = sum(change.removed for change in changes)
    return DiffPage(files, page_count, len(changes), added, removed)


@functools.lru_cache(maxsize=2)  # a reader unfolds one file after another
def _in_reading_order(patch: str) -> Sequence[FileChange]:
    """What nobody reads comes last, so that a thousand such files do not bury a fix."""
    return sorted(files_of(patch), key=lambda change: change.binary or _is_generated(change))


def _is_generated(change: FileChange) -> bool:
    return bool(_GENERATED_PATH.search(change.path) or _GENERATED_MARK.match(change.hunks))


def _line_count(change: FileChange) -> int:
    return change.hunks.count("\n") + 1


def _why_folded(change: FileChange) -> str | None:
    if _is_generated(change):
        return "generated"
    if _line_count(change) > _LARGE_LINES or len(change.hunks) > _LARGE_CHARS:
        return "large"
    return None


def _remarks(change: FileChange) -> list[str]:
    remarks = [_about_mode(change), _about_content(change), _about_line_ends(change), _why_folded(change)]
    return [remark for remark in remarks if remark]


def _about_mode(change: FileChange) -> str | None:
    kinds = [_KINDS.get(mode, f"mode {mode}") for mode in (change.old_mode, change.new_mode) if mode]
    if len(set(kinds)) > 1:
        return " → ".join(kinds)
    if kinds and kinds[0] != "file":
        return kinds[0]
    return None


def _about_content(change: FileChange) -> str | None:
    if change.binary and change.size_bytes:
        return f"binary, {change.size_bytes:,} bytes"
    if change.binary:
        return "binary"
    if not change.hunks and change.status in ("added", "deleted"):
        return "empty"
    return None


def _about_line_ends(change: FileChange) -> str | None:
    if "\r\n" not in f"{change.hunks}\n":
        return None
    if _mixes_line_ends(change):
        return "CRLF and LF"
    return "CRLF"


def _mixes_line_ends(change: FileChange) -> bool:
    # A line's end is the file's own if the line has a sign, and no note follows to say that it has no end.
    return "\r" in change.hunks and bool(re.search(r"^[ +-].*+(?<!\r)(?!\n\\)", change.hunks, re.MULTILINE))


def _shown(change: FileChange, lines: Sequence[Line], highlighter: Highlighter) -> list[ShownLine]:
    language = language_of(change.path)
    is_mixed = _mixes_line_ends(change)
    shown = []
    for starts_hunk, group in groupby(lines, key=lambda line: line.role == "hunk"):
        run = list(group)
        for line, html in zip(run, _coloured(run, None if starts_hunk else language, highlighter), strict=True):
            cut_chars = max(0, len(line.text.removesuffix("\r")) - _LONGEST_LINE)
            shown.append(ShownLine(line, html, is_mixed and line.text.endswith("\r"), cut_chars))
    return shown


def _coloured(hunk: Sequence[Line], language: str | None, highlighter: Highlighter) -> list[Markup]:
    """The old and the new text are read apart, since only each by itself is code."""
    texts = [line.text.removesuffix("\r")[:_LONGEST_LINE] for line in hunk]
    html = [visible(text) for text in texts]
    for side in ("removed", "added"):
        places = [place for place, line in enumerate(hunk) if line.role in (side, "context")]
        for place, coloured in zip(places, highlighter.lines([texts[at] for at in places], language), strict=True):
            html[place] = coloured
    return html
