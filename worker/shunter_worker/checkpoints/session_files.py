"""Taking a session out of a CLI's home, and putting it into another."""

import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from shunter_worker.backends.base import AgentRequest, ResumedSession, SessionPlace, Sessions
from shunter_worker.checkpoints.agent_files import Allowance, read_beneath
from shunter_worker.checkpoints.checkpoint import SessionOrigin, Unusable
from shunter_worker.process import remove_tree

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SHORT_ID_CHARS = 8  # a file's name may hold only this much of the id
_NOT_FOUND = "the CLI's session file was not found"


class SessionSource:
    """The session files of one run. Make it before the agent starts."""

    def __init__(self, sessions: Sessions, request: AgentRequest) -> None:
        self._sessions = sessions
        self._request = request
        self._root = sessions.root(request)
        self._resolved_root = self._root.resolve()  # the user's own links are followed, and the agent's are not
        self._place: SessionPlace | None = None

    def read(self, session_id: str, allowance: Allowance) -> tuple[SessionOrigin, dict[str, bytes]]:
        """The session as it stands, up to the transcript's last whole line. Raises `Unusable`."""
        if not _UUID.fullmatch(session_id):
            raise Unusable("the CLI has not named its session")
        # The last place still serves when a run has gone on for so long that the adapter no longer looks there.
        place = self._sessions.find(self._request, session_id) or self._place
        if place is None:
            raise Unusable(_NOT_FOUND)
        self._place = place
        transcript = self._read(place.transcript, allowance)
        if not transcript:
            raise Unusable(_NOT_FOUND)

        files = {place.transcript: transcript[: transcript.rfind(b"\n") + 1]}
        for path in _side_files(place, allowance):
            data = self._read(path, allowance)
            if data is not None:
                files[path] = data
        origin = SessionOrigin(id=session_id, cwd=str(self._request.seen_cwd), folder=str(place.folder))
        return origin, {str(path.relative_to(place.folder)): data for path, data in files.items()}

    def transcript_bytes(self, session_id: str) -> int:
        """The transcript's size, which is cheap to ask for. 0 while there is none."""
        with suppress(OSError):
            if self._place is None and _UUID.fullmatch(session_id):
                self._place = self._sessions.find(self._request, session_id)
            if self._place:
                return self._place.transcript.lstat().st_size
        return 0

    def _read(self, path: Path, allowance: Allowance) -> bytes | None:
        if ".." in path.parts[len(self._root.parts) :] or not path.is_relative_to(self._root):
            return None  # the adapter may have gone by a file of the agent's
        return read_beneath(self._resolved_root, path.relative_to(self._root), allowance)


def _side_files(place: SessionPlace, allowance: Allowance) -> Iterator[Path]:
    for side_folder in place.side_folders:
        for folder, _, names in os.walk(side_folder):
            allowance.spend(0)
            yield from (Path(folder, name) for name in sorted(names))


def restore_session(
    sessions: Sessions, request: AgentRequest, origin: SessionOrigin, files: Mapping[str, bytes], *, fork: bool
) -> ResumedSession:
    """Puts the files where that run will look for them. A `fork` gets a new id, and leaves the original alone.

    The history's paths are changed to this run's, since a model goes on using the paths that it has seen.
    """
    session_id = origin.id
    if fork:
        session_id = str(uuid.uuid4())
    else:
        _remove_earlier_copy(sessions, request, session_id)
    folder = sessions.make_folder(request, Path(origin.folder).name)
    changes = {origin.folder: str(folder), origin.cwd: str(request.seen_cwd), origin.id: session_id}

    transcript_name = next(iter(files))
    completed = {**files, transcript_name: files[transcript_name] + origin.unwritten.encode()}
    sizes = []
    for name, data in completed.items():
        renamed = name.replace(origin.id, session_id).replace(origin.id[:_SHORT_ID_CHARS], session_id[:_SHORT_ID_CHARS])
        path = folder / renamed
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        sizes.append(path.write_bytes(_rewritten(data, changes, sessions.signed_mark)))
    return ResumedSession(session_id, transcript_bytes=sizes[0], is_fork=fork)


def _remove_earlier_copy(sessions: Sessions, request: AgentRequest, session_id: str) -> None:
    """An earlier attempt in this home may have left a history that goes further than the checkpoint's files."""
    place = sessions.find(request, session_id)
    if place is None:
        return
    place.transcript.unlink(missing_ok=True)
    for folder in place.side_folders:
        remove_tree(folder)


def _rewritten(data: bytes, changes: Mapping[str, str], signed_mark: bytes | None) -> bytes:
    replacements = {os.fsencode(old): os.fsencode(new) for old, new in changes.items() if old != new}
    if not replacements:
        return data
    # The end of a name must be seen, or the folder work-1 would match in work-10.
    pattern = re.compile(b"(?:%s)(?![A-Za-z0-9])" % b"|".join(map(re.escape, replacements)))
    lines = []
    for line in data.split(b"\n"):
        if signed_mark and signed_mark in line:
            lines.append(line)
        else:
            lines.append(pattern.sub(lambda match: replacements[match[0]], line))
    return b"\n".join(lines)
