"""A plain error, in place of an ImportError, for a command whose optional dependencies are missing."""

from importlib.util import find_spec

from shunter.errors import InvalidInput


def require_extra(extra: str, module: str, needed_by: str) -> None:
    """Raises unless `module`, which the extra installs, can be imported. `needed_by` names the command."""
    if not find_spec(module):
        raise InvalidInput(
            f"{needed_by} needs the `{extra}` extra, which is not installed",
            hint=f"In Shunter's folder, run: pip install '.[{extra}]'",
            code="missing_extra",
        )
