"""demo: the real queue, worker and store, with scripted agents in place of the paid ones."""

import shutil
import sys
import tempfile
from pathlib import Path

import typer

from shunter.cli import output, views
from shunter.cli.commands.build import run_build, show_features
from shunter.cli.options import AsJson
from shunter.cli.session import Session, open_session
from shunter.model.build import Build
from shunter.model.job import Job, State
from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings
from shunter_worker.cli.demo_build import make_project

# What each backend does at a job's first attempt, its second, and so on.
_SCRIPTS = {
    "scripted-flaky": ["nothing", "nothing", "answer"],
    "scripted-spent": ["quota"],
    "scripted-steady": ["answer"],
    "scripted-logged-out": ["logged-out", "answer"],
    "scripted-builder": ["build"],
}


def _settings(project: str) -> Settings:
    """Always the embedded Redis, and none of the user's backends."""
    agent = [sys.executable, "-I", "-S", str(Path(__file__).with_name("scripted_agent.py"))]
    backends = {name: {"type": "command", "command": agent + steps} for name, steps in _SCRIPTS.items()}
    repos = {"demo": {"url": project}}
    return Settings.model_validate(
        {"home": load_settings().home, "backends": backends, "repos": repos, "retry": {"backoff_seconds": 1}}
    )


def demo(as_json: AsJson = False) -> None:
    """Watch a retry, a fallback, an operator's retry and a build. The agents are scripted, so it needs no account."""
    output.note("The queue, the worker and the store are real. The agents are scripts: no model is called.", "bold")
    with tempfile.TemporaryDirectory(prefix="shunter-demo-") as project, open_session(_settings(project)) as session:
        for backend in _SCRIPTS:  # an earlier demo left some closed
            session.client.resume(backend)
        jobs = [_retry(session), _fallback(session), _operator_retry(session)]
        build = _build(session, Path(project))
        summaries = [session.client.summary(job.id) for job in jobs]
    if as_json:
        output.print_json(jobs)
    else:
        output.say("\nThe demo's jobs, all run by scripted agents:", "bold")
        views.job_table(summaries)
        if build:
            output.say("\nIts build:", "bold")
            show_features(build)
        output.note('\nNext: `shunter doctor` checks your real agents, and `shunter run "PROMPT"` uses them.', "")
    if any(job.state is not State.SUCCEEDED for job in jobs) or (build and not build.succeeded):
        raise typer.Exit(output.FAILED)


def _retry(session: Session) -> Job:
    output.note("\n1. Retry: the agent twice exits 0 with nothing printed, and the waits grow.", "bold")
    return _run(session, "Summarise the changelog", ["scripted-flaky"])


def _fallback(session: Session) -> Job:
    output.note("\n2. Fallback: the first backend is out of quota, so it closes and the second answers.", "bold")
    return _run(session, "Review the diff", ["scripted-spent", "scripted-steady"])


def _operator_retry(session: Session) -> Job:
    output.note("\n3. Failure: the only backend is logged out, so the job fails and says why.", "bold")
    job = _run(session, "Draft release notes", ["scripted-logged-out"])
    output.note(f"\n4. An operator logs in again, and runs `shunter retry {views.short(job.id)}`.", "bold")
    if job.error:
        job = session.client.retry(job.id, by="the demo")
    return _finish(session, job)


def _build(session: Session, project: Path) -> Build | None:
    output.note("\n5. Build: two features of a tracker run side by side, and a third starts from both.", "bold")
    if not shutil.which("git"):
        output.note("That needs git, which is not installed.", "yellow")
        return None
    build = run_build(session, make_project(project), "demo", {"chain": ["scripted-builder"], "tags": ["demo"]})
    if build.job and build.job.result:
        output.note(f"{build.job.result.text} One patch has {', '.join(build.job.result.changed_files)}.", "")
    elif build.job:
        views.explain(build.job)
    return build


def _run(session: Session, prompt: str, chain: list[str]) -> Job:
    return _finish(session, session.client.submit(prompt, chain=chain, tags=["demo"]))


def _finish(session: Session, job: Job) -> Job:
    """Waits for the job, and shows its answer or the hint for its failure."""
    [job] = session.wait([job])
    if job.result:
        output.note(job.result.text.strip(), "")
    elif job.error:
        output.note(f"hint: {job.error.hint}")
    return job
