"""A job on its way into the store. `records.py` describes the hash that it becomes, and reads it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class NewBatch:
    """The batch that a job is to join. Its fields mean what they do on `Batch`."""

    id: str
    kind: str
    name: str = ""
    tenant: str = ""
    """The tenant of all of its jobs, if they have the same one."""


@dataclass(frozen=True)
class NewJob:
    """A checked request, ready to store. A field with no description means what it does on `Job`."""

    id: str
    kind: str
    prompt: str
    spec: Mapping[str, Any]
    """The fields of `Job` that the store only keeps, by name."""
    chain: Sequence[str]
    queue: str
    priority: int
    lifetime_seconds: float
    """From the end of the delay to the deadline."""
    delay_seconds: float = 0
    """How long it waits before it is queued."""
    labels: Sequence[str] = ()
    """What filters find it by, such as `tag:nightly`."""
    idempotency_key: str | None = None
    fingerprint: str | None = None
    """Of the request. A second use of the idempotency key must have the same one."""
    flight: str | None = None
    """Unfinished jobs with the same value are one job."""
    after: Sequence[str] = ()
    needs: str = "all"
    references: Mapping[str, str | None] = field(default_factory=dict)
    follows: str | None = None
    webhook_url: str | None = None
    """Where to post the job when it ends."""
    files: str = field(default="", repr=False)
    """What becomes its part `FILES`, if it is given any."""
    by: str | None = None
    """Who submitted it, for its history."""
    batch: NewBatch | None = None
    """The same for all jobs that are submitted together."""

    @property
    def tenant(self) -> str | None:
        """Its tenant, if it has one."""
        return self.spec.get("tenant")

    @property
    def stored_key(self) -> str | None:
        """Its idempotency key, as the store keeps it."""
        if self.idempotency_key is None:
            return None
        return stored_key(self.tenant, self.idempotency_key)

    def arguments(self) -> tuple[str, str, str]:
        """What `submit.lua` takes for one job: the fields that Lua reads, the spec, and the prompt."""
        spec = dict(self.spec)
        if self.references:
            spec["references"] = self.references
        if self.follows:
            spec["follows"] = self.follows
        if self.batch:
            spec["batch"] = self.batch.id
        return json.dumps(self._control_fields()), json.dumps(spec), self.prompt

    def _control_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "id": self.id,
            "kind": self.kind,
            "queue": self.queue,
            "priority": str(self.priority),
            "chain": ",".join(self.chain),
            "labels": "\n".join(("all", *self.labels)),
            "lifetime": self.lifetime_seconds,
            "delay": self.delay_seconds,
            "key": self.stored_key,
            "fingerprint": self.fingerprint,
            "flight": self.flight,
            "references": ",".join(job_id for job_id in (*self.references.values(), self.follows) if job_id),
            "webhook_url": self.webhook_url,
            "files": self.files,
            "approval": self.spec.get("approval"),
            "tenant": self.spec.get("tenant"),
            "lock": self.spec.get("lock"),
        }
        if self.after:
            fields["after"] = ",".join(self.after)
            fields["needs"] = self.needs
        if self.batch:
            fields["batch"] = asdict(self.batch)
            fields["labels"] += f"\nbatch:{self.batch.id}"
        if self.by:
            fields["by"] = f"by {self.by}"
        # To Lua, null, 0 and "" are all true, so what is not set must be left out.
        return {name: value for name, value in fields.items() if value}


def stored_key(tenant: str | None, idempotency_key: str) -> str:
    """Each tenant has keys of its own. A key holds no tab, so no caller can spell another's."""
    if tenant is None:
        return idempotency_key
    return f"{tenant}\t{idempotency_key}"
