"""A job's hash in Redis, and the `Job` that it stands for.

Fixed at submit: id, kind, prompt, spec (JSON: the `Job` fields that Lua never reads), priority, created
(microseconds), lifetime, key, fingerprint, flight, after, needs, references, webhook_url.
Its place: state, ticket, queue, chain, route (the backends still to try), labels, not_before, deadline, queued, lane,
reason, wait_detail, wait_until, parked, called, cancel, base_commit, webhook, webhook_event.
Its attempts: attempts (how many), round (how many came before the latest operator's retry), attempt:N, outcome:N,
backend, started, retries, lease, recorded, said.
Its end: ended, result, error. Its history: events (how many), event:N.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shunter.model.failures import Category, Failure
from shunter.model.job import Job

Fields = Mapping[str, str]


@dataclass(frozen=True)
class NewJob:
    """A checked request, ready to store."""

    id: str
    kind: str
    prompt: str
    spec: Mapping[str, Any]
    chain: Sequence[str]
    queue: str
    priority: int
    lifetime_seconds: float
    delay_seconds: float = 0
    labels: Sequence[str] = ()
    idempotency_key: str | None = None
    fingerprint: str | None = None
    flight: str | None = None
    """Unfinished jobs with the same value are one job."""
    after: Sequence[str] = ()
    needs: str = "all"
    references: Mapping[str, str | None] = field(default_factory=dict)
    webhook_url: str | None = None
    by: str | None = None

    def arguments(self) -> tuple[str, str, str]:
        control = {
            "id": self.id,
            "kind": self.kind,
            "queue": self.queue,
            "priority": str(self.priority),
            "chain": ",".join(self.chain),
            "labels": "\n".join(("all", *self.labels)),
            "lifetime": self.lifetime_seconds,
            "delay": self.delay_seconds,
            "key": self.idempotency_key,
            "fingerprint": self.fingerprint,
            "flight": self.flight,
            "after": ",".join(self.after),
            "needs": self.after and self.needs,
            "references": ",".join(filter(None, self.references.values())),
            "webhook_url": self.webhook_url,
            "by": self.by and f"by {self.by}",
        }
        spec = {**self.spec, "references": self.references} if self.references else self.spec
        return json.dumps({name: value for name, value in control.items() if value}), json.dumps(spec), self.prompt


def to_fields(reply: Sequence[str]) -> Fields:
    return dict(zip(reply[::2], reply[1::2], strict=True))


def to_failure(stored: str) -> Failure:
    failure = json.loads(stored)
    return Failure(**failure) if "hint" in failure else Failure.of(Category(failure["category"]), failure["message"])


def to_job(fields: Fields) -> Job:
    job: dict[str, Any] = json.loads(fields["spec"]) | {
        "id": fields["id"],
        "kind": fields["kind"],
        "prompt": fields["prompt"],
        "state": fields["state"],
        "queue": fields["queue"],
        "priority": fields["priority"],
        "chain": fields["chain"].split(","),
        "idempotency_key": fields.get("key"),
        "base_commit": fields.get("base_commit"),
        "cancel_requested": "cancel" in fields,
        "created_at": int(fields["created"]) / 1e6,
        "deadline_at": fields["deadline"],
        "ended_at": fields.get("ended"),
        "attempts": [_attempt(fields, number) for number in range(1, int(fields["attempts"]) + 1)],
        "history": [_event(fields[f"event:{number}"]) for number in range(1, int(fields["events"]) + 1)],
    }
    if "after" in fields:
        job |= {"after": fields["after"].split(","), "needs": fields["needs"]}
    if "reason" in fields:
        until = fields["wait_until"] or None
        job["waiting"] = {"reason": fields["reason"], "detail": fields["wait_detail"], "until": until}
    if "result" in fields:
        job["result"] = json.loads(fields["result"])
    if "error" in fields:
        job["error"] = to_failure(fields["error"])
    if "webhook_url" in fields:
        job["webhook"] = {"url": fields["webhook_url"], **json.loads(fields.get("webhook", "{}"))}
    return Job.model_validate(job)


def _attempt(fields: Fields, number: int) -> dict[str, Any]:
    started, outcome = fields[f"attempt:{number}"], fields.get(f"outcome:{number}", "{}")
    return {"number": number, **json.loads(started), **json.loads(outcome)}


def _event(stored: str) -> dict[str, str]:
    return dict(zip(("at", "event", "detail"), json.loads(stored), strict=True))
