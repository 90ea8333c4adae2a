"""What this process's Redis user may do. `lua/lib/access.lua` checks what the store's own scripts need."""

from collections.abc import Iterable, Sequence

from shunter.store.connection import address, forbidden
from shunter.store.database import Database


def refused(database: Database, commands: Sequence[str]) -> list[str]:
    """Those of the commands, each a line of words, that the ACL forbids. Raises if the user cannot change the store."""
    answers = database.run("check_access", *commands)
    return [command for command, allowed in zip(commands, answers, strict=True) if not allowed]


def require(database: Database, commands: Iterable[str]) -> None:
    """Raises unless the user may change the store and run these commands."""
    lacking = refused(database, list(commands))
    if lacking:
        raise forbidden(address(database.url), ", ".join(lacking))
