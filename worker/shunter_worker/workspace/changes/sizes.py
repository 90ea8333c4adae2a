"""Saying what made a patch too large."""

from collections import Counter
from collections.abc import Mapping

from shunter_worker.workspace.changes.reader import TreeReader
from shunter_worker.workspace.changes.wording import shown

_MOST_PLACES = 3
_NEARLY_ALL = 0.9


def heaviest(sizes: Mapping[str, int]) -> str:
    """A sentence that names the files or folders that hold most of the bytes."""
    folder = ""
    while True:
        places = _totals_within(folder, sizes)
        total = places.total()
        largest, size = places.most_common(1)[0]
        if not largest.endswith("/") or size < total * _NEARLY_ALL:
            break
        folder = largest
    if folder and size < total * _NEARLY_ALL:
        places = Counter({folder: total})
    named = [f"{shown(place)} ({size:,} bytes)" for place, size in places.most_common(_MOST_PLACES)]
    return f"The largest: {', '.join(named)}"


def changed_sizes(tree: TreeReader, old_tree: str, new_tree: str) -> dict[str, int]:
    """The size of each file that differs. A file that only moved counts for nothing."""
    fields = tree.names("diff-tree", "-r", "--raw", "-z", old_tree, new_tree)
    blobs = {path: header.split()[2:4] for header, path in zip(fields[::2], fields[1::2], strict=True)}
    moved = {old for old, _ in blobs.values()} & {new for _, new in blobs.values()}
    request = "".join(f"{blob}\n" for pair in blobs.values() for blob in pair if blob not in moved)
    replies = tree.git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=request.encode())
    pairs = (line.split() for line in replies.decode().splitlines())
    size_of = {blob: int(size) for blob, size in pairs if size != "missing"}
    return {path: max(size_of.get(blob, 0) for blob in pair) for path, pair in blobs.items()}


def _totals_within(folder: str, sizes: Mapping[str, int]) -> Counter[str]:
    """The bytes in each of the folder's own files and folders. A folder's name ends in a slash."""
    totals: Counter[str] = Counter()
    for path, size in sizes.items():
        if path.startswith(folder):
            name, slash, _ = path.removeprefix(folder).partition("/")
            totals[folder + name + slash] += size
    return totals
