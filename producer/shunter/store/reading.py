"""Reading jobs whole, wherever their bulk is, and without reading it twice while they run."""

import json
import threading
from collections import OrderedDict

from shunter.store.archive.objects import Archive
from shunter.store.archive.stand_ins import SMALL_BYTES
from shunter.store.records import Fields, archived_fields

_MOST_REMEMBERED_CHARS = 32 * 1024 * 1024


def restored(fields: Fields, archive: Archive, known: Fields) -> Fields:
    """A job's hash, with its archived fields in place of their stand-ins. Those in `known` are not read again."""
    whole = {**fields, **known}
    names_by_reference: dict[str, list[str]] = {}
    for name, reference in archived_fields(whole).items():
        if name not in known:
            names_by_reference.setdefault(reference, []).append(name)
    for reference, names in names_by_reference.items():
        originals = json.loads(archive.get(fields["id"], reference, " and ".join(sorted(names))))
        for name in names:
            whole[name] = originals[name]
    return whole


class RememberedBulk:
    """The large fields of the unfinished jobs that were read last. Such fields are written once and never change.

    Whoever waits for a job reads it at every change, and is sent only what is not remembered here.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_job: OrderedDict[str, Fields] = OrderedDict()
        self._chars = 0

    def of(self, job_id: str) -> Fields:
        """What is remembered of the job."""
        with self._lock:
            return self._by_job.get(job_id, {})

    def update(self, fields: Fields) -> None:
        """Takes note of a whole hash that has just been read."""
        bulk = {}
        if "ended" not in fields:
            bulk = {name: value for name, value in fields.items() if _is_fixed(name) and len(value) > SMALL_BYTES}
        with self._lock:
            self._chars -= _chars_in(self._by_job.pop(fields["id"], {}))
            if bulk:
                self._by_job[fields["id"]] = bulk
                self._chars += _chars_in(bulk)
            while self._chars > _MOST_REMEMBERED_CHARS:
                _, oldest = self._by_job.popitem(last=False)
                self._chars -= _chars_in(oldest)


def _is_fixed(name: str) -> bool:
    return name in ("prompt", "spec", "result") or name.startswith("outcome:")


def _chars_in(fields: Fields) -> int:
    return sum(map(len, fields.values()))
