"""The jobs of a run, and the settings of the workers that run them."""

import functools
import random
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tests.support.agents import agent
from tests.support.repos import make_repo
from tests.support.resumable_agent import TOKENS_A_CALL, resumable_agent

Kind = Literal["plain", "large", "resumable"]

EDITS = 4
"""How many steps a resumable job has. Each makes one file."""
MAX_CONCURRENCY = {"second": 8}
"""By backend."""
MAX_RUNNING = {"big": 8, "small": 3}
"""By tenant."""
THRIFTY = "thrifty"
"""A tenant whose daily tokens pay for half of its jobs. They run one by one, so each start has a known bill."""

_KINDS = {"plain": 85, "large": 10, "resumable": 5}
_FAULTS = {"crash": 10, "overloaded": 10, "empty": 10, "hang": 2, "quota": 1}
_ENDINGS = {"ok": 92, "detach": 4, "slow": 3, "refuse": 1}
_RESUMABLE_FAULTS = {"crash": 1, "limited": 1}
_RESUMABLE_ENDINGS = {"ok": 2, "slow": 1}
_TENANTS = {None: 70, "big": 22, "small": 8}
_LOCKS = {None: 94, "a": 3, "b": 3}
_PROMPT_BYTES = 20_000
_LOG_BYTES = 600_000
_PATCH_BYTES = 50_000


@dataclass(frozen=True)
class Plan:
    """One job, and what its agent does at each attempt. The last step repeats."""

    name: str
    steps: tuple[str, ...]
    kind: Kind = "plain"
    has_repo: bool = False
    after: str | None = None
    delay_seconds: float = 0
    tenant: str | None = None
    lock: str | None = None

    @property
    def prompt(self) -> str:
        line = " ".join(("plan", self.name, *self.steps))
        if self.kind == "large":
            return f"{line}\n{_text(self.name, _PROMPT_BYTES)}"
        return line

    def request(self, after_id: str | None) -> dict[str, object]:
        request = {"prompt": self.prompt, "idempotency_key": self.name, "after": after_id, "delay": self.delay_seconds}
        request |= {"tenant": self.tenant, "lock": self.lock}
        if self.kind != "plain":
            request["access"] = "edit"
        if self.kind == "resumable":
            request["chain"] = "resumable"
        if self.has_repo:
            request["repo"] = "r"
        return request


def plans(count: int, chance: random.Random) -> list[Plan]:
    """Every hundred jobs hold each kind in its exact share."""
    kinds = [kind for kind, share in _KINDS.items() for _ in range(share)]
    chance.shuffle(kinds)
    made: dict[str, Plan] = {}
    for number in range(count):
        plan = _plan(number, kinds[number % len(kinds)], chance)
        [tenant] = chance.choices(list(_TENANTS), list(_TENANTS.values()))
        [lock] = chance.choices(list(_LOCKS), list(_LOCKS.values()))
        if plan.after:
            tenant = made[plan.after].tenant
        made[plan.name] = replace(plan, tenant=tenant, lock=lock)
    return list(made.values())


def thrifty_plans(jobs: int) -> list[Plan]:
    """They come on top of a run's `jobs`, since half of them are held until they are cancelled."""
    return [Plan(f"thrifty-{number}", ("ok",), "resumable", tenant=THRIFTY) for number in range(4 + jobs // 200)]


def daily_tokens(jobs: int) -> int:
    """The thrifty tenant's limit."""
    return len(thrifty_plans(jobs)) // 2 * (EDITS + 1) * TOKENS_A_CALL


def _plan(number: int, kind: Kind, chance: random.Random) -> Plan:
    def pick(weights: dict[str, int], how_many: int = 1) -> list[str]:
        return chance.choices(list(weights), list(weights.values()), k=how_many)

    name = f"job-{number}"
    if kind == "resumable":
        steps = (*pick(_RESUMABLE_FAULTS, chance.choice((0, 0, 1, 2))), *pick(_RESUMABLE_ENDINGS))
        return Plan(name, steps, kind, has_repo=chance.random() < 0.3)

    faults = pick(_FAULTS, chance.choices((0, 1, 2), (85, 10, 5))[0])
    if kind == "large":
        plan = Plan(name, (*faults, "large"), kind, has_repo=True)
    else:
        plan = Plan(name, (*faults, *pick(_ENDINGS)))
    if kind == "plain" and number and chance.random() < 0.05:
        plan = replace(plan, after=f"job-{chance.randrange(max(0, number - 50), number)}")
    if chance.random() < 0.02:
        plan = replace(plan, delay_seconds=2)
    return plan


def log_of(name: str) -> str:
    """What a large job's agent prints."""
    return f"{name}\n{_shared_text(_LOG_BYTES)}"


def change_of(name: str) -> str:
    """The file that a large job's agent adds."""
    return f"{name}\n{_shared_text(_PATCH_BYTES)}"


def _text(seed: str, size: int) -> str:
    return random.Random(seed).randbytes(size // 2).hex("\n", 50) + "\n"


@functools.cache
def _shared_text(size: int) -> str:
    return _text(str(size), size)


def prepare(folder: Path) -> None:
    """Makes what the agents need."""
    (folder / "locks").mkdir(parents=True)
    (folder / "ledger").touch()
    (folder / "log.txt").write_text(_shared_text(_LOG_BYTES))
    (folder / "change.txt").write_text(_shared_text(_PATCH_BYTES))
    make_repo(folder / "repo", {"README": "text\n"})


def settings(folder: Path, jobs: int, slots: int, lease_seconds: int) -> dict[str, object]:
    """Every wait is short, so that a run of minutes meets as many faults as a fleet does in months."""

    def script(name: str) -> list[str]:
        return ["bash", str(Path(__file__).with_name(name)), str(folder), str(lease_seconds)]

    flaky = {"type": "command", "command": script("agent.sh")}
    return {
        "backends": {
            "first": flaky,
            "second": flaky | {"max_concurrency": MAX_CONCURRENCY["second"]},
            "resumable": resumable_agent([{"steps": f"exec {shlex.join(script('step.sh'))}", "count": EDITS}]),
            "clock": agent("echo tick"),
        },
        "chain": ["first", "second"],
        "repos": {"r": {"url": str(folder / "repo")}},
        "tenants": {
            "big": {"weight": 3, "max_running": MAX_RUNNING["big"]},
            "small": {"max_running": MAX_RUNNING["small"]},
            THRIFTY: {"max_running": 1, "daily_tokens": daily_tokens(jobs)},
        },
        "concurrency": slots,
        "lease_seconds": lease_seconds,
        "drain_seconds": 1,
        "retry": {"attempts": 4, "backoff_seconds": 0.2},
        "timeouts": {"silence_seconds": lease_seconds + 1},
        "policy": {category: {"close_seconds": 1} for category in ("quota", "overloaded", "auth")},
    }
