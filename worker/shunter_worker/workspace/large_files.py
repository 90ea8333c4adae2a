"""Git LFS. A patch holds the whole data of a large file, and a commit must hold only a pointer to it."""

import hashlib
from pathlib import Path

from shunter_worker.workspace import lfs
from shunter_worker.workspace.git import Git, split_nul

_PLAIN_FILE_MODES = (b"100644", b"100755")


class LargeFiles:
    """Does the work of LFS's clean filter, and remembers what must be uploaded before the push."""

    def __init__(self, git: Git, git_dir: Path) -> None:
        self._git = git
        self._git_dir = git_dir
        self._object_ids: list[str] = []

    def replace_with_pointers(self, base_commit: str) -> None:
        """For each file in the index that differs from the base, and that the index's attributes give to LFS."""
        listing = split_nul(self._git("diff-index", "--cached", "-z", "--diff-filter=d", base_commit, "--"))
        changed = dict(zip(listing[1::2], listing[::2], strict=True))
        names = b"".join(name + b"\0" for name in changed)
        filters = split_nul(self._git("check-attr", "--cached", "-z", "--stdin", "filter", stdin=names))
        for name, filter_name in zip(filters[::3], filters[2::3], strict=True):
            _, mode, _, blob, _ = changed[name].split()
            if filter_name == b"lfs" and mode in _PLAIN_FILE_MODES:
                self._replace(name, mode, blob.decode())

    def as_committed(self, base_commit: str, patch: str) -> str:
        """The patch as a commit of it would read, with pointers in place of data."""
        self._git("read-tree", base_commit)
        self._git("apply", "--cached", "--whitespace=nowarn", stdin=patch.encode())
        self.replace_with_pointers(base_commit)
        if not self._object_ids:
            return patch
        changes = self._git("diff-index", "--cached", "--patch", "--binary", "--full-index", base_commit, "--")
        return changes.decode(errors="surrogateescape")

    def upload(self, url: str, server: str | None) -> None:
        """Sends the data to the repository's LFS server, or to `server` if it names another."""
        if not self._object_ids:
            return
        git = self._git.for_lfs(self._git_dir, url, server, "upload the LFS data")
        git("lfs", "push", "--object-id", "origin", *dict.fromkeys(self._object_ids))

    def _replace(self, name: bytes, mode: bytes, blob: str) -> None:
        data = self._git("cat-file", "blob", blob)
        if not data or lfs.is_pointer(data):
            return
        object_id = hashlib.sha256(data).hexdigest()
        path = lfs.object_path(self._git_dir / lfs.FOLDER / "objects", object_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self._object_ids.append(object_id)

        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{object_id}\nsize {len(data)}\n"
        pointer_blob = self._git("hash-object", "-w", "--stdin", stdin=pointer.encode()).strip()
        self._git("update-index", "-z", "--index-info", stdin=b"%s %s\t%s\0" % (mode, pointer_blob, name))
