"""What Shunter raises at its callers. A job that fails is not an exception: see `model.failures`."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # pydantic is slow to import, and even `shunter --help` imports this module
    from pydantic import ValidationError

# Errors quote what callers sent, which can be of any size.
_MAX_NAME_CHARS = 200
_MAX_KEY_CHARS = 60
_MAX_FAULTS = 5


class ShunterError(Exception):
    """`message` is one line that names the cause, `hint` says what to do, and `code` is for programs."""

    code = "error"

    def __init__(self, message: str, *, hint: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code


class InvalidInput(ShunterError, ValueError):
    """The request was refused and nothing was stored."""

    code = "invalid_input"


class InvalidSettings(InvalidInput):
    """The settings file or a `SHUNTER_*` variable cannot be used."""

    code = "invalid_settings"


class Forbidden(InvalidInput):
    """The caller may not do this, as when a tenant's token names another tenant."""

    code = "forbidden"


class JobNotFound(ShunterError, LookupError):
    """No stored job has this id."""

    code = "job_not_found"


class Conflict(ShunterError):
    """The request contradicts what is stored: a reused idempotency key, or a job in the wrong state."""

    code = "conflict"


class StoreUnavailable(ShunterError, ConnectionError):
    """Redis cannot be reached, or cannot take writes."""

    code = "store_unavailable"


class ArchiveUnavailable(StoreUnavailable):
    """The archive cannot be reached from this host, or refuses it."""

    code = "archive_unavailable"


class ArchiveDamaged(ShunterError):
    """An object in the archive is missing, or is not what was written."""

    code = "archive_damaged"


def did_you_mean(name: str, valid: Iterable[str]) -> str | None:
    """A hint with the valid name that is nearest to a misspelt one, if any is near."""
    nearest = difflib.get_close_matches(name[:_MAX_NAME_CHARS], list(valid), n=1)
    if not nearest:
        return None
    return f"Did you mean '{nearest[0]}'?"


def unknown_name(noun: str, name: str, valid: Iterable[str]) -> InvalidInput:
    """The error for a backend, a policy or another `noun` that does not exist. It lists those that do."""
    shown = name[:_MAX_NAME_CHARS]
    valid_names = sorted(valid)
    listed = ", ".join(valid_names) or "none"
    return InvalidInput(
        f"Unknown {noun}: {shown!r}. Valid {_plural(noun)}: {listed}",
        hint=did_you_mean(shown, valid_names),
        code=f"unknown_{noun}",
    )


def _plural(noun: str) -> str:
    if noun.endswith("y"):
        return noun.removesuffix("y") + "ies"
    return noun + "s"


def describe(error: "ValidationError") -> str:
    """One line for a pydantic error, without the rejected values, which may be large or secret."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_MAX_FAULTS]:
        text = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            text = "unknown field"
        path = ".".join(str(part)[:_MAX_KEY_CHARS] for part in fault["loc"])
        if path:
            text = f"{path}: {text}"
        faults.append(text)
    return "; ".join(faults)
