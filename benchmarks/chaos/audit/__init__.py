"""Holds what the store says against the ledger that the agents wrote. Pure."""

from benchmarks.chaos.audit import outcomes, turns, work
from benchmarks.chaos.audit.evidence import Audit, Evidence

_CHECKS = (
    outcomes.check_outcomes,
    outcomes.check_sick_hosts,
    work.check_large_jobs,
    work.check_resumed_jobs,
    turns.check_limits,
    turns.check_spending,
    turns.check_ticks,
)


def audit(evidence: Evidence) -> Audit:
    found = Audit()
    for check in _CHECKS:
        check(evidence, found)
    return found
