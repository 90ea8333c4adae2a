"""The fleet as a whole: its workers, its backends' health, and its figures."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import redis

from shunter.model.fleet import (
    ArchiveStatus,
    BackendStatus,
    ErrorGroup,
    Overview,
    RedisMemory,
    Withheld,
    WorkerInfo,
)
from shunter.model.job import State
from shunter.store import counters
from shunter.store.connection import translated
from shunter.store.database import PREFIX, Database
from shunter.store.records import to_fields

_HOUR_SECONDS = 3600
_TENANTS_FROM = 10**15  # the scores of tenants' jobs in a line, as in turns.lua
_PRIORITY_SEPARATOR = "\x06\x16"  # in the name of a lane, as kombu writes it


class Fleet:
    """What workers publish about themselves, and what operators read and change."""

    _key_prefix = ""
    _line_suffix = ""

    def __init__(self, database: Database) -> None:
        self._database = database

    def announce(self, worker: WorkerInfo, limits: Mapping[str, int | None], seconds: float) -> None:
        """Says that a worker is alive for the next `seconds`, and what `max_concurrency` it sets for each backend."""
        pairs = []
        for backend, limit in limits.items():
            pairs += [backend, str(limit or "")]
        lasting = int(not worker.private)
        self._database.run("announce", worker.name, worker.model_dump_json(), seconds, lasting, *pairs)

    def leave(self, worker: str, own_queues: Iterable[str] = ()) -> None:
        """Withdraws a worker, and the private queues that only it served. Their unfinished jobs move to `default`."""
        self._database.pipeline(("ZREM", "alive", worker), ("HDEL", "workers", worker), ("DEL", f"faults:{worker}"))
        with translated(self._database.url):
            for queue in own_queues:
                bindings = (f"_kombu.binding.shunter.{queue}", f"_kombu.binding_permanent.shunter.{queue}")
                self._database.redis.delete(*bindings)
                cursor = "0"
                while cursor:
                    cursor = self._database.run("leave_queue", queue, cursor)

    def workers(self) -> tuple[list[WorkerInfo], WorkerInfo | None]:
        """The live workers, and the one that published last, alive or not."""
        latest, *published = self._database.run("workers")
        alive = [_to_worker(info, faults) for info, faults in published]
        alive.sort(key=lambda worker: worker.name)
        if not latest:
            return alive, None
        return alive, WorkerInfo.model_validate_json(latest)

    def pause(self, backend: str, reason: str) -> None:
        """Stops new attempts on a backend until it is resumed. `reason` must not be empty."""
        self._switch(backend, reason)

    def resume(self, backend: str, *, pause_only: bool = False) -> None:
        """Opens a backend, whether it was paused, or closed for the fleet or on a host, and wakes its jobs."""
        self._switch(backend, "", pause_only=pause_only)

    def _switch(self, backend: str, pause_reason: str, *, pause_only: bool = False) -> None:
        self._database.run("pause", backend, pause_reason, int(pause_only))
        after = "-1"
        while after:
            after = self._database.run("reword_waits", backend, after)

    def backends(self, names: Iterable[str]) -> list[BackendStatus]:
        """The named backends, and any other that is paused or has jobs waiting for it."""
        wanted = set(names)
        [stored] = self._database.pipeline(("SMEMBERS", "backends"))
        statuses = []
        for name in sorted(wanted | set(stored)):
            status = self.backend(name)
            if name in wanted or status.waiting or status.state == "paused":
                statuses.append(status)
        return statuses

    def backend(self, name: str) -> BackendStatus:
        """One backend's status. A backend of which nothing is stored is open."""
        health, running, waiting_to_reopen, waiting_for_slot = self._database.pipeline(
            ("HGETALL", f"backend:{name}"),
            ("SCARD", f"running:{name}"),
            ("ZCARD", f"closed:{name}"),
            ("ZCARD", f"full:{name}"),
        )
        status = {
            "name": name,
            "running": running,
            "waiting": waiting_to_reopen + waiting_for_slot,
            "max_concurrency": health.get("limit"),
        }
        if "paused" in health:
            status["state"] = "paused"
            status["reason"] = "paused"
            status["message"] = health["paused"]
            if "closed" in health:
                status["closure"] = {
                    "reason": health["closed"],
                    "message": health.get("message"),
                    "reopens_at": health.get("reopens_at"),
                }
        elif "closed" in health:
            status["state"] = "probing" if "probe" in health else "closed"
            status["reason"] = health["closed"]
            for field in ("message", "reopens_at", "probe_at"):
                status[field] = health.get(field)
        return BackendStatus.model_validate(status)

    def spent_tenants(self) -> dict[str, str]:
        """The tenants that have reached a daily limit today, each with that limit in words."""
        return dict(to_fields(self._database.run("spent_tenants")))

    def unsupported(self) -> list[tuple[int, str]]:
        """For each line of jobs that wait for a worker with their features: how many, and the id of the first."""
        [lines] = self._database.pipeline(("SMEMBERS", "unsupported"))
        commands: list[tuple[str | float, ...]] = []
        for line in sorted(lines):
            commands += [("ZCARD", line + self._line_suffix), ("ZRANGE", line + self._line_suffix, 0, 0)]
        replies = self._database.pipeline(*commands)
        return [(count, ids[0]) for count, ids in zip(replies[::2], replies[1::2], strict=True) if count and ids]

    def overview(self) -> Overview:
        """The fleet's figures. Jobs in a state that only a later release knows are not counted."""
        *counts, stats, lanes, webhooks, failed_webhooks = self._database.pipeline(
            *(("ZCARD", f"index:state:{state}") for state in State),
            ("HGETALL", "stats"),
            ("SMEMBERS", "lanes"),
            ("ZCARD", "webhooks"),
            ("ZCARD", "index:webhook:failed"),
        )
        awaiting_approval, pending_publications, failed_publications = self._database.pipeline(
            ("ZCARD", "index:waiting:approval"),
            ("ZCARD", "index:waiting:publication"),
            ("ZCARD", "index:publication:failed"),
        )
        schedules, failing = self._database.pipeline(("ZCARD", "schedules:due"), ("SCARD", "schedules:failing"))
        depths: Counter[str] = Counter()
        next_in_line = []
        for lane in lanes:
            depth, first_ids, first_of_tenants = self._database.pipeline(
                ("ZCARD", f"sent:{lane}"),
                ("ZRANGE", f"sent:{lane}", 0, 0),
                ("ZRANGEBYSCORE", f"sent:{lane}", _TENANTS_FROM, "+inf", "LIMIT", 0, 1),
            )
            queue, _, _priority = lane.removeprefix("shunter.").partition(_PRIORITY_SEPARATOR)
            if depth:
                depths[queue] += depth
            next_in_line += [*first_ids, *first_of_tenants]
        return Overview(
            jobs=dict(zip(State, counts, strict=True)),
            queues=dict(depths),
            oldest_queued_seconds=self._longest_wait_seconds(next_in_line),
            undelivered_webhooks=webhooks,
            failed_webhooks=failed_webhooks,
            awaiting_approval=awaiting_approval,
            pending_publications=pending_publications,
            failed_publications=failed_publications,
            totals=counters.read_totals(stats),
            archive=self.archive(),
            memory=self.memory(),
            active_schedules=schedules,
            failing_schedules=failing,
        )

    def archive(self) -> ArchiveStatus | None:
        """How the archive is keeping up; None if no worker has used one."""
        reply = self._database.run("archive_status")
        if not reply:
            return None
        description, backlog, lag_seconds, to_erase, error = reply
        url = json.loads(description)["url"]
        return ArchiveStatus(url=url, backlog=backlog, lag_seconds=lag_seconds, to_erase=to_erase, error=error or None)

    def _longest_wait_seconds(self, job_ids: list[str]) -> float:
        stored = self._database.pipeline(*(("HGET", f"job:{job_id}", "queued") for job_id in job_ids))
        queued_at = [float(moment) for moment in stored if moment]
        if not queued_at:
            return 0
        return max(0.0, self.clock_seconds() - min(queued_at))

    def errors(self, since: datetime) -> list[ErrorGroup]:
        """Failures by category and backend, from the start of the hour that `since` is in."""
        [keys] = self._database.pipeline(("ZRANGEBYSCORE", "periods", f"({since.timestamp()}", "+inf"))
        family = f"{self._key_prefix}errors"
        prefix = f"{PREFIX}{family}:"
        suffixes = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        hours = [int(suffix) for suffix in suffixes if suffix.isdigit()]
        hashes = self._database.pipeline(*(("HGETALL", f"{family}:{hour}") for hour in hours))
        starts = [datetime.fromtimestamp(hour * _HOUR_SECONDS, UTC) for hour in hours]
        return counters.read_errors(dict(zip(starts, hashes, strict=True)))

    def clock_seconds(self) -> float:
        """The time on Redis's clock, which every stored time is on."""
        with translated(self._database.url):
            seconds, microseconds = self._database.redis.time()
        return seconds + microseconds / 1e6

    def memory(self) -> RedisMemory | None:
        """How full Redis is; None if it does not tell."""
        info = self.server()
        if "used_memory" not in info:
            return None
        used_bytes = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
        limit_bytes = info.get("maxmemory") or None
        headroom_bytes = None
        if limit_bytes:
            headroom_bytes = max(0, limit_bytes - used_bytes)
        return RedisMemory(
            used_bytes=used_bytes,
            limit_bytes=limit_bytes,
            headroom_bytes=headroom_bytes,
            eviction_policy=info.get("maxmemory_policy", "noeviction"),
        )

    def server(self) -> dict[str, Any]:
        """Redis's INFO; empty where a hosted Redis forbids the command."""
        with translated(self._database.url), suppress(redis.ResponseError):
            return dict(self._database.redis.info())
        return {}


def _to_worker(published: str, faults: list[str]) -> WorkerInfo:
    """What a worker published, and what its failed attempts have shown."""
    worker = WorkerInfo.model_validate_json(published)
    withheld = list(worker.withheld)
    for need, stored in sorted(to_fields(faults).items()):
        scope, _, name = need.partition(":")
        fault = json.loads(stored)
        shown = {field: fault[field] for field in ("message", "since", "retry_at")}
        withheld.append(Withheld(scope=scope, name=name or None, **shown))
    return worker.model_copy(update={"withheld": tuple(withheld)})
