"""Typer's part: the application to which commands are added, and running it."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from shunter.errors import InvalidInput


def _without_types_on_switches(parameters: list[Any]) -> list[Any]:
    """Typer's help shows `--json <bool>`, but a switch takes no value: `run --sandbox true` would ask about "true"."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    """A command whose help shows no value after a switch."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_switches(super().get_params(ctx))


class _Group(TyperGroup):
    """The same for a command that has subcommands."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_on_switches(super().get_params(ctx))


def _use_own_classes(app: typer.Typer) -> None:
    app.info.cls = _Group
    for command in app.registered_commands:
        command.cls = _Command
    for group in app.registered_groups:
        if group.typer_instance:
            _use_own_classes(group.typer_instance)


def create() -> typer.Typer:
    """An application with no commands yet."""
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=_root,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer, arguments: list[str], help_command: str) -> int:
    """Returns the exit code. A usage error is raised as `InvalidInput`, with a pointer to `help_command`."""
    _use_own_classes(app)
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


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from shunter.settings.installation import distribution

        print(f"shunter {version(distribution())}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A durable job queue for the codex, claude and gemini CLIs. New here? Try `shunter demo`."""
