"""`shunter team` and `shunter agents`."""

import sys
from typing import Annotated, Any

import typer

from shunter.cli import output, views
from shunter.cli.job_flags import job_options
from shunter.cli.options import AsJson, including, read_stdin
from shunter.cli.session import on_termination, open_session
from shunter.cli.team_shell import TeamShell
from shunter.errors import InvalidInput

Line = Annotated[
    str | None,
    typer.Argument(
        metavar="LINE",
        help="Such as '@pm plan it -> @builder-1 build it'. `-` reads it from standard input. "
        "If absent, lines come from a prompt or a pipe.",
    ),
]


@including(job_options, without=["agent"])
def team(line: Line = None, as_json: AsJson = False, *, options: dict[str, Any]) -> None:
    """Give tasks to the team's agents, and print their answers. Ctrl-C cancels the line that is being waited for."""
    interactive = line is None and sys.stdin is not None and sys.stdin.isatty()
    lines = [] if interactive else _lines(line)
    if len(lines) != 1 and "idempotency_key" in options:
        raise InvalidInput("An idempotency key is for one line", hint="Give the line as an argument.")
    with open_session() as session:
        on_termination(_exit_and_leave_jobs)
        options["repo"] = session.repo(options.get("repo"), options.get("ref"))
        shell = TeamShell(session, options, as_json=as_json)
        if interactive:
            shell.run_interactive()
        elif line is None:
            shell.run_script(lines)
        else:
            shell.run_single(lines[0])
    run = shell.combined_run()
    if as_json and run:
        output.print_json(run)
    if not interactive:  # at a prompt, each line's failure was seen when it happened
        raise typer.Exit(shell.exit_code)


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
        views.agent_table(statuses)


def _lines(argument: str | None) -> list[str]:
    """With `-`, all of standard input is one line. With no argument it is a script, with blanks and `#` comments."""
    if argument == "-":
        return [read_stdin("line")]
    if argument is not None:
        return [argument]
    script = read_stdin("line").split("\n")
    lines = [line for line in script if line.strip() and not line.lstrip().startswith("#")]
    if not lines:
        raise InvalidInput("No line given", hint="Pass it as an argument, or on standard input.")
    return lines


def _exit_and_leave_jobs(signal_number: int, _frame: object) -> None:
    """Only Ctrl-C cancels. A dropped connection or a stopped service leaves the pipeline to the workers."""
    sys.exit(128 + signal_number)
