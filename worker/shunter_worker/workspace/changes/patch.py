"""Changes as a patch that is valid UTF-8, so that it can be stored and shown as text."""

import base64
import re
import string
import zlib
from collections.abc import Collection

from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.changes.sizes import changed_sizes, heaviest
from shunter_worker.workspace.errors import too_large
from shunter_worker.workspace.git import Git, TooMuchOutput

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_IDS = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+)", re.MULTILINE)
# In a binary hunk, the first letter of a line says how many bytes it holds: A for 1, up to z for 52.
_LENGTH_LETTERS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def make_patch(tree: TreeReader, old_tree: str, new_tree: str, files: Collection[str], limit_bytes: int) -> str:
    """Input for `git apply` that turns one of git's trees into another. `files` are the paths that differ."""
    if not files:
        return ""
    try:
        return _diff(tree.git, old_tree, new_tree, files, limit_bytes)
    except TooMuchOutput:
        culprits = heaviest(changed_sizes(tree, old_tree, new_tree))
        raise too_large(f"The patch is larger than limits.patch_bytes ({limit_bytes:,} bytes). {culprits}") from None


def _diff(git: Git, old_tree: str, new_tree: str, files: Collection[str], limit_bytes: int) -> str:
    # `git apply` refuses to fill a folder that replaces a link if the link was renamed rather than deleted.
    renames = "--no-renames" if _swaps_file_and_folder(files) else "--find-renames"
    options = ("-r", "--patch", "--binary", "--full-index", renames, "--no-ext-diff", "--no-textconv")
    raw = git("diff-tree", *options, old_tree, new_tree, limit_bytes=limit_bytes)
    if _is_text(raw):
        return raw.decode()
    patch = bytearray()
    for section in _SECTION.split(raw):
        if _is_text(section):
            patch += section
        else:
            patch += _as_binary(git, section, limit_bytes)
        if len(patch) > limit_bytes:
            raise _over_limit(limit_bytes)
    return patch.decode()


def _swaps_file_and_folder(files: Collection[str]) -> bool:
    """Whether one of the paths is also a folder of another."""
    folders: set[str] = set()
    for path in files:
        folders.update(path[: slash.start()] for slash in re.finditer("/", path))
    return not folders.isdisjoint(files)


def _over_limit(limit_bytes: int) -> TooMuchOutput:
    return TooMuchOutput.of(f"The patch has more than {limit_bytes:,} bytes")


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def _as_binary(git: Git, section: bytes, limit_bytes: int) -> bytes:
    """One file's text hunks as a binary one. Git cannot be told to do this for a symbolic link."""
    header = section[: section.index(b"\n--- ") + 1]  # its paths are quoted in ASCII
    old, new = _IDS.findall(header)[0]
    hunks = []
    for blob in (new, old):  # the second is for `git apply --reverse`
        content = b""
        if blob.strip(b"0"):  # an id of zeros stands for a file that is not there
            content = git("cat-file", "blob", blob.decode())
        packed = zlib.compress(content)
        if len(packed) > limit_bytes:
            raise _over_limit(limit_bytes)
        hunks.append(b"literal %d\n%s\n" % (len(content), _base85_lines(packed)))
    return header + b"GIT binary patch\n" + b"".join(hunks)


def _base85_lines(data: bytes) -> bytes:
    width = len(_LENGTH_LETTERS)
    lines = []
    for start in range(0, len(data), width):
        piece = data[start : start + width]
        length_letter = _LENGTH_LETTERS[len(piece) - 1]
        lines.append(b"%c%s\n" % (length_letter, base64.b85encode(piece, pad=True)))
    return b"".join(lines)
