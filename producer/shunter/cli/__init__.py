"""The `shunter` command. Commands are imported by name when needed, so that the producer never imports the worker.

Every command pays for what this module imports, so all that is heavy is imported on use.
"""

import io
import os
import sys
import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING, cast

from shunter.cli import local_worker
from shunter.cli.loading import docstring_of, load
from shunter.errors import ShunterError, unknown_name
from shunter.settings.installation import WORKER_PACKAGE, has_worker, missing_part

if TYPE_CHECKING:
    import typer

# For each heading of the help, its commands and the "module:function" of each.
_COMMANDS = {
    "One machine": {
        "init": "shunter_worker.cli.init.command:init",
        "run": "shunter.cli.commands.submit:run",
        "demo": "shunter_worker.cli.demo:demo",
        "up": "shunter_worker.cli.up:up",
        "doctor": "shunter_worker.cli.doctor:doctor",
    },
    "Servers": {
        "worker": "shunter_worker.cli.worker:worker",
        "serve": "shunter.cli.commands.serve:serve",
        "flower": "shunter_worker.cli.flower:flower",
    },
    "Producers": {
        "submit": "shunter.cli.commands.submit:submit",
        "follow-up": "shunter.cli.commands.follow_up:follow_up",
        "wait": "shunter.cli.commands.submit:wait",
        "show": "shunter.cli.commands.show:show",
        "logs": "shunter.cli.commands.show:logs",
        "batch": "shunter.cli.commands.batch:batch",
        "apply": "shunter.cli.commands.apply:apply",
        "artifact": "shunter.cli.commands.artifact:artifact",
        "schedule": "shunter.cli.commands.schedule:schedule",
    },
    "Operators": {
        "list": "shunter.cli.commands.manage:list_jobs",
        "approve": "shunter.cli.commands.manage:approve",
        "cancel": "shunter.cli.commands.manage:cancel",
        "retry": "shunter.cli.commands.manage:retry",
        "acknowledge": "shunter.cli.commands.manage:acknowledge",
        "resend": "shunter.cli.commands.manage:resend",
        "delete": "shunter.cli.commands.manage:delete",
        "purge": "shunter.cli.commands.manage:purge",
        "failures": "shunter.cli.commands.fleet:failures",
        "errors": "shunter.cli.commands.fleet:errors",
        "backends": "shunter.cli.commands.fleet:backends",
        "workers": "shunter.cli.commands.workers:workers",
        "pause": "shunter.cli.commands.fleet:pause",
        "resume": "shunter.cli.commands.fleet:resume",
        "usage": "shunter.cli.commands.spending:usage",
        "stats": "shunter.cli.commands.spending:stats",
    },
    "Ready-made jobs": {
        "tracker": "shunter.cli.commands.tracker:tracker",
        "build": "shunter.cli.commands.build:build",
        "search": "shunter.cli.commands.search:search",
        "team": "shunter.cli.commands.team:team",
        "agents": "shunter.cli.commands.team:agents",
        "accept": "shunter.cli.commands.accept:accept",
    },
}
# By command: its heading and its function.
_PLACES = {name: (group, target) for group, commands in _COMMANDS.items() for name, target in commands.items()}
# For a command that has subcommands, the application that holds them.
_SUBCOMMANDS = {"schedule": "shunter.cli.commands.schedule:subcommands"}
# These wait for a job of their own, so on one machine they are sure to need a worker.
_NEED_A_WORKER = ("run", "search", "tracker")
_REFUSED = 2  # as for any other bad input
_INTERRUPTED = 130  # the exit code that a shell gives after Ctrl-C


def _app(loaded: Collection[str], listed: Collection[str] = ()) -> "typer.Typer":
    """An application that can run the `loaded` commands. Its help also shows the `listed`, without importing them."""
    from shunter.cli import typer_app

    app = typer_app.create()
    for name, (group, target) in _PLACES.items():
        if name in loaded and name in _SUBCOMMANDS:
            app.add_typer(cast("typer.Typer", load(_SUBCOMMANDS[name])), name=name, rich_help_panel=group)
        elif name in loaded:
            app.command(name, rich_help_panel=group)(load(target))
        elif name in listed and (has_worker() or not target.startswith(WORKER_PACKAGE)):
            app.command(name, rich_help_panel=group, help=docstring_of(target))(lambda: None)
    return app


def _dispatch(arguments: list[str]) -> int:
    """Runs the command that the arguments name, and returns its exit code."""
    first = arguments[0]
    if first in _NEED_A_WORKER:
        local_worker.start_spare()
    if first in _PLACES:
        app = _app([first])
        help_command = f"shunter {first} --help"
    elif first.startswith("-"):
        app = _app(arguments, listed=_PLACES)
        help_command = "shunter --help"
    else:
        raise unknown_name("command", first, _PLACES)

    from shunter.cli import typer_app

    return typer_app.run(app, arguments, help_command)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Python's own form quotes a line of source, which tells the user of a command nothing."""
    from shunter.cli import output

    output.note(f"warning: {message}", "yellow")


def main() -> None:
    """The entry point. A refusal, Ctrl-C or a closed pipe ends in an exit code, never in a traceback."""
    arguments = sys.argv[1:] or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # spells out the characters that its encoding lacks
    warnings.showwarning = _show_warning
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except ShunterError as error:
        from shunter.cli import output

        code = output.refuse(error, as_json="--json" in arguments)
    except ModuleNotFoundError as error:
        missing = missing_part(error, f"shunter {arguments[0]}")
        if missing is None:
            raise
        print(f"error: {missing.message} ({missing.hint})", file=sys.stderr)  # `output` may be what is missing
        code = _REFUSED
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BrokenPipeError:  # whoever was reading, such as `head`, has had enough
        # Python flushes stdout once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    sys.exit(code)
