"""team and agents."""

import inspect
import re
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.options import AsJson, including, job_options, read_stdin
from shunter.cli.session import Session, open_session
from shunter.errors import InvalidInput, ShunterError, unknown_name
from shunter.model.failures import Category
from shunter.model.job import Job
from shunter.team import AgentStatus, TeamRun
from shunter.text import preview

_COMMANDS = ("/agents", "/wait", "/help", "/quit")
_HELP = """\
@pm TASK              run one agent        $pm in a task   pass on that agent's latest output
@pm,ba TASK           run several at once  & at the end    go on without waiting
@pm TASK -> @ba TASK  run a pipeline       @pm -m MODEL    choose the model
/agents shows who is doing what, /wait waits for background lines, and /quit or Ctrl-D leaves."""

Line = Annotated[
    str | None,
    typer.Argument(
        metavar="LINE",
        help="Such as '@pm plan it -> @builder-1 build it'. `-` reads it from standard input. "
        "If absent, lines come from a prompt or a pipe.",
    ),
]


def _team_options(**given: Any) -> dict[str, Any]:
    return job_options(**given)


_OPTIONS = [option for name, option in inspect.signature(job_options).parameters.items() if name != "agent"]
_team_options.__signature__ = inspect.Signature(_OPTIONS)  # type: ignore[attr-defined]


@including(_team_options)
def team(line: Line = None, as_json: AsJson = False, *, options: dict[str, Any]) -> None:
    """Give tasks to the team's agents, and print their answers. Ctrl-C cancels the line that is being waited for."""
    interactive = line is None and sys.stdin is not None and sys.stdin.isatty()
    lines = [] if interactive else _lines(line)
    if len(lines) != 1 and "idempotency_key" in options:
        raise InvalidInput("An idempotency key is for one line", hint="Give the line as an argument.")
    with open_session() as session:
        _leave_jobs_when_terminated()
        options["repo"] = session.repo(options.get("repo"), options.get("ref"))
        desk = _Desk(session, options, as_json=as_json)
        if interactive:
            desk.converse()
        elif line is None:
            desk.enter_all(lines)
        else:
            desk.enter_only(lines[0])
    if as_json and desk.runs:
        stages = tuple(stage for run in desk.runs.values() for stage in run.stages)
        output.print_json([*desk.runs.values()][-1].model_copy(update={"stages": stages}))
    raise typer.Exit(0 if interactive else desk.exit_code)


