"""The Lua scripts beside this file. Each is one atomic step; `lua/lib/keys.lua` lists every key."""

import functools
import hashlib
import re
from importlib.resources import files
from typing import Any

import redis
from redis.exceptions import NoScriptError

from shunter.store.connection import make_pool, translated

PREFIX = "shunter:"


@functools.cache
def _script(name: str) -> tuple[str, str]:
    """A script's hash and source, with the libraries that its `-- uses:` line names put before it."""
    folder = files("shunter.store") / "lua"
    body = (folder / f"{name}.lua").read_text()
    uses = re.search(r"^-- uses: (.*)$", body, re.MULTILINE)
    libraries = ["keys", *(uses[1].split() if uses else [])]
    source = "".join((folder / "lib" / f"{library}.lua").read_text() for library in libraries) + body
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


class Database:
    """One Redis, shared by the parts of the store. Safe to use from many threads."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = redis.Redis(connection_pool=make_pool(url))

    def run(self, script: str, *args: str | float) -> Any:
        digest, source = _script(script)
        with translated(self.url):
            try:
                return self.redis.evalsha(digest, 0, *args)
            except NoScriptError:
                return self.redis.eval(source, 0, *args)

    def pipeline(self, *commands: tuple[str | float, ...]) -> list[Any]:
        """Runs commands in one round trip. The second word of each is a key, given without the prefix."""
        with translated(self.url), self.redis.pipeline(transaction=False) as pipeline:
            for command, key, *rest in commands:
                pipeline.execute_command(command, f"{PREFIX}{key}", *rest)  # type: ignore[no-untyped-call]
            return pipeline.execute()

    def close(self) -> None:
        self.redis.connection_pool.disconnect()
