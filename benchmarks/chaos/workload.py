"""The jobs of a run, and the settings of the workers that run them."""

import random
from dataclasses import dataclass
from pathlib import Path

LEASE_SECONDS = 3
_FAULTS = {"crash": 10, "overloaded": 10, "empty": 10, "hang": 2, "quota": 1}
_ENDINGS = {"ok": 92, "detach": 4, "slow": 3, "refuse": 1}


@dataclass(frozen=True)
class Plan:
    """What one job's agent does at each attempt. The last step repeats."""

    name: str
    steps: tuple[str, ...]
    after: str | None
    delay_seconds: float

    @property
    def prompt(self) -> str:
        return " ".join(("plan", self.name, *self.steps))


def plans(count: int, chance: random.Random) -> list[Plan]:
    def pick(weights: dict[str, int], how_many: int) -> list[str]:
        return chance.choices(list(weights), list(weights.values()), k=how_many)

    return [
        Plan(
            name=f"job-{number}",
            steps=(*pick(_FAULTS, chance.choices((0, 1, 2), (85, 10, 5))[0]), *pick(_ENDINGS, 1)),
            after=f"job-{chance.randrange(max(0, number - 50), number)}" if number and chance.random() < 0.05 else None,
            delay_seconds=2 if chance.random() < 0.02 else 0,
        )
        for number in range(count)
    ]


def settings(ledger_folder: Path, slots: int) -> dict[str, object]:
    """Every wait is short, so that a run of minutes meets as many faults as a fleet does in months."""
    agent = {"type": "command", "command": ["bash", str(Path(__file__).with_name("agent.sh")), str(ledger_folder)]}
    return {
        "backends": {"first": agent, "second": agent | {"max_concurrency": 8}},
        "concurrency": slots,
        "lease_seconds": LEASE_SECONDS,
        "drain_seconds": 1,
        "retry": {"attempts": 4, "backoff_seconds": 0.2},
        "timeouts": {"silence_seconds": 4},
        "policy": {"quota": {"close_seconds": 1}, "overloaded": {"close_seconds": 1}},
    }
