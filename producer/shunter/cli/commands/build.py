"""`shunter build`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.building.request import REFUSED_OPTIONS
from shunter.cli import output, views
from shunter.cli.job_flags import job_options
from shunter.cli.options import AsJson, including
from shunter.cli.session import Session, open_session
from shunter.errors import InvalidInput
from shunter.model.build import Build
from shunter.text import preview
from shunter.tracker import InvalidTracker


@including(job_options, without=REFUSED_OPTIONS)
def build(
    tracker: Annotated[Path, typer.Argument(metavar="TRACKER", help="A tracker, such as .aprd/tracker.json.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    as_json: AsJson = False,
    *,
    options: dict[str, Any],
) -> None:
    """Build a tracker's features, and merge them into one patch or pull request.

    --max-cost-usd and --max-tokens cover the whole build. Run it again to attach, and to retry what failed.
    """
    with open_session() as session:
        repo = session.repo(options.pop("repo", None), options.get("ref"))
        if repo is None:
            raise InvalidInput("A build needs --repo", hint="Name one from the settings, or give `--repo .`.")
        try:
            if dry_run:
                outcome = session.client.build(tracker, repo, dry_run=True, **options)
            else:
                outcome = run_build(session, tracker, repo, options)
        except InvalidTracker as error:
            for fault in error.faults:
                output.note(fault)
            raise
        in_memory = session.in_memory

    if as_json:
        output.print_json(outcome)
    else:
        show_features(outcome)
    if dry_run:
        output.note("This is only the plan. No job was stored, and nothing was written.")
        return
    _conclude(outcome, print_patch=in_memory and not as_json)
    if not outcome.succeeded:
        raise typer.Exit(output.FAILED)


def run_build(session: Session, tracker: Path, repo: str, options: dict[str, Any]) -> Build:
    """Starts the build or attaches to it, and shows its progress until it ends. Ctrl-C cancels nothing."""
    shown: dict[str, str] = {}

    def show(latest: Build) -> None:
        if latest.id and not shown:
            output.note(f"Build {latest.id}")
            session.serve_batch(latest.id)
        session.check_workers()
        lines = {each.id: f"{each.id} {preview(each.name)}: {each.state}. {each.detail}" for each in latest.features}
        if latest.job_id:
            lines["merge"] = f"Merge (job {views.short(latest.job_id)}): {latest.detail}"
        for name, line in lines.items():
            if shown.get(name) != line:
                output.note(line.removesuffix(". "))
        shown.update(lines)

    try:
        return session.client.build(tracker, repo, progress=show, **options)
    except KeyboardInterrupt:
        fate = "are kept" if session.embedded else "go on"
        output.note(f"The build's jobs {fate}. Run the same command to attach again.", "yellow")
        raise


def show_features(outcome: Build) -> None:
    """A table with a row for each feature."""
    rows = []
    for feature in outcome.features:
        job = views.short(feature.job_id) if feature.job_id else None
        after = preview(",".join(feature.dependencies), 24)
        rows.append((feature.id, feature.state, job, after, preview(feature.name), preview(feature.detail)))
    output.table(("id", "state", "job", "after", "feature", "detail"), rows)


def _conclude(outcome: Build, *, print_patch: bool) -> None:
    """`print_patch` is for a store that ends with the command, from which `apply` could get nothing."""
    for warning in outcome.warnings:
        output.note(f"warning: {warning}", "yellow")
    job = outcome.job
    if job is None:
        output.note("Every feature is complete, so there is nothing to build.")
        return
    views.explain(job)
    if job.result and job.result.patch and print_patch:
        output.say(job.result.patch)
    if outcome.usage.cost_usd is not None:
        at_least = "at least " if outcome.unpriced_attempts else ""
        output.note(f"The build has cost {at_least}${outcome.usage.cost_usd:.4f}.")
    if outcome.missing:
        output.note(f"Missing: {', '.join(outcome.missing)}. Run the same command to retry only that.", "red")
