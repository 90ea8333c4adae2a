from benchmarks.chaos.audit import audit, read_ledger
from benchmarks.chaos.run import run
from benchmarks.chaos.workload import Plan
from tests.support.agents import agent
from tests.support.tools import program
from tests.worker.process.pids import linux_only


@linux_only
def test_a_small_chaos_run_is_clean(tmp_path):
    program("flock")

    report = run(tmp_path, jobs=120, seed=1, workers=3, slots=6, pause_seconds=0.3)

    assert report.audit.clean, report.audit.violations
    assert len(report.faults) == 7
    assert report.audit.outcomes["succeeded"] > 80


def test_the_audit_notices_each_kind_of_violation(fleet):
    fleet.start(backends={"a": agent("echo 'j 1 70'")})
    job, plans, honest = fleet.run(), [Plan("j", ("ok",), None, 0)], "start j 1 70\nanswer j 1 70\n"

    def violations(ledger, stored=job, first_seen=job):
        found = audit(plans, {"j": stored} if stored else {}, {"j": first_seen}, read_ledger(ledger))
        return [kind for kind, names in found.violations.items() if names]

    assert violations(honest) == []
    assert violations(honest, stored=None) == ["lost"]
    assert violations(honest + "start j 1 71\n") == ["second outcome"]
    assert violations(honest, first_seen=job.model_copy(update={"result": None})) == ["second outcome"]
    assert violations("start j 1 71\nanswer j 1 71\n") == ["wrong outcome"]
    assert violations(honest + "orphan j 1 70\n") == ["orphan"]
