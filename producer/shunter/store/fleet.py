"""The fleet as a whole: its workers, its backends' health, and its figures."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import redis

from shunter.model.fleet import BackendStatus, ErrorGroup, Overview, UsageRow, WorkerInfo
from shunter.model.job import State
from shunter.store import counters
from shunter.store.connection import translated
from shunter.store.database import PREFIX, Database
from shunter.store.records import to_failure

_HOUR, _DAY = 3600, 86400


class Fleet:
    def __init__(self, database: Database) -> None:
        self._database = database

    def announce(self, worker: WorkerInfo, limits: Mapping[str, int | None], seconds: float) -> None:
        pairs = [part for name, limit in limits.items() for part in (name, str(limit or ""))]
        self._database.run("announce", worker.name, worker.model_dump_json(), seconds, int(not worker.private), *pairs)

    def leave(self, worker: str, own_queues: Iterable[str] = ()) -> None:
        """Withdraws a worker, and Celery's bindings for queues that only it served."""
        self._database.pipeline(("ZREM", "alive", worker), ("HDEL", "workers", worker))
        with translated(self._database.url):
            for queue in own_queues:
                self._database.redis.delete(*(f"_kombu.binding{kind}.shunter.{queue}" for kind in ("", "_permanent")))

    def workers(self) -> tuple[list[WorkerInfo], WorkerInfo | None]:
        """The live workers, and the one that published last, alive or not."""
        latest, *alive = self._database.run("workers")
        parse = WorkerInfo.model_validate_json
        return sorted(map(parse, alive), key=lambda worker: worker.name), parse(latest) if latest else None

    def pause(self, backend: str, reason: str) -> None:
        self._database.run("pause", backend, reason)

    def resume(self, backend: str) -> None:
        self._database.run("pause", backend, "")

    def backends(self, names: Iterable[str]) -> list[BackendStatus]:
        """The named backends, and any other that is paused or has jobs waiting for it."""
        wanted = set(names)
        [stored] = self._database.pipeline(("SMEMBERS", "backends"))
        statuses = map(self.backend, sorted(wanted | set(stored)))
        return [status for status in statuses if status.name in wanted or status.waiting or status.state == "paused"]

    def backend(self, name: str) -> BackendStatus:
        health, running, closed, full = self._database.pipeline(
            ("HGETALL", f"backend:{name}"),
            ("SCARD", f"running:{name}"),
            ("ZCARD", f"closed:{name}"),
            ("ZCARD", f"full:{name}"),
        )
        status = {"name": name, "running": running, "waiting": closed + full, "max_concurrency": health.get("limit")}
        if "paused" in health:
            status |= {"state": "paused", "reason": "paused", "message": health["paused"]}
        elif "closed" in health:
            status |= {name: health[name] for name in ("message", "reopens_at", "probe_at")}
            status |= {"state": "probing" if "probe" in health else "closed", "reason": health["closed"]}
        return BackendStatus.model_validate(status)

    def overview(self) -> Overview:
        *counts, stats, lanes, webhooks, failed_webhooks = self._database.pipeline(
            *(("ZCARD", f"index:state:{state}") for state in State),
            ("HGETALL", "stats"),
            ("SMEMBERS", "lanes"),
            ("ZCARD", "webhooks"),
            ("ZCARD", "index:webhook:failed"),
        )
        depths: Counter[str] = Counter()
        queued_at = []
        for lane in lanes:
            depth, first = self._database.pipeline(("ZCARD", f"sent:{lane}"), ("ZRANGE", f"sent:{lane}", 0, 0))
            depths[lane.removeprefix("shunter.").partition("\x06")[0]] += depth
            queued_at += self._database.pipeline(*(("HGET", f"job:{id}", "queued") for id in first))
        oldest = min((float(moment) for moment in queued_at if moment), default=None)
        return Overview(
            jobs=dict(zip(State, counts, strict=True)),
            queues=dict(+depths),
            oldest_queued_seconds=max(0.0, time.time() - oldest) if oldest else 0,
            undelivered_webhooks=webhooks,
            failed_webhooks=failed_webhooks,
            totals=counters.read_totals(stats),
        )

    def errors(self, since: datetime) -> list[ErrorGroup]:
        groups: dict[tuple[str, str], dict[str, Any]] = defaultdict(lambda: {"count": 0, "hourly": {}})
        for hour, fields in self._periods("errors", _HOUR, since):
            for field, value in fields.items():
                part, category, backend = field.split("|")
                group = groups[category, backend]
                if part == "count":
                    group["count"] += int(value)
                    group["hourly"][hour] = int(value)
                else:
                    job_id, _, stored = value.partition("|")
                    failure = to_failure(stored)
                    group |= {"example_job": job_id, "example": failure.message, "hint": failure.hint}
        found = [
            ErrorGroup.model_validate(group | {"category": category, "backend": backend or None})
            for (category, backend), group in groups.items()
        ]
        return sorted(found, key=lambda group: (-group.count, group.category, group.backend or ""))

    def usage(self, since: datetime) -> list[UsageRow]:
        """One row for each day, backend and tag, and one with no tag that counts every job."""
        rows: dict[tuple[datetime, str, str], dict[str, float]] = defaultdict(dict)
        for day, fields in self._periods("usage", _DAY, since):
            for field, amount in fields.items():
                measure, backend, tag = field.split("|", 2)
                rows[day, backend, tag][measure] = float(amount)
        return [
            UsageRow.model_validate({"day": day.date(), "backend": backend, "tag": tag or None, **measures})
            for (day, backend, tag), measures in sorted(rows.items())
        ]

    def _periods(self, family: str, seconds: int, since: datetime) -> list[tuple[datetime, dict[str, str]]]:
        [keys] = self._database.pipeline(("ZRANGEBYSCORE", "periods", f"({since.timestamp()}", "+inf"))
        numbers = [int(key.rpartition(":")[2]) for key in keys if key.startswith(f"{PREFIX}{family}:")]
        hashes = self._database.pipeline(*(("HGETALL", f"{family}:{number}") for number in numbers))
        return [(datetime.fromtimestamp(n * seconds, UTC), fields) for n, fields in zip(numbers, hashes, strict=True)]

    def server(self) -> dict[str, Any]:
        """Redis's INFO; empty where a hosted Redis forbids the command."""
        with translated(self._database.url), suppress(redis.ResponseError):
            return dict(self._database.redis.info())
        return {}