def agents(
    team: Annotated[str, typer.Option(help="The team whose jobs give the statuses.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Show each agent of the team, and whether it is idle, running, completed or failed."""
    with open_session() as session:
        statuses = session.client.agents(team)
    if as_json:
        output.print_json(statuses)
    else:
        _agent_table(statuses)


class _Desk:
    """Takes one line after another, and keeps track of those that run in the background."""

    def __init__(self, session: Session, options: dict[str, Any], *, as_json: bool) -> None:
        self.runs: dict[str, TeamRun] = {}
        self.exit_code = 0
        self._session = session
        self._client = session.client
        self._options = options
        self._team = options.get("team", "default")
        self._as_json = as_json
        self._background: list[TeamRun] = []

    def enter_only(self, line: str) -> None:
        """With no later line to stay for, `&` leaves the jobs to a worker that outlives this command."""
        in_memory = self._session.embedded and self._client.settings.redis_url is not None
        if in_memory or not line.rstrip().endswith("&"):
            self._enter(line)
            self._finish()
            return
        # A repository that was given by its path is known only to this command's queue.
        shared = self._session.embedded and not Path(self._options["repo"] or "").is_absolute()
        run = self._submit(line, {"queue": "default"} if shared else {})
        if not any(run.jobs[0].queue in worker.queues for worker in self._client.workers()) and not run.ended:
            waits = " and ".join(f"`shunter wait {views.short(job.id)}`" for job in run.stages[-1])
            how = f"run {waits}" if self._session.embedded else "start one with `shunter worker`"
            output.note(f"Stored, but no worker is running: {how}.", "yellow")

    def enter_all(self, lines: Iterable[str]) -> None:
        """As in a shell script, a line that fails does not stop the next."""
        for line in lines:
            if not self._obey(line):
                break
        self._finish()

    def converse(self) -> None:
        from shunter.cli.team_prompt import NameCompleter, open_prompt

        roster = self._client.agents(self._team)
        names = [agent.name for agent in roster] + [alias for agent in roster for alias in agent.aliases]
        prompt = open_prompt(self._team, NameCompleter(names, _COMMANDS), self._client.settings.home / "team-history")
        output.note("Enter `@agent TASK`. Tab completes names, /help shows the rest, and Ctrl-D leaves.")
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):
                    if not self._obey(prompt.prompt()):
                        break
        self._finish()

    def _obey(self, line: str) -> bool:
        """Says whether to go on."""
        try:
            match line.strip():
                case "/quit" | "/exit":
                    return False
                case "/agents" | "/status" if not self._as_json:
                    _agent_table(self._client.agents(self._team))
                case "/help":
                    output.note(_HELP, "")
                case "" | "/wait" | "/agents" | "/status":
                    pass
                case command if re.fullmatch(r"/\w+", command):
                    raise unknown_name("command", command, _COMMANDS)
                case _:
                    self._enter(line)
            self._collect(wait=line.strip() == "/wait")
        except ShunterError as error:
            self.exit_code = max(self.exit_code, output.refuse(error, as_json=self._as_json))
        return True

    def _enter(self, line: str) -> None:
        run = self._submit(line, {})
        if run.background:
            self._session.serve(run.jobs)
            self._background.append(run)
        else:
            self._show(run.updated(self._session.wait(run.jobs)))

    def _submit(self, line: str, defaults: dict[str, Any]) -> TeamRun:
        run = self._client.team(line, **defaults | self._options)
        self.runs[run.jobs[0].id] = run
        for agent in dict.fromkeys(agent for job in run.jobs for agent, id in job.references.items() if not id):
            output.note(f"warning: @{agent} has no output in team {run.team} for ${agent} to pass on", "yellow")
        for job in run.jobs if run.background and not self._as_json else ():
            output.say(f"{job.id} @{job.agent}")
        return run

    def _collect(self, *, wait: bool, cancel: bool = False) -> None:
        """Shows the background lines that have ended."""
        jobs = [job for run in self._background for job in run.jobs]
        latest = self._session.wait(jobs, cancel=cancel, quiet=True) if wait else [self._client.get(j.id) for j in jobs]
        runs = [run.updated(latest) for run in self._background]
        self._background = [run for run in runs if not run.ended]
        for run in runs:
            if run.ended:
                first = run.jobs[0]
                output.note(f"Ended in the background: @{first.agent} {preview(first.prompt, 60)}")
                self._show(run)

    def _finish(self) -> None:
        """Our own worker ends with this command, so the command stays for the jobs that it has to run."""
        self._collect(wait=False)
        if self._background and self._session.embedded:
            output.note("No worker outlives this command, so it waits for the background jobs. Ctrl-C cancels them.")
            self._collect(wait=True, cancel=True)
        elif self._background:
            output.note("Background jobs go on: see `shunter agents`.")

    def _show(self, run: TeamRun) -> None:
        self.runs[run.jobs[0].id] = run
        if run.output and not self._as_json:
            output.verbatim(run.output)
        _explain(run.jobs)
        if not run.succeeded:
            self.exit_code = max(self.exit_code, output.FAILED)


def _lines(line: str | None) -> list[str]:
    if line is not None:
        return [read_stdin("line") if line == "-" else line]
    if not (lines := [text for text in read_stdin("line").split("\n") if text.strip()[:1] not in ("", "#")]):
        raise InvalidInput("No line given", hint="Pass it as an argument, or on standard input.")
    return lines


def _leave_jobs_when_terminated() -> None:
    """Only Ctrl-C cancels. A dropped connection or a stopped service leaves the pipeline to the workers."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def _explain(jobs: Sequence[Job]) -> None:
    stopped = [job for job in jobs if job.error and job.error.category is Category.DEPENDENCY_FAILED]
    for job in jobs:
        if job in stopped and job is not jobs[0]:
            continue
        if job.error:
            resumes = ", and the stages after it" if stopped else ""
            output.note(f"@{job.agent} {job.state}. `shunter retry {views.short(job.id)}` runs it again{resumes}.")
        if job.error or job is jobs[-1] or (job.result and (job.result.patch or job.result.warnings)):
            views.explain(job)


def _agent_table(statuses: Iterable[AgentStatus]) -> None:
    rows = [
        (agent.name, agent.status, views.short(agent.job_id or ""), preview(agent.task or "", 40), agent.detail)
        for agent in statuses
    ]
    output.table(("agent", "status", "job", "task", "detail"), rows)
