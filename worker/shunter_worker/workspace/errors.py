"""What went wrong with a workspace, as one line that is safe to store."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self
from urllib.parse import unquote

from shunter.errors import ShunterError
from shunter.model.failures import Category, Failure
from shunter.text import preview

_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO}
# What git says of a fault that may pass: the network, a busy server, or a host that is short of something.
_TRANSIENT = re.compile(
    r"could ?n.t (resolve (host|proxy)|connect)|failed to connect|unable to (connect|look up)|timed out|too slow"
    r"|connection (refused|reset|closed)|(network|host) is (unreachable|down)|no route to host"
    r"|(returned error:|HTTP|response) (408|429|5\d\d)|early EOF|unexpected (disconnect|eof)|hung up unexpectedly"
    r"|RPC failed|empty reply|(recv|send) failure|transfer closed|broken pipe|non-properly terminated|SSL_ERROR_SYSCALL"
    r"|no space left|out of diskspace|quota exceeded|out of memory|cannot allocate|cannot fork|too many open files"
    r"|temporary failure|temporarily unavailable"
    r"|unable to write (new.index )?file",  # all that a checkout says of a full disk
    re.IGNORECASE,
)
# A refusal often ends in "hung up unexpectedly" too, and will not pass.
_REFUSED = re.compile(r"(returned error:|HTTP) 40[134]|authentication failed|permission denied", re.IGNORECASE)
_ADVICE = ("hint:", "warning:", "Please make sure you have", "and the repository exists")
# Around a refused push, these would crowd out the remote's reason.
_FILLER = re.compile(r"remote:( error:)?|To \S+|failed to push some refs to .*")


class WorkspaceError(ShunterError):
    """A folder, a fetch or a checkout failed. `failure` is what the attempt records."""

    code = "workspace"

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message, hint=failure.hint)
        self.failure = failure

    @classmethod
    def of(cls, message: str, *, retryable: bool = False, hint: str | None = None) -> Self:
        """A `workspace` failure, with its message cut to one short line."""
        return cls(Failure.of(Category.WORKSPACE, preview(message, 500), retryable=retryable, hint=hint))


class NoSuchRef(WorkspaceError):
    """The repository answered, and has nothing of that name."""


class WorkspaceStopped(WorkspaceError):
    """The caller's `should_stop` asked for it."""


def stopped() -> WorkspaceStopped:
    """The error for work that `should_stop` ended."""
    return WorkspaceStopped.of("Stopped while the checkout was being prepared", retryable=True)


def too_large(message: str) -> WorkspaceError:
    """The error for changes that are past the limit on patches."""
    hint = "Raise limits.patch_bytes, add build output to .gitignore, or split the task."
    return WorkspaceError(Failure.of(Category.LIMIT, message, hint=hint))


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the system's errors into ours. `action` completes "Cannot ..." in the message."""
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        message = f"Cannot {action}: {error.strerror or error}{place}"
        raise WorkspaceError.of(message, retryable=error.errno in _SHORTAGES) from None


def is_transient(complaint: str) -> bool:
    """Whether git might succeed if it were simply run again."""
    return bool(_TRANSIENT.search(complaint)) and not _REFUSED.search(complaint)


def gist(stderr: str) -> str:
    """Git's complaint without its advice."""
    stderr = stderr.replace("\0", "")  # a remote ends its last words with one
    lines = [line.strip().removeprefix("fatal: ").removeprefix("error: ") for line in stderr.splitlines()]
    complaints = [line for line in lines if line and not line.startswith(_ADVICE) and not _FILLER.fullmatch(line)]
    return "; ".join(complaints[-4:])


def redact(text: str, url: str) -> str:
    """The text without the URL's user, password and query, even where git quotes only a part of them."""
    text = re.sub(r"(?<=://)[^\s'\"]*@", "", text)
    text = re.sub(r"(://[^\s'\"?]*)\?[^\s'\"]*", r"\1", text)
    if "://" not in url:
        return text
    for secret in sorted(_secret_parts(url), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
    return text


def _secret_parts(url: str) -> set[str]:
    """The URL's login, whole and in pieces, and its query's values, both as written and decoded."""
    login, _, address = url.partition("://")[2].rpartition("@")
    query = address.partition("?")[2]
    parts = {login, *re.split("[:/@?#]", login)}
    parts |= {pair.rpartition("=")[2] for pair in query.split("&")}
    parts |= {unquote(part) for part in parts}
    return parts - {"", "git"}  # the usual SSH user, and a word in most of git's messages
