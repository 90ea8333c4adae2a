from datetime import UTC, datetime

from shunter import Attempt, Category, Failure, Job, Result
from shunter_worker.attempt.prompt import compose

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CRASH = Failure.of(Category.CRASHED, "It\nbroke")


def job(id="me", text=None, patch=None, **fields):
    result = text and Result(text=text, backend="b", patch=patch, changed_files=("a.py",) if patch else ())
    state = "succeeded" if text else "failed" if "error" in fields else "running"
    facts = {"prompt": "", "created_at": NOW, "deadline_at": NOW, "chain": ["b"], "agent": id}
    return Job(id=id, state=state, result=result, **facts | fields)


def prompt(me, *sources, instructions="", earlier=()):
    return compose(me, "Do $pm", instructions, {source.id: source for source in sources}, earlier)


def test_a_job_with_no_context_gets_its_task_alone():
    assert prompt(job()) == "Do $pm"


def test_instructions_come_first_then_one_block_for_each_source_then_the_task():
    me = job(after=("ba", "pm"), references={"writer": "writer", "pm": "pm"})
    assert prompt(me, job("pm", "plan\n"), job("ba", "needs"), job("writer", "docs"), instructions="Be brief.") == (
        "Be brief.\n\n=== Output from @ba ===\nneeds\n\n=== Output from @pm ===\nplan\n\n"
        "=== Output from @writer ===\ndocs\n\n=== Your Task ===\nDo $pm"
    )


def test_a_failed_agent_of_the_stage_before_leaves_a_note():
    text = prompt(job(after=("pm",)), job("pm", error=CRASH))
    assert text.startswith("=== Output from @pm ===\n[@pm failed (crashed): It broke]\n\n")


def test_a_reference_to_no_job_a_failed_one_or_a_removed_one_has_no_output():
    text = prompt(job(references={"ba": None, "pm": "pm", "writer": "gone"}), job("pm", error=CRASH))
    assert text.count(" ===\n[No output available]\n\n") == 3


def test_a_job_that_is_no_agents_is_labelled_by_its_id():
    assert "=== Output from job 1f ===\nyes" in prompt(job(after=("1f",)), job("1f", "yes", agent=None))


def test_a_lone_predecessors_changes_are_listed_and_parallel_ones_are_shown_as_patches():
    one, two = (job(name, "done", f"+{name}", repo="r") for name in ("one", "two"))
    assert "@one, already in your checkout ===\na.py" in prompt(job(after=("one",), repo="r"), one)
    both = prompt(job(after=("one", "two"), repo="r"), one, two)
    assert all(f"@{name}, which is NOT applied to your checkout ===\n+{name}" in both for name in ("one", "two"))


def test_a_reference_brings_its_patch_unless_the_checkout_may_already_hold_it():
    one, two = (job(name, "done", f"+{name}", repo="r") for name in ("one", "two"))
    assert "+one" in prompt(job(references={"one": "one"}, repo="r"), one)
    assert "+one" not in prompt(job(after=("two",), references={"one": "one"}, repo="r"), one, two)


def test_the_latest_rejection_follows_the_task():
    earlier = [
        Attempt(number=n, backend="b", worker="w", started_at=NOW, feedback=feedback)
        for n, feedback in enumerate(["old", "new", None])
    ]
    assert prompt(job(), earlier=earlier) == "Do $pm\n\n=== An earlier attempt was rejected ===\nnew"
