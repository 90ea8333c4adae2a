"""A CLI's own JSON Lines record of a session, which holds what its output leaves out."""

import os
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from shunter_worker.backends.reading.buffers import ObjectLines
from shunter_worker.backends.reading.value import Value

_LINE_BYTES = 8 * 1024 * 1024
_READ_BYTES = 1024 * 1024


class SessionFile:
    """Follows the file as it grows. Only lines that hold `marker` are parsed."""

    def __init__(self, path: Path, marker: bytes) -> None:
        self._path = path
        self._offset = 0
        self._lines = ObjectLines(marker, _LINE_BYTES)

    def new_records(self, *, up_to: int = sys.maxsize) -> Iterator[Value]:
        """The records written since the last call, as far as that offset. A file that cannot be read has none."""
        try:
            with open(self._path, "rb", opener=_open_warily) as file:
                file.seek(self._offset)
                while data := file.read(min(_READ_BYTES, up_to - self._offset)):
                    self._offset += len(data)
                    for line in self._lines.add(data):
                        if line:
                            yield Value.parse(line)
        except OSError:
            return


def predates(record: Value, moment: datetime) -> bool:
    """Whether the record was written before the moment, as those of a resumed session's earlier runs were."""
    try:
        return datetime.fromisoformat(record["timestamp"].text) < moment
    except (ValueError, TypeError):
        return False


def _open_warily(path: str, flags: int) -> int:
    """The agent can put a link or a pipe in the file's place."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
