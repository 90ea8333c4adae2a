"""Each rule of the chaos run's audit can fail. A case doctors the evidence of an honest job in one way."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchmarks.chaos import workload
from benchmarks.chaos.audit import audit
from benchmarks.chaos.audit.evidence import Evidence, digest, read_ledger
from benchmarks.chaos.workload import Plan
from shunter import Attempt, Category, Failure, Job

EDITS = [f"edit-{number}" for number in range(1, workload.EDITS + 1)]
LOST = Failure.of(Category.WORKER_LOST, "It stopped renewing its lease")


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def attempt(number, start, end, backend="first", **fields):
    return Attempt(number=number, backend=backend, worker="w", started_at=at(start), ended_at=at(end), **fields)


def succeeded(text, *attempts, prompt="p", patch=None, **fields):
    return Job(
        id="1",
        prompt=prompt,
        state="succeeded",
        created_at=at(0),
        deadline_at=at(99),
        chain=("first",),
        attempts=attempts,
        result={"text": text, "backend": "first", "patch": patch},
        history=[{"at": at(9), "event": "succeeded"}],
        **fields,
    )


def evidence_of(plan, job, ledger, **more):
    return Evidence([plan], read_ledger(ledger), {plan.name: job}, {plan.name: job}, **more)


def plain(name="j", start=1, end=2, backend="first", **options):
    job = succeeded(f"{name} 1 70", attempt(1, start, end, backend))
    return evidence_of(Plan(name, ("ok",), **options), job, f"start {name} 1 70 {start}\nanswer {name} 1 70 {end}")


def cut_off(name, lease_end, backend="first", **options):
    """Its first agent works from 1 to 5, whenever its lease ends."""
    job = succeeded(f"{name} 2 71", attempt(1, 1, lease_end, backend, error=LOST), attempt(2, 8, 9))
    ledger = f"start {name} 1 70 1\nwork {name} 1 70 5\nstart {name} 2 71 8\nanswer {name} 2 71 9"
    return evidence_of(Plan(name, ("ok",), **options), job, ledger)


def large(prompt=str, change=str, log=str):
    """Each argument doctors that part."""
    plan = Plan("j", ("large",), "large", has_repo=True)
    added = "".join(f"+{line}" for line in workload.change_of("j").splitlines(keepends=True))
    job = succeeded("j 1 70", attempt(1, 1, 2), prompt=prompt(plan.prompt), patch=f"@@ -0,0 +1 @@\n{change(added)}")
    ledger = "start j 1 70 1\nanswer j 1 70 2"
    return evidence_of(plan, job, ledger, log_digests={"j": digest(log(workload.log_of("j")))})


def resumed(files=EDITS, first_step_at=2, writer=2):
    answer = json.dumps({"session": "s", "history": ["plan j ok", "step 1 1"], "files": files})
    job = succeeded(answer, attempt(1, 1, 4, error=LOST), attempt(2, 5, 9, session_id="s", resumed_from=1))
    ledger = f"start j 1 70 1\nstep-1 j 1 70 {first_step_at}\nstart j 2 71 5\nstep-2 j 2 71 6"
    return evidence_of(Plan("j", ("ok",), "resumable"), job, ledger, checkpoint_writers={"j": writer})


def ticking(*seconds):
    return replace(plain(), ticks=[succeeded("tick", scheduled_for=at(second)) for second in seconds])


def spending(*tokens):
    attempts = [attempt(1, start, start + 1, usage={"input_tokens": spent}) for start, spent in enumerate(tokens)]
    return replace(plain(), thrifty=[succeeded("done", each) for each in attempts])


def with_line(evidence, line):
    return replace(evidence, ledger=[*evidence.ledger, *read_ledger(line)])


def together(*parts):
    jobs = {name: job for part in parts for name, job in part.jobs.items()}
    plans = [plan for part in parts for plan in part.plans]
    return Evidence(plans, [entry for part in parts for entry in part.ledger], jobs, jobs)


def crowd(count, **options):
    return together(*(plain(f"j{number}", start=3, end=4, **options) for number in range(count)))


def cut_short(text):
    return text[:-1]


SLOTS = workload.MAX_CONCURRENCY["second"]
RUNNING = workload.MAX_RUNNING["small"]
TOKENS = workload.daily_tokens(1)
HONEST = {
    "plain": plain(),
    "large": large(),
    "resumed": resumed(),
    "ticks": ticking(1, 2, 3),
    "a full backend": crowd(SLOTS, backend="second"),
    "a tenant at its limit": crowd(RUNNING, tenant="small"),
    "a last start within the budget": spending(TOKENS - 1, TOKENS),
    "a lock that is handed on": together(plain("j", 1, 2, lock="a"), plain("k", 3, 4, lock="a")),
    "two locks": together(plain("j", lock="a"), plain("k", lock="b")),
}
DOCTORED = [
    ("lost", replace(plain(), jobs={})),
    ("second outcome", with_line(plain(), "start j 1 71 2")),
    ("second outcome", replace(plain(), first_seen=plain(end=3).jobs)),
    ("wrong outcome", replace(plain(), ledger=read_ledger("start j 1 71 1\nanswer j 1 71 2"))),
    ("orphan", with_line(plain(), "orphan j 1 70 2")),
    ("read back changed", large(prompt=cut_short)),
    ("read back changed", large(change=cut_short)),
    ("read back changed", large(log=cut_short)),
    ("lost edit", resumed(files=EDITS[1:])),
    ("lost edit", with_line(resumed(), "missing j 2 71 6")),
    ("checkpoint from a stale lease", resumed(first_step_at=6)),
    ("checkpoint from a stale lease", resumed(writer=1)),
    ("started past a limit", crowd(SLOTS + 1, backend="second")),
    ("started past a limit", together(crowd(SLOTS, backend="second"), cut_off("c", 6, "second"))),
    ("started past a limit", crowd(RUNNING + 1, tenant="small")),
    ("started past a limit", spending(TOKENS, 1)),
    ("lock held twice", crowd(2, lock="a")),
    ("lock held twice", together(crowd(1, lock="a"), cut_off("c", 6, lock="a"))),
    ("tick fired twice", ticking(1, 2, 2, 3)),
    ("tick skipped", ticking(1, 3)),
]


def broken_rules(evidence):
    return [rule for rule, culprits in audit(evidence).violations.items() if culprits]


@pytest.mark.parametrize("evidence", HONEST.values(), ids=HONEST)
def test_honest_evidence_is_clean(evidence):
    assert broken_rules(evidence) == []


@pytest.mark.parametrize(("rule", "evidence"), DOCTORED, ids=[rule for rule, _ in DOCTORED])
def test_doctored_evidence_breaks_its_rule_and_no_other(rule, evidence):
    assert broken_rules(evidence) == [rule]


def test_every_rule_has_a_doctored_case():
    assert set(audit(plain()).violations) == {rule for rule, _ in DOCTORED}


def test_an_agent_that_outlives_its_lease_is_counted_apart():
    found = audit(together(crowd(1, lock="a"), cut_off("c", 2, lock="a")))
    assert found.clean
    assert found.seen["lock held twice, beside an agent that had lost its lease"] == 1
