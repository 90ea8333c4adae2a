"""The store's keys, and the few plain commands that a client sends. Indexes are worked out from the jobs when read."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from shunter.store.database import PREFIX

Hash = dict[str, str]
"""A hash as Redis would hold it. `store/records.py` describes a job's."""


class Keys:
    """Names are those of `store/lua/lib/keys.lua`, without the prefix."""

    def __init__(self) -> None:
        self.jobs: dict[str, Hash] = {}
        """By id, oldest first."""
        self.schedules: dict[str, Hash] = {}
        """By name."""
        self.parts: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        """By a job's id, its parts by name."""
        self.strings: dict[str, str] = {}
        self.hashes: defaultdict[str, Hash] = defaultdict(dict)
        self.sets: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """Sets and sorted sets alike, as each member's score."""
        self.clock_offset_seconds = 0.0

    def now(self) -> float:
        """The time on the fake's clock."""
        return round(time.time() + self.clock_offset_seconds, 6)

    def add(self, key: str, amounts: Mapping[str, float]) -> None:
        """Adds to the fields of a hash of counters."""
        for name, amount in amounts.items():
            total = float(self.hashes[key].get(name, 0)) + amount
            self.hashes[key][name] = f"{total:.15g}"

    def period_keys(self, job: Hash, family: str, period_seconds: int) -> list[str]:
        """The hashes in which a job counts for this hour or day: the fleet's, and its tenant's."""
        number = int(self.now() // period_seconds)
        keys = [f"{family}:{number}"]
        tenant = spec_of(job).get("tenant")
        if tenant:
            keys.append(f"tenant:{tenant}:{family}:{number}")
        for key in keys:
            self.sets["periods"][f"{PREFIX}{key}"] = (number + 1) * period_seconds
        return keys

    def command(self, name: str, key: str, *arguments: Any) -> Any:
        """The reply that redis-py would give."""
        match name, *arguments:
            case ["GET"]:
                return self.strings.get(key)
            case ["HGETALL"]:
                return dict(self._hash(key))
            case ["HGET", field]:
                return self._hash(key).get(field)
            case ["HMGET", *fields]:
                return [self._hash(key).get(field) for field in fields]
            case ["HSET", *pairs]:
                return self.hashes[key].update(zip(pairs[::2], map(str, pairs[1::2]), strict=True))
            case ["UNLINK"]:
                self.hashes.pop(key, None)
                return self.sets.pop(key, None)
            case ["EXPIRE", _]:
                return True
            case _:
                return _set_command(name, self._set(key), arguments)

    def _hash(self, key: str) -> Hash:
        if key.startswith("job:"):
            return self.jobs.get(key.removeprefix("job:"), {})
        return self.hashes.get(key, {})

    def _set(self, key: str) -> Mapping[str, float]:
        match key.split(":", 2):
            case ["ids"]:
                return dict.fromkeys(self.jobs, 0)
            case ["index", "ids_of", tenant]:
                return self._labelled(f"tenant:{tenant}")
            case ["index", "unacknowledged", category]:
                failed = (self.jobs[job_id] for job_id in self._labelled(f"failed_as:{category}"))
                return {job["id"]: float(job["ended"]) for job in failed if "acknowledged" not in labels_of(job)}
            case ["index", *_]:
                return self._labelled(key.removeprefix("index:"))
            case ["running", backend]:
                running = self._labelled("state:running")
                return {job_id: 0 for job_id in running if self.jobs[job_id]["backend"] == backend}
            case ["closed", backend]:
                held = self._labelled("waiting:backend_closed")
                return {job_id: 0 for job_id in held if backend in self.jobs[job_id]["chain"].split(",")}
            case ["schedules"]:
                return dict.fromkeys(self.schedules, 0)
            case ["schedules", "due"]:
                return {name: 0 for name, schedule in self.schedules.items() if "paused" not in schedule}
            case _:
                return self.sets.get(key, {})

    def _labelled(self, label: str) -> dict[str, float]:
        return {job_id: int(job["created"]) for job_id, job in self.jobs.items() if label in labels_of(job)}


def _set_command(name: str, scores: Mapping[str, float], arguments: tuple[Any, ...]) -> Any:
    def in_order() -> list[str]:
        return sorted(scores, key=lambda member: (scores[member], member))

    match name, *arguments:
        case ["ZCARD" | "SCARD"]:
            return len(scores)
        case ["SMEMBERS"]:
            return set(scores)
        case ["SSCAN", *_]:
            return 0, list(scores)
        case ["ZSCORE", member]:
            return scores.get(member)
        case ["ZCOUNT", lowest, highest]:
            return sum(within(score, lowest, highest) for score in scores.values())
        case ["ZRANGE", int(first), int(last)]:
            return in_order()[first : last + 1 or None]
        case ["ZREVRANGE", int(first), int(last)]:
            return in_order()[::-1][first : last + 1 or None]
        case ["ZRANGEBYSCORE", lowest, highest]:
            return [member for member in in_order() if within(scores[member], lowest, highest)]
        case ["ZRANGEBYLEX", start, _end, "LIMIT", 0, int(count)]:  # the store sends it only to look for a prefix
            return sorted(member for member in scores if member.startswith(start[1:]))[:count]
    raise NotImplementedError(f"FakeClient has no stand-in for the command {name}")


def within(score: float, lowest: str | float, highest: str | float) -> bool:
    """Whether a score lies between two bounds as Redis takes them, where `(` leaves the bound itself out."""
    for bound in map(str, (lowest, highest)):
        if bound.startswith("(") and score == float(bound[1:]):
            return False
    return float(str(lowest).lstrip("(")) <= score <= float(str(highest).lstrip("("))


def spec_of(job: Hash) -> dict[str, Any]:
    """The fields of `Job` that the store only keeps."""
    return dict(json.loads(job["spec"]))


def listed(job: Hash, field: str) -> list[str]:
    """A field that holds a list."""
    return [entry for entry in job.get(field, "").split(",") if entry]


def labels_of(job: Hash) -> set[str]:
    """The indexes that list the job now."""
    labels = {*job["labels"].split("\n"), f"state:{job['state']}"}
    if "reason" in job:
        labels.add(f"waiting:{job['reason']}")
    if job["state"] == "failed":
        labels.add(f"failed_as:{json.loads(job['error'])['category']}")
    if job.get("acknowledged_ticket") == job["ticket"]:
        labels.add("acknowledged")
    return labels
