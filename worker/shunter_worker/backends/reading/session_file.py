"""A CLI's own JSON Lines record of a session, which holds what its output leaves out."""

from collections.abc import Iterator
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

    def new_records(self) -> Iterator[Value]:
        """The records written since the last call. A file that cannot be read has none."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                while data := file.read(_READ_BYTES):
                    self._offset += len(data)
                    for line in self._lines.add(data):
                        if line:
                            yield Value.parse(line)
        except OSError:
            return
