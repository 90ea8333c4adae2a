"""Runs the Lua scripts beside this file. Each is one atomic step; `lua/lib/keys.lua` lists every key."""

import functools
import hashlib
import re
from importlib.resources import files
from typing import Any

import redis
from redis.exceptions import NoScriptError

from shunter.store.connection import make_pool, translated
from shunter.store.redis_py import get_connection

PREFIX = "shunter:"
"""What every key of the store begins with."""

_USES = re.compile(r"^-- uses: (.*)$", re.MULTILINE)


class Database:
    """One Redis, shared by the parts of the store. Safe to use from many threads."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = redis.Redis(connection_pool=make_pool(url))

    def run(self, script: str, *args: str | bytes | float) -> Any:
        """Runs `lua/SCRIPT.lua`, whose first lines say what it takes and returns."""
        return self._evaluate(script, args, raw=False)

    def run_raw(self, script: str, *args: str | float) -> Any:
        """Like `run`, for a reply that need not be text: its strings come as bytes."""
        return self._evaluate(script, args, raw=True)

    def _evaluate(self, script: str, args: tuple[str | bytes | float, ...], *, raw: bool) -> Any:
        """Not by redis-py's script objects: they need SCRIPT LOAD, which an ACL that suits 7963fd4 may not allow."""
        with translated(self.url):
            try:
                return self._call("EVALSHA", _digest(script), 0, *args, raw=raw)
            except NoScriptError:
                return self._call("EVAL", _source(script), 0, *args, raw=raw)

    def _call(self, *command: str | bytes | float, raw: bool) -> Any:
        """On a connection of the pool. The client's retries, metrics and parsers would only add to each job's cost."""
        pool = self.redis.connection_pool
        connection = get_connection(pool)
        try:
            connection.send_command(*command)
            return connection.read_response(disable_decoding=raw)
        finally:
            pool.release(connection)

    def write_even_when_full(self, *command: str | float) -> None:
        """Runs a command that a full Redis would refuse, for accepted work. Its key is given in full."""
        self.run("write_even_when_full", *command)

    def pipeline(self, *commands: tuple[str | float, ...]) -> list[Any]:
        """Runs commands in one round trip, not atomically. The second word of each is a key, without the prefix."""
        with translated(self.url), self.redis.pipeline(transaction=False) as pipeline:
            for command, key, *rest in commands:
                pipeline.execute_command(command, f"{PREFIX}{key}", *rest)  # type: ignore[no-untyped-call]
            return pipeline.execute()

    def close(self) -> None:
        """Closes every connection, including those in use."""
        self.redis.connection_pool.disconnect()


@functools.cache
def _digest(script: str) -> str:
    """The name by which Redis remembers a script that it has run."""
    return hashlib.sha1(_source(script).encode(), usedforsecurity=False).hexdigest()


@functools.cache
def _source(script: str) -> str:
    """A script with the libraries that it needs, since Lua in Redis cannot import.

    Each file names its own libraries in a `-- uses:` line. A library comes once, before the first file that uses it.
    """
    folder = files("shunter.store") / "lua"
    seen: set[str] = set()
    parts: list[str] = []

    def include(path: str) -> None:
        if path in seen:
            return
        seen.add(path)
        text = folder.joinpath(f"{path}.lua").read_text()
        for line in _USES.findall(text):
            for library in line.split():
                include(f"lib/{library}")
        parts.append(text)

    include("lib/common")
    include(script)
    return "".join(parts)
