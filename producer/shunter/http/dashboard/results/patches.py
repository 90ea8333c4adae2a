"""Git's patches, file by file and line by line.

The unidiff library is not used: it raises for a path with ` b/` in it, leaves names quoted, and counts a file that
became a link as two.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

LINK_MODE = "120000"
SUBMODULE_MODE = "160000"

# Every line of a hunk starts with a sign, and base85 has no space, so no file's content can pass for these.
_FILE_START = "\ndiff --git "
_BODY_START = re.compile(r"\n(?=@@ |GIT binary patch\n|Binary files )")
_HEADER = re.compile(
    r"^(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to|index) (.*)",
    re.MULTILINE,
)
_HUNK_START = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_WHOLE_BINARY = re.compile(r"GIT binary patch\nliteral (\d{1,12})")

Status = Literal["added", "deleted", "modified", "renamed", "copied"]


@dataclass(frozen=True)
class FileChange:
    """What a patch does to one file."""

    path: str
    """Its name afterwards, or the last that it had. A byte that is not UTF-8 is spelled out."""
    status: Status
    old_path: str | None
    """What it was renamed or copied from."""
    old_mode: str | None
    """Git's mode, such as `100644`. None if it was not there, or the patch does not say."""
    new_mode: str | None
    binary: bool
    """The patch gives it as bytes, as it also does for text that is not UTF-8."""
    size_bytes: int | None
    """A binary file's size afterwards, if the patch holds it whole."""
    hunks: str
    """Its changed lines with their context, as in the patch."""
    added: int
    removed: int


class Line(NamedTuple):
    """One line of a file's hunks."""

    role: Literal["hunk", "added", "removed", "context", "note"]
    """`hunk` starts one, and a `note` says that the line before has no end."""
    text: str
    """Without its sign and its line feed. A carriage return is still there."""
    old_number: int | None = None
    new_number: int | None = None


def files_of(patch: str) -> list[FileChange]:
    """The files in the patch's own order. There are none if git did not write it."""
    files: list[FileChange] = []
    for section in f"\n{patch}".removesuffix("\n").split(_FILE_START)[1:]:
        file = _file_of(section)
        if files and _changes_type(files[-1], file):
            file = _joined(files.pop(), file)
        files.append(file)
    return files


def lines_of(file: FileChange) -> Iterator[Line]:
    """Its hunks' lines, numbered."""
    if not file.hunks:
        return
    old = new = 0
    for line in file.hunks.split("\n"):
        sign, text = line[:1], line[1:]
        if sign == "@":
            start = _HUNK_START.match(line)
            if start:
                old, new = int(start[1]), int(start[2])
            yield Line("hunk", line)
        elif sign == "\\":
            yield Line("note", text.strip())
        elif sign == "+":
            yield Line("added", text, None, new)
            new += 1
        elif sign == "-":
            yield Line("removed", text, old, None)
            old += 1
        else:
            yield Line("context", text, old, new)
            old += 1
            new += 1


def _file_of(section: str) -> FileChange:
    head, *rest = _BODY_START.split(section, maxsplit=1)
    body = "".join(rest)
    names, _, header_lines = head.partition("\n")
    headers = dict(_HEADER.findall(header_lines))
    _ids, _, same_mode = headers.get("index", "").partition(" ")

    old_path = headers.get("rename from") or headers.get("copy from")
    new_path = headers.get("rename to") or headers.get("copy to")
    if new_path:
        path = _unquoted(new_path)
    else:  # the name stands twice, and may have any spaces in it
        path = _unquoted(names[: len(names) // 2]).removeprefix("a/")

    hunks = body if body.startswith("@@") else ""
    size = _WHOLE_BINARY.match(body)
    return FileChange(
        path=path,
        status=_status(headers),
        old_path=_unquoted(old_path) if old_path else None,
        old_mode=headers.get("old mode") or headers.get("deleted file mode") or same_mode or None,
        new_mode=headers.get("new mode") or headers.get("new file mode") or same_mode or None,
        binary=body != hunks,
        size_bytes=int(size[1]) if size else None,
        hunks=hunks,
        added=hunks.count("\n+"),
        removed=hunks.count("\n-"),
    )


def _status(headers: dict[str, str]) -> Status:
    if "new file mode" in headers:
        return "added"
    if "deleted file mode" in headers:
        return "deleted"
    if "rename from" in headers:
        return "renamed"
    if "copy from" in headers:
        return "copied"
    return "modified"


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a string of C's, which escapes single bytes."""
    if not name.startswith('"'):
        return name
    one_char_a_byte = name[1:-1].encode(errors="replace").decode("unicode_escape", errors="replace")
    return one_char_a_byte.encode("latin-1", errors="replace").decode(errors="backslashreplace")


def _changes_type(before: FileChange, after: FileChange) -> bool:
    """A file that becomes a link or a submodule, or the reverse, is deleted and then added."""
    return before.path == after.path and (before.status, after.status) == ("deleted", "added")


def _joined(deleted: FileChange, added: FileChange) -> FileChange:
    return replace(
        added,
        status="modified",
        old_mode=deleted.old_mode,
        binary=deleted.binary or added.binary,
        hunks=f"{deleted.hunks}\n{added.hunks}".strip("\n"),
        removed=deleted.removed,
    )
