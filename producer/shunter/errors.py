"""What Shunter raises at its callers. A job that fails is not an exception: see `failures`."""

import difflib
from collections.abc import Iterable

from pydantic import ValidationError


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
    code = "invalid_settings"


class JobNotFound(ShunterError, LookupError):
    code = "job_not_found"


class Conflict(ShunterError):
    """The request contradicts what is stored: a reused idempotency key, or a job in the wrong state."""

    code = "conflict"


class StoreUnavailable(ShunterError, ConnectionError):
    """Redis cannot be reached, or cannot take writes."""

    code = "store_unavailable"


def did_you_mean(name: str, valid: Iterable[str]) -> str | None:
    nearest = difflib.get_close_matches(name, list(valid), n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else None


def unknown_name(noun: str, name: str, valid: Iterable[str]) -> InvalidInput:
    names = sorted(valid)
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return InvalidInput(
        f"Unknown {noun}: {name[:200]!r}. Valid {plural}: {', '.join(names) or 'none'}",
        hint=did_you_mean(name[:200], names),
        code=f"unknown_{noun}",
    )


def describe(error: ValidationError) -> str:
    """One line for a pydantic error, without the rejected values, which may be large or secret."""
    faults = []
    for fault in error.errors()[:5]:
        path = ".".join(str(part)[:60] for part in fault["loc"])
        text = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{path}: {text}" if path else text)
    return "; ".join(faults)
