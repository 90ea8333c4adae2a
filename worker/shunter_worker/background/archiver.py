"""Every worker moves the bulk of ended jobs to the archive, and clears up after jobs that have been removed."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from shunter.errors import ShunterError
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.worker_side.moves import Move, Moves

_MOVES_AT_ONCE = 4  # an object store answers slowly; and each move holds only one object in memory
_LAST_MOVES_SECONDS = 3


class Archiver:
    """Nothing waits for it: while the archive is down, bulk stays in Redis."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        after_seconds = settings.archive.after_seconds
        # No longer than this, so that a dead worker's move is still made within 10 s of falling due.
        lease_seconds = min(settings.lease_seconds, 5)
        self._moves = Moves(store.database, store.archive, after_seconds=after_seconds, lease_seconds=lease_seconds)
        self._prepared = False
        self._moving = threading.Lock()

    def move(self) -> bool:
        """Moves a batch of what is due, and says whether there may be more."""
        with self._moving:
            if not self._prepared:
                with suppress(ShunterError):  # the first move then fails too, and records why
                    self._store.archive.prepare()
                    self._prepared = True
            moves, more = self._moves.claim(0 if self._an_old_worker_lives() else _MOVES_AT_ONCE)
            self._carry_out_together(moves)
            return more

    def clear_host(self) -> None:
        """Deletes what removed jobs left in the CLIs' homes on this host. One failure does not hold up the rest."""
        host_files = self._store.host_files
        failures = []
        for job_id in host_files.removed_jobs():
            try:
                host_files.remove(job_id)
            except OSError as error:
                failures.append(f"Cannot delete the files of job {job_id}: {error}")
        if failures:
            raise ShunterError(failures[0])

    def finish(self) -> None:
        """A command's own worker is the only one there is, so before it goes it does what is due, if that is quick."""
        give_up_at = time.monotonic() + _LAST_MOVES_SECONDS
        with suppress(ShunterError, OSError):
            self.clear_host()
        with suppress(ShunterError):
            self._store.removal.erase_due()
            while self._store.archive.url and time.monotonic() < give_up_at and self.move():
                pass

    def _carry_out_together(self, moves: Sequence[Move]) -> None:
        """Not in an executor, whose threads would keep a stopping worker waiting for a stalled archive."""
        errors: list[Exception] = []

        def carry_out(move: Move) -> None:
            try:
                self._moves.carry_out(move)
            except Exception as error:
                errors.append(error)

        threads = [threading.Thread(target=carry_out, args=[move], name="move", daemon=True) for move in moves]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def _an_old_worker_lives(self) -> bool:
        """One from before the archive would take a stand-in for a prompt, and purge a job but not its objects."""
        workers, _ = self._store.fleet.workers()
        return any(worker.features is None for worker in workers)
