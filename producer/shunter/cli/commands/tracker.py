"""`shunter tracker`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.job_flags import job_options
from shunter.cli.options import ROUTING_FLAGS, AsJson, including
from shunter.cli.session import open_session
from shunter.errors import InvalidInput
from shunter.model.job import Job
from shunter.submission.request import JobRequest
from shunter.text import counted, preview
from shunter.tracker import InvalidTracker, Tracker, TrackerOutcome, TrackerRequest, generate, json_schema, load

_REASONS = {
    "no_existing_tracker": "there was no valid tracker",
    "prd_content_changed": "the PRD has changed",
    "forced": "--force was given",
}


@including(job_options, only=ROUTING_FLAGS)
def tracker(
    prd: Annotated[Path | None, typer.Argument(metavar="PRD", help="A requirements document, as text.")] = None,
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The project's folder.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Generate even if the PRD is unchanged.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Call no agent and write nothing.")] = False,
    check: Annotated[Path | None, typer.Option(metavar="FILE", help="Only list this tracker's faults.")] = None,
    print_schema: Annotated[bool, typer.Option("--schema", help="Only print the tracker's JSON Schema.")] = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Break a PRD into features and tasks, in DIR/.aprd/tracker.json."""
    modes = [mode for mode in (prd, check, print_schema) if mode]
    if len(modes) != 1:
        raise InvalidInput("Give one of a PRD, --check FILE and --schema", hint="See `shunter tracker --help`.")
    if prd:
        _check_options(options)
        try:
            outcome = generate(prd, repo, force=force, dry_run=dry_run, run=lambda request: _run(request, options))
        except InvalidTracker as error:
            for fault in error.faults:
                output.note(fault)
            raise
        _conclude(outcome, as_json=as_json)
    elif check:
        _check(check, as_json=as_json)
    else:
        output.print_json(json_schema())


def _check_options(options: dict[str, Any]) -> None:
    """A wrong option is refused even if the tracker is current, and no job will be submitted."""
    request = JobRequest.parse({"prompt": "", **options})
    _ = request.asked_chain  # reading it checks the policy


def _run(request: TrackerRequest, options: dict[str, Any]) -> Job:
    with open_session() as session:
        details = request.model_dump(exclude={"text"})
        job = session.client.submit_tracker(request.text, **details, **options)
        [job] = session.wait([job])
    return job


def _conclude(outcome: TrackerOutcome, *, as_json: bool) -> None:
    if as_json:
        output.print_json(outcome)
    elif outcome.tracker:
        _summarise(outcome.tracker)
    if outcome.job:
        views.explain(outcome.job)
    if outcome.tracker is None:
        raise typer.Exit(output.FAILED)
    if outcome.reason == "tracker_current" and outcome.job:
        output.note(f"{outcome.path} gained progress while the agent ran, so it was left alone.", "yellow")
    elif outcome.reason == "tracker_current":
        output.note(f"{outcome.path} is current, so no agent was called. --force generates it again.")
    elif outcome.dry_run:
        output.note(f"This is a placeholder. A real run would write {outcome.path}: {_REASONS[outcome.reason]}.")
    else:
        output.note(f"Wrote {outcome.path}: {_REASONS[outcome.reason]}.")
    if outcome.backup:
        output.note(f"The file that it replaces is kept as {outcome.backup}.", "yellow")


def _summarise(tracker: Tracker) -> None:
    rows = []
    for feature in tracker.features:
        after = preview(",".join(feature.dependencies), 24)
        name = preview(feature.name)
        rows.append((feature.id, feature.priority, feature.complexity, feature.status, len(feature.tasks), after, name))
    output.table(("id", "priority", "size", "status", "tasks", "after", "feature"), rows)
    summary = tracker.validation_summary
    totals = f"{counted(summary.total_features, 'feature')}, {counted(summary.total_tasks, 'task')}"
    output.say(f"\n{totals}, {summary.estimated_complexity} overall.")
    next_feature = tracker.next_feature()
    if next_feature:
        output.say(f"Next: {next_feature.id} {preview(next_feature.name)}")


def _check(path: Path, *, as_json: bool) -> None:
    faults: tuple[str, ...] = ()
    try:
        load(path)
    except InvalidTracker as error:
        faults = error.faults
    if as_json:
        output.print_json({"path": path, "valid": not faults, "faults": faults})
    elif faults:
        output.say("\n".join(faults))
    else:
        output.say(f"{path} is a valid tracker.")
    if faults:
        output.note(f"{path} has {counted(len(faults), 'fault')}.", "red")
        raise typer.Exit(output.FAILED)
