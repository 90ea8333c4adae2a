"""Keeping the files that a job's `artifacts` match.

They are also saved with each checkpoint, since a patch lacks those that git ignores.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from shunter.errors import StoreUnavailable
from shunter.store.connection import retry_while_unavailable
from shunter.store.parts import Part, artifact_part
from shunter.submission.files import MOST_FILES
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.given_files import new_in_follow_up, read_part, write_inside
from shunter_worker.checkpoints.agent_files import Allowance, read_beneath
from shunter_worker.checkpoints.checkpoint import Unusable
from shunter_worker.redaction import found_in_base64
from shunter_worker.workspace.changes.wording import naming
from shunter_worker.workspace.globs import matching
from shunter_worker.workspace.setups.files import is_file_in

_INDEX = Part("artifacts")  # JSON: the `attempt` that last saved, and the digest of each of its `files`
_MOST_LOOKED_AT = 10_000


def restore_artifacts(context: AttemptContext) -> None:
    """Puts back those of the earlier work's artifacts that its patch did not bring."""
    continuation = context.continuation
    if continuation.own and context.job.artifacts:
        attempt, digests = _read_index(context)
        if attempt == continuation.own.manifest.attempt:
            _restore(context, context.job.id, digests.keys() - continuation.files)
    elif continuation.lineage and continuation.lineage[0].result:
        followed = continuation.lineage[0]
        result = continuation.lineage[0].result
        # Any other file that is there already is newer: a person's commit, or one of the follow-up's own files.
        given_again = context.files.keys() - new_in_follow_up(context, followed.id)
        paths = [path for path in result.artifacts if path not in result.changed_files]
        wanted = [path for path in paths if path in given_again or not os.path.lexists(context.folder.cwd / path)]
        _restore(context, followed.id, wanted)


def _restore(context: AttemptContext, job_id: str, paths: Iterable[str]) -> None:
    """A file that is right already is left alone, or it would count as edited."""
    root = context.folder.cwd
    for path in paths:
        content = read_part(context, job_id, artifact_part(path))
        if content is None or (is_file_in(root, path) and (root / path).read_bytes() == content):
            continue
        write_inside(root, path, content)


def keep_artifacts(context: AttemptContext) -> None:
    """Stores them as the agent left them, before verify can change any, and names whatever was not kept."""
    if not context.job.artifacts:
        return
    try:
        context.artifacts, warnings = retry_while_unavailable(
            lambda: save_artifacts(context), context.settings.outage_seconds
        )
    except StoreUnavailable as error:
        if error.code != "store_full":
            raise
        warnings = [f"No artifacts were kept: {error.message}"]  # another paid attempt would fare no better
    context.warnings += warnings


def save_artifacts(context: AttemptContext) -> tuple[tuple[str, ...], list[str]]:
    """Brings the store up to date with the folder. Returns the paths that it now holds, and the warnings."""
    files, warnings = _gather(context)
    parts = context.services.store.parts
    lease = context.running.lease
    digests = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    _, stored = _read_index(context)

    def write_index(known: dict[str, str]) -> bool:
        index = json.dumps({"attempt": lease.attempt.number, "files": known})
        return parts.write(lease.job.id, _INDEX, index.encode(), lease=lease.token)

    changed = [path for path in files if stored.get(path) != digests[path]]
    if changed:  # so that a save which is cut short leaves no digest that belongs to other bytes
        write_index(stored | dict.fromkeys(changed, ""))
    for path in changed:
        parts.write(lease.job.id, artifact_part(path), files[path], lease=lease.token)
    if write_index(digests):
        for path in stored.keys() - digests.keys():
            parts.drop(lease.job.id, artifact_part(path))
    return tuple(sorted(files)), warnings


def _read_index(context: AttemptContext) -> tuple[int, dict[str, str]]:
    stored = read_part(context, context.job.id, _INDEX)
    if stored is None:
        return 0, {}
    index = json.loads(stored)
    return index["attempt"], index["files"]


def _gather(context: AttemptContext) -> tuple[dict[str, bytes], list[str]]:
    # Only its parent is resolved, since the agent may have put a link in the folder's own place.
    root = context.folder.cwd.parent.resolve() / context.folder.cwd.name
    limit_bytes = context.settings.limits.artifact_bytes
    warnings = []
    paths: list[str] = []
    for pattern in context.job.artifacts:
        found = sorted(islice(matching(root, pattern), _MOST_LOOKED_AT))
        if not found:
            warnings.append(f"No file matches the artifact pattern {pattern}")
        paths += found

    files: dict[str, bytes] = {}
    left_out: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        try:
            if len(files) == MOST_FILES:
                raise Unusable(f"a job keeps at most {MOST_FILES} files")
            files[path] = _read(context, root, path, limit_bytes - sum(map(len, files.values())))
        except Unusable as reason:
            left_out.setdefault(str(reason), []).append(path)
    for cause, named in left_out.items():
        warnings += naming(f"Not kept as artifacts, as {cause}", named)
    return files, warnings


def _read(context: AttemptContext, root: Path, path: str, room_bytes: int) -> bytes:
    """Raises `Unusable`, with the reason why the file is not to be kept."""
    if not path.isprintable():
        raise Unusable("their names are not printable text")
    try:
        content = read_beneath(root, Path(path), Allowance.for_one_file(room_bytes))
    except PermissionError:
        raise Unusable("they cannot be read") from None
    except Unusable:
        limit_bytes = context.settings.limits.artifact_bytes
        raise Unusable(f"they would pass limits.artifact_bytes ({limit_bytes:,} bytes)") from None
    if content is None:
        raise Unusable("they are links or special files")
    redactor = context.services.redactor
    if redactor.found_in([content, path.encode()]) or found_in_base64(content, redactor.names_by_spelling):
        raise Unusable("they hold one of the worker's secrets")
    return content
