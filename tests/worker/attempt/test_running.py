import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from shunter_worker.attempt.running import RunningAttempt, RunningAttempts

NOW = datetime(2030, 1, 31, tzinfo=UTC)
LEASE = SimpleNamespace(
    job=SimpleNamespace(deadline_at=NOW + timedelta(days=1)), attempt=SimpleNamespace(started_at=NOW)
)


@pytest.mark.parametrize(("standing", "stop"), [("held", None), ("lost", "worker_lost"), ("cancel", "cancelled")])
def test_after_a_freeze_an_attempt_waits_to_learn_whether_the_job_is_still_its_own(standing, stop):
    attempts = RunningAttempts(SimpleNamespace(renew=lambda leases, claims: [standing]), outage_seconds=300)
    attempt = RunningAttempt(LEASE, output=None, asked_at=time.monotonic() - 600)
    with attempts.renewing(attempt), ThreadPoolExecutor() as pool:
        confirmed = pool.submit(attempt.await_confirmation, 300)
        with pytest.raises(TimeoutError):
            confirmed.result(0.2)
        attempts.renew()
        confirmed.result(30)
    assert (attempt.stop_reason() and attempt.stop_reason().category) == stop
