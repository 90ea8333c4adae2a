"""The `shunter` command. Commands are imported by name when needed, so that the producer never imports the worker."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated

import typer

from shunter.cli import output
from shunter.errors import InvalidInput, ShunterError, unknown_name

# For each heading of the help, its commands and the "module:function" of each.
_COMMANDS = {
    "One machine": {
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
        "wait": "shunter.cli.commands.submit:wait",
        "show": "shunter.cli.commands.show:show",
        "logs": "shunter.cli.commands.show:logs",
        "apply": "shunter.cli.commands.apply:apply",
    },
    "Operators": {
        "list": "shunter.cli.commands.manage:list_jobs",
        "cancel": "shunter.cli.commands.manage:cancel",
        "retry": "shunter.cli.commands.manage:retry",
        "delete": "shunter.cli.commands.manage:delete",
        "purge": "shunter.cli.commands.manage:purge",
        "errors": "shunter.cli.commands.fleet:errors",
        "backends": "shunter.cli.commands.fleet:backends",
        "workers": "shunter.cli.commands.workers:workers",
        "pause": "shunter.cli.commands.fleet:pause",
        "resume": "shunter.cli.commands.fleet:resume",
        "usage": "shunter.cli.commands.fleet:usage",
    },
    "Ready-made jobs": {
        "tracker": "shunter.cli.commands.tracker:tracker",
        "search": "shunter.cli.commands.search:search",
        "team": "shunter.cli.commands.team:team",
        "agents": "shunter.cli.commands.team:agents",
        "accept": "shunter.cli.commands.accept:accept",
    },
}
# By command: its heading and its function.
_PLACES = {name: (group, target) for group, commands in _COMMANDS.items() for name, target in commands.items()}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"shunter {version('shunter')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A durable job queue for the codex, claude and gemini CLIs. New here? Try `shunter demo`."""


def _app(names: Iterable[str]) -> typer.Typer:
    """An application with only these commands, so that no other command's modules are imported."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=_root,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        group, target = _PLACES[name]
        module_name, _, function_name = target.partition(":")
        function = getattr(importlib.import_module(module_name), function_name)
        app.command(name, rich_help_panel=group)(function)
    return app


def _dispatch(arguments: list[str]) -> int:
    """Runs the command that the arguments name, and returns its exit code."""
    first = arguments[0]
    if first in _PLACES:
        app = _app([first])
        help_command = f"shunter {first} --help"
    elif first.startswith("-"):
        app = _app(_PLACES)
        help_command = "shunter --help"
    else:
        raise unknown_name("command", first, _PLACES)

    try:
        # Outside standalone mode, typer raises usage errors, so that they are reported like any other bad input.
        code = app(arguments, prog_name="shunter", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        raise _usage_error(error, help_command) from None
    return code or 0


def _usage_error(error: Exception, help_command: str) -> InvalidInput:
    message = error.format_message() if hasattr(error, "format_message") else str(error)
    hint = f"See `{help_command}`."
    if "extra argument" in message:
        hint = f"Put text with spaces in quotes. {hint}"
    return InvalidInput(message, hint=hint)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Python's own form quotes a line of source, which tells the user of a command nothing."""
    output.note(f"warning: {message}", "yellow")


def main() -> None:
    """The entry point. A refusal, Ctrl-C or a closed pipe ends in an exit code, never in a traceback."""
    arguments = sys.argv[1:] or ["--help"]
    output.never_fail_to_encode()
    warnings.showwarning = _show_warning
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except ShunterError as error:
        code = output.refuse(error, as_json="--json" in arguments)
    except KeyboardInterrupt:
        code = output.INTERRUPTED
    except BrokenPipeError:  # whoever was reading, such as `head`, has had enough
        # Python flushes stdout once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    sys.exit(code)
