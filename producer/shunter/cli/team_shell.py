"""The shell behind `shunter team`: it takes team lines and slash commands, and shows what comes of them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from shunter.cli import output, views
from shunter.cli.session import Session
from shunter.errors import ShunterError, unknown_name
from shunter.model.failures import Category
from shunter.model.job import Job
from shunter.team import TeamRun
from shunter.text import preview

_COMMANDS = ("/agents", "/wait", "/help", "/quit")
_HELP = """\
@pm TASK              run one agent        $pm in a task   pass on that agent's latest output
@pm,ba TASK           run several at once  & at the end    go on without waiting
@pm TASK -> @ba TASK  run a pipeline       @pm -m MODEL    choose the model
/agents shows who is doing what, /wait waits for background lines, and /quit or Ctrl-D leaves."""


class TeamShell:
    """Takes one line after another, and keeps track of those that run in the background."""

    def __init__(self, session: Session, options: dict[str, Any], *, as_json: bool) -> None:
        """`options` are those of `Client.team`. With `as_json`, results are not printed but left in `combined_run`."""
        self.exit_code = 0
        """The highest exit code of any line so far."""
        self._session = session
        self._client = session.client
        self._options = options
        self._team = options.get("team", "default")
        self._as_json = as_json
        self._runs: dict[str, TeamRun] = {}  # the newest copy of each line's run, by the id of its first job
        self._background: list[TeamRun] = []

    def run_single(self, line: str) -> None:
        """Runs the command's only line. With no later line to stay for, `&` leaves its jobs to a lasting worker."""
        in_background = line.rstrip().endswith("&")
        if in_background and not self._session.in_memory:
            self._submit_and_leave(line)
        else:
            self._run_line(line)
            self._finish()

    def run_script(self, lines: Iterable[str]) -> None:
        """Runs the lines in order. As in a shell script, a line that fails does not stop the next."""
        for line in lines:
            if not self._handle(line):
                break
        self._finish()

    def run_interactive(self) -> None:
        """Prompts for lines until `/quit` or Ctrl-D. Ctrl-C ends only the line at hand."""
        from shunter.cli.team_prompt import NameCompleter, open_prompt  # prompt_toolkit is slow to import

        roster = self._client.agents(self._team)
        names = [agent.name for agent in roster]
        aliases = [alias for agent in roster for alias in agent.aliases]
        history_file = self._client.settings.home / "team-history"
        prompt = open_prompt(self._team, NameCompleter(names + aliases, _COMMANDS), history_file)

        output.note("Enter `@agent TASK`. Tab completes names, /help shows the rest, and Ctrl-D leaves.")
        with suppress(EOFError):
            while True:
                with suppress(KeyboardInterrupt):
                    if not self._handle(prompt.prompt()):
                        break
        self._finish()

    def combined_run(self) -> TeamRun | None:
        """The last line's run, holding the stages of every line. None if no line was stored."""
        runs = list(self._runs.values())
        if not runs:
            return None
        stages = tuple(stage for run in runs for stage in run.stages)
        return runs[-1].model_copy(update={"stages": stages})

    def _handle(self, line: str) -> bool:
        """Carries out a slash command or a team line, and says whether to go on."""
        command = line.strip()
        try:
            match command:
                case "/quit" | "/exit":
                    return False
                case "/agents" | "/status":
                    if not self._as_json:
                        views.agent_table(self._client.agents(self._team))
                case "/help":
                    output.note(_HELP, "")
                case "" | "/wait":
                    pass
                case _ if re.fullmatch(r"/\w+", command):
                    raise unknown_name("command", command, _COMMANDS)
                case _:
                    self._run_line(line)
            self._collect_background(wait=command == "/wait")
        except ShunterError as error:
            exit_code = output.refuse(error, as_json=self._as_json)
            self.exit_code = max(self.exit_code, exit_code)
        return True

    def _run_line(self, line: str) -> None:
        run = self._submit(line, defaults={})
        if run.background:
            self._session.serve(run.jobs)
            self._background.append(run)
        else:
            ended_jobs = self._session.wait(run.jobs)
            self._show(run.updated(ended_jobs))

    def _submit_and_leave(self, line: str) -> None:
        # This command's private queue ends with it, so the jobs go to the usual one. The exception is a repository
        # that was given by its path, which the usual queue's workers do not know.
        defaults = {}
        repo_is_path = Path(self._options["repo"] or "").is_absolute()
        if self._session.embedded and not repo_is_path:
            defaults["queue"] = "default"
        run = self._submit(line, defaults)

        queue = run.jobs[0].queue
        if run.ended or any(queue in worker.queues for worker in self._client.workers()):
            return
        if self._session.embedded:
            advice = "run " + " and ".join(f"`shunter wait {views.short(job.id)}`" for job in run.stages[-1])
        else:
            advice = "start one with `shunter worker`"
        output.note(f"Stored, but no worker is running: {advice}.", "yellow")

    def _submit(self, line: str, defaults: dict[str, Any]) -> TeamRun:
        run = self._client.team(line, **(defaults | self._options))
        self._runs[run.jobs[0].id] = run
        for agent in _referred_without_output(run):
            output.note(f"warning: @{agent} has no output in team {run.team} for ${agent} to pass on", "yellow")
        if run.background and not self._as_json:
            for job in run.jobs:
                output.say(f"{job.id} @{job.agent}")
        return run

    def _collect_background(self, *, wait: bool, cancel: bool = False) -> None:
        """Shows the background lines that have ended. `cancel` is whether Ctrl-C cancels them during the wait."""
        jobs = [job for run in self._background for job in run.jobs]
        if wait:
            latest = self._session.wait(jobs, cancel=cancel, quiet=True)
        else:
            latest = [self._client.get(job.id) for job in jobs]
        runs = [run.updated(latest) for run in self._background]
        self._background = [run for run in runs if not run.ended]
        for run in runs:
            if run.ended:
                first = run.jobs[0]
                output.note(f"Ended in the background: @{first.agent} {preview(first.prompt, 60)}")
                self._show(run)

    def _finish(self) -> None:
        """Our own worker ends with this command, so the command stays for the jobs that it has to run."""
        self._collect_background(wait=False)
        if not self._background:
            return
        if self._session.embedded:
            output.note("No worker outlives this command, so it waits for the background jobs. Ctrl-C cancels them.")
            self._collect_background(wait=True, cancel=True)
        else:
            output.note("Background jobs go on: see `shunter agents`.")

    def _show(self, run: TeamRun) -> None:
        self._runs[run.jobs[0].id] = run
        if run.output and not self._as_json:
            output.verbatim(run.output)
        _explain(run.jobs)
        if not run.succeeded:
            self.exit_code = max(self.exit_code, output.FAILED)


def _referred_without_output(run: TeamRun) -> list[str]:
    """The agents whose `$name` the line uses, though no job of theirs stands behind it."""
    agents = []
    for job in run.jobs:
        for agent, job_id in job.references.items():
            if not job_id and agent not in agents:
                agents.append(agent)
    return agents


def _explain(jobs: Sequence[Job]) -> None:
    """Notes what is worth knowing about an ended line's jobs."""
    stopped = [job for job in jobs if job.error and job.error.category is Category.DEPENDENCY_FAILED]
    for job in jobs:
        if job in stopped and job is not jobs[0]:
            continue  # the job that stopped it is explained instead; for the first job, that is of an earlier line
        if job.error:
            resumes = ", and the stages after it" if stopped else ""
            output.note(f"@{job.agent} {job.state}. `shunter retry {views.short(job.id)}` runs it again{resumes}.")
        has_remarks = job.result and (job.result.patch or job.result.warnings)
        if job.error or has_remarks or job is jobs[-1]:
            views.explain(job)
