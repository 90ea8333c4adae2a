"""The `shunter` command. Commands are imported by name when needed, so that the producer never imports the worker."""

import importlib
import os
import sys
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated

import typer

from shunter.cli import output
from shunter.errors import InvalidInput, ShunterError, unknown_name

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
        "errors": "shunter.cli.commands.fleet:errors",
        "backends": "shunter.cli.commands.fleet:backends",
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
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=_root,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        group, target = _PLACES[name]
        module, _, function = target.partition(":")
        app.command(name, rich_help_panel=group)(getattr(importlib.import_module(module), function))
    return app


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0]
    if not first.startswith("-") and first not in _PLACES:
        raise unknown_name("command", first, _PLACES)
    app = _app([first] if first in _PLACES else _PLACES)
    try:
        code = app(arguments, prog_name="shunter", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        command = f"shunter {first}" if first in _PLACES else "shunter"
        message = getattr(error, "format_message", error.__str__)()
        advice = "Put text with spaces in quotes. " if "extra argument" in message else ""
        raise InvalidInput(message, hint=f"{advice}See `{command} --help`.") from None
    return code or 0


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    output.never_fail_to_encode()
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except ShunterError as error:
        code = output.refuse(error, as_json="--json" in arguments)
    except KeyboardInterrupt:
        code = output.INTERRUPTED
    except BrokenPipeError:  # whoever was reading, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    sys.exit(code)
