"""Checkpoints to bytes and back. Each part is compressed, and checked against the manifest when it is read.

The session's part only grows: a write adds one zstd frame. In it, each piece of a file is a line of JSON,
`[NAME, SIZE]`, and then that many bytes.
"""

import hashlib
import io
import json
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from shunter.errors import ArchiveDamaged
from shunter.store.worker_side.checkpoints import CheckpointWrite, StoredCheckpoints
from shunter.store.worker_side.leases import Lease
from shunter_worker.checkpoints.checkpoint import Checkpoint, Manifest, Unusable

_DAMAGED = "the checkpoint is damaged"


@dataclass(frozen=True)
class _Stored:
    """What the store has from a writer. The default is nothing."""

    session_files: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The size and the digest of each."""
    session_bytes: int = 0
    session_digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    files_digest: str = ""


class CheckpointWriter:
    """Saves one attempt's checkpoints. Each write holds only what is new since the last."""

    def __init__(self, store: StoredCheckpoints, lease: Lease) -> None:
        self._store = store
        self._lease = lease
        self._stored = _Stored()

    def write(self, checkpoint: Checkpoint, *, whole: bool = False) -> None:
        """`whole` replaces all that is stored, which packs the session more tightly."""
        before = self._stored
        if whole or not _only_grew(before, checkpoint.session):
            before = _Stored()
        self._stored = _Stored()  # if the reply is lost, nobody knows what the store has

        frame = _compress(_new_pieces(before, checkpoint.session))
        session_digest = before.session_digest.copy()
        session_digest.update(frame)
        files = _compress(checkpoint.files)
        digests = {"session_digest": session_digest.hexdigest(), "files_digest": _digest(files)}
        manifest = checkpoint.manifest.model_copy(update=digests)
        write = CheckpointWrite(
            manifest=_compress(json.dumps(manifest.model_dump()).encode()),
            session_offset=before.session_bytes,
            session=frame,
            files=b"" if manifest.files_digest == before.files_digest else files,
        )

        saved = self._store.save(self._lease, manifest.backend_type, write)
        if saved == "refused":
            raise Unusable("the lease has passed to another worker")
        if saved == "diverged":  # Redis has lost its latest writes
            self.write(checkpoint, whole=True)
            return
        session_files = {name: (len(data), _digest(data)) for name, data in checkpoint.session.items()}
        self._stored = _Stored(session_files, before.session_bytes + len(frame), session_digest, manifest.files_digest)


def read_manifest(store: StoredCheckpoints, job_id: str, backend_type: str) -> Manifest | None:
    """None if no backend of that type has saved a checkpoint of the job. Raises `Unusable`."""
    try:
        stored = store.manifest(job_id, backend_type)
        if stored is None:
            return None
        return Manifest.model_validate(json.loads(_decompress(stored)))
    except (ArchiveDamaged, ValidationError, ValueError):
        raise Unusable(_DAMAGED) from None


def read_checkpoint(store: StoredCheckpoints, job_id: str, manifest: Manifest, *, with_session: bool) -> Checkpoint:
    """The rest of what the manifest describes. Raises `Unusable`."""

    def content(which: Literal["session", "files"], digest: str) -> bytes:
        try:
            stored = store.content(job_id, manifest.backend_type, which)
        except ArchiveDamaged:
            raise Unusable(_DAMAGED) from None
        if stored is None or _digest(stored) != digest:
            raise Unusable(_DAMAGED)
        return _decompress(stored)

    session = {}
    if with_session:
        session = _joined_pieces(content("session", manifest.session_digest))
    return Checkpoint(manifest, session, content("files", manifest.files_digest))


def _only_grew(before: _Stored, session: dict[str, bytes]) -> bool:
    """A CLI may also rewrite a file, such as when it compacts its history."""
    return all(
        name in session and _digest(session[name][:size]) == digest
        for name, (size, digest) in before.session_files.items()
    )


def _new_pieces(before: _Stored, session: dict[str, bytes]) -> bytes:
    pieces = []
    for name, data in session.items():
        stored_size, _ = before.session_files.get(name, (0, ""))
        piece = data[stored_size:]
        if piece or name not in before.session_files:
            pieces += [json.dumps([name, len(piece)]).encode(), b"\n", piece]
    return b"".join(pieces)


def _joined_pieces(content: bytes) -> dict[str, bytes]:
    pieces: dict[str, list[bytes]] = {}
    stream = io.BytesIO(content)
    while header := stream.readline():
        name, size = json.loads(header)
        pieces.setdefault(name, []).append(stream.read(size))
    return {name: b"".join(of_file) for name, of_file in pieces.items()}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _compress(data: bytes) -> bytes:
    import zstandard

    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def _decompress(data: bytes) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).readall()
    except zstandard.ZstdError:
        raise Unusable(_DAMAGED) from None
