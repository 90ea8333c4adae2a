"""Following a build as it goes, and keeping its tracker up to date."""

import time
from collections.abc import Callable

from shunter.building import report
from shunter.building.plan import Plan
from shunter.building.request import BuildRequest
from shunter.building.statuses import write_statuses
from shunter.errors import InvalidInput, StoreUnavailable
from shunter.model.build import Build
from shunter.store import Store

_POLL_SECONDS = 0.3


class BuildWait:
    """The state of one wait. The caller does the sleeping, so it serves threads and coroutines alike."""

    def __init__(
        self, store: Store, request: BuildRequest, plan: Plan, seconds_left: Callable[[], float | None], outage: float
    ) -> None:
        """The wait survives `outage` seconds without Redis."""
        self._store = store
        self._request = request
        self._plan = plan
        self._seconds_left = seconds_left
        self._outage_seconds = outage
        self._last_read = time.monotonic()
        self._written: Build | None = None
        self.build = self._read()
        """How it stood at the latest look."""

    def look(self) -> None:
        """Reads the build again."""
        try:
            self.build = self._read()
        except StoreUnavailable:
            if time.monotonic() - self._last_read > self._outage_seconds:
                raise
            return
        self._last_read = time.monotonic()

    def pause_seconds(self) -> float:
        """How long to sleep. Raises `TimeoutError` when the wait is over."""
        left = self._seconds_left()
        if left == 0:
            raise TimeoutError(f"Build {self.build.id} has not ended")
        return min(left or _POLL_SECONDS, _POLL_SECONDS)

    def _read(self) -> Build:
        """A tracker that cannot be written, as while someone edits it, is tried again at the next look."""
        plan = self._plan
        if plan.last_job_id is None:
            return report.nothing_to_build(plan)
        build = report.read_report(self._store, plan.batch.id, plan.features, plan.last_job_id)
        path = self._request.path
        if path is None or build == self._written:
            return build
        try:
            write_statuses(path, self._request.tracker, build)
        except (InvalidInput, OSError) as error:
            return build.model_copy(update={"warnings": (f"The statuses were not written to {path}: {error}",)})
        self._written = build
        return build
