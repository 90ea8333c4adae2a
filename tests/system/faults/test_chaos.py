from benchmarks.chaos.run import run
from tests.support.tools import program
from tests.worker.process.pids import linux_only


@linux_only
def test_a_small_chaos_run_is_clean(tmp_path):
    program("flock")

    report = run(tmp_path, jobs=100, seed=1, workers=3, slots=6, pause_seconds=0.3)

    assert report.audit.clean, report.audit.violations
    assert len(report.faults) == 10
    assert report.audit.outcomes["succeeded"] > 70
    for exercised in ("jobs of real size read back", "attempts that resumed", "runs under a lock", "ticks"):
        assert report.audit.seen[exercised], exercised
