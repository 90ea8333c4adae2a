"""A figure, and the fleet that each measure runs on."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: float | None
    """The most that it may be. None for one that is only shown for comparison."""
    detail: str

    @property
    def met(self) -> bool:
        return self.target is None or self.value <= self.target

    def __str__(self) -> str:
        verdict = ""
        if self.target is not None:
            verdict = f"at most {self.target:g}: {'ok' if self.met else 'MISSED'}"
        return f"{self.name:<58}{self.value:>6.3g}  {verdict:<20}({self.detail})"


@contextlib.contextmanager
def fleet_and_repos(files: int = 1) -> Iterator[tuple[Fleet, dict[str, object]]]:
    """A fleet with a Redis of its own, and the `repos` setting for a repository `r` of that many files."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer())
        fleet = Fleet(folder / "fleet", redis)
        contents = {f"src/{number // 50}/{number}.txt": f"{number}\n" * 400 for number in range(files)}
        try:
            yield fleet, {"r": {"url": str(make_repo(folder / "repo", contents))}}
        finally:
            with contextlib.redirect_stdout(io.StringIO()):  # a fleet prints its logs as it closes
                fleet.__exit__()
