"""Typer's part: the application to which commands are added, and running it."""

from typing import Annotated

import typer

from shunter.errors import InvalidInput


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
