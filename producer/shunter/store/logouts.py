"""The dashboard's sessions that were ended before they expired, so that every replica refuses them."""

from shunter.store.database import PREFIX, Database


class Logouts:
    """Sessions are signed cookies, so only the ended ones need storing."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, session_id: str, seconds: int) -> None:
        """Remembers the session for `seconds`, by when its cookie has expired anyway."""
        self._database.write_even_when_full("SET", f"{PREFIX}logout:{session_id}", 1, "EX", seconds)

    def has(self, session_id: str) -> bool:
        """Whether the session was ended."""
        [count] = self._database.pipeline(("EXISTS", f"logout:{session_id}"))
        return bool(count)
