"""From a request to a job that can be stored: every check that can be made before a worker sees it."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from shunter.errors import InvalidInput, StoreUnavailable, unknown_name
from shunter.json_schema.vetting import check_schema
from shunter.model.fleet import KnownNames
from shunter.model.job import Job
from shunter.model.kinds import KINDS
from shunter.settings.sections import LOCAL_QUEUE_PREFIX, Settings
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.records import NewJob
from shunter.submission.known_names import KnownNamesCache, resolve_agent
from shunter.submission.request import JobRequest
from shunter.submission.webhook_hosts import check_webhook

# One Lua call stores a chunk, and Redis does nothing else meanwhile.
_CHUNK_JOBS = 250
_CHUNK_CHARS = 4_000_000

_REPO_HINT = "Name it under [repos] in the workers' settings. A path works only with the embedded worker, as in `run`."


class Intake:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.catalogs = KnownNamesCache(settings, store.fleet)
        first_queue = settings.queues[0]
        self._default_queue = first_queue if first_queue.startswith(LOCAL_QUEUE_PREFIX) else "default"

    def prepare(
        self,
        request: JobRequest,
        *,
        kind: str = "prompt",
        input: Mapping[str, Any] | None = None,
        shared: bool = False,
    ) -> NewJob:
        """Checks a request and stores nothing. While a `shared` job is unfinished, identical requests get it."""
        self._check_prompt(request.prompt)
        if request.json_schema is not None and not KINDS[kind].takes_schema:
            raise InvalidInput(f"A {kind} job takes no schema: the {kind} format is its schema")
        if KINDS[kind].default_chain and request.asked_chain is None:
            request = request.model_copy(update={"chain": KINDS[kind].default_chain})
        queue = request.queue or self._default_queue
        try:
            job = self._resolve(request, kind, input, self.catalogs.get(queue))
        except InvalidInput:  # a worker may have published the name a moment ago
            job = self._resolve(request, kind, input, self.catalogs.get(queue, fresh=True))
        if request.idempotency_key:
            return replace(job, idempotency_key=request.idempotency_key, fingerprint=_fingerprint(request, kind, input))
        return replace(job, flight=_fingerprint(request, kind, input)) if shared or KINDS[kind].shared else job

    def submit_all(self, jobs: Sequence[NewJob], progress: Callable[[int], object] | None = None) -> list[Job]:
        """Checks the whole batch against the store, then stores it chunk by chunk, riding out a Redis restart."""
        chunks = list(_chunks(jobs))
        if len(chunks) > 1:
            for chunk in _chunks([job for job in jobs if job.idempotency_key]):
                self.store.jobs.submit(chunk, check_only=True)
        stored: list[Job] = []
        for chunk in chunks:
            try:
                stored += retry_while_unavailable(lambda: self.store.jobs.submit(chunk), 30 if stored else 0)  # noqa: B023
            except StoreUnavailable as error:
                if not stored:
                    raise
                message = f"{error.message}. The first {len(stored)} of {len(jobs)} jobs are stored"
                hint = "Submit the rest; with idempotency keys, the whole batch can be sent again."
                raise StoreUnavailable(message, hint=hint, code=error.code) from None
            if progress:
                progress(len(chunk))
        return stored

    def _check_prompt(self, prompt: str) -> None:
        if not prompt.strip():
            raise InvalidInput("The prompt is empty")
        try:
            size, limit = len(prompt.encode()), self.settings.limits.prompt_bytes
        except UnicodeEncodeError as error:
            raise InvalidInput(f"The prompt is not valid Unicode at character {error.start + 1}") from None
        if size > limit:
            message = f"The prompt is too large: {size} bytes, over the limit of {limit} (limits.prompt_bytes)"
            raise InvalidInput(message, code="too_large")

    def _resolve(self, request: JobRequest, kind: str, input: Mapping[str, Any] | None, catalog: KnownNames) -> NewJob:
        agent = None if request.agent is None else resolve_agent(catalog, request.agent)
        member = catalog.agents[agent] if agent else None
        chain = check_chain(request.asked_chain or (member and member.chain) or catalog.chain, catalog)
        for backend in request.models.keys() - chain:
            raise InvalidInput(f"models names {backend!r}, which is not in the chain: {', '.join(chain)}")
        if request.repo and request.repo not in catalog.repos:
            error = unknown_name("repo", request.repo, catalog.repos)
            raise InvalidInput(error.message, hint=error.hint or _REPO_HINT, code=error.code)
        if request.webhook is not None:
            check_webhook(request.webhook, catalog.webhook_hosts)

        # An agent's model was chosen for the first backend of its usual chain, whatever chain this job takes.
        models = {(member.chain or catalog.chain)[0]: member.model} if member and member.model else {}
        models |= request.models | ({chain[0]: request.model} if request.model else {})
        team = request.team or (agent and "default")
        queue = request.queue or self._default_queue
        spec = {
            "agent": agent,
            "team": team,
            "models": {backend: model for backend, model in models.items() if backend in chain},
            "input": input,
            "access": request.access or (request.require_changes and "edit"),
            "tags": list(dict.fromkeys(request.tags)),
            "timeout_seconds": request.timeout,
            "max_tokens": request.max_tokens,
            "max_cost_usd": request.max_cost_usd,
            "repo": request.repo,
            "ref": request.ref,
            "require_changes": request.require_changes,
        }
        spec = {name: value for name, value in spec.items() if value}
        if request.json_schema is not None:
            spec["json_schema"] = check_schema(request.json_schema, self.settings.limits)
        labels = [("kind", kind), ("queue", queue), ("agent", agent), ("team", team)]
        return NewJob(
            id=secrets.token_hex(12),
            kind=kind,
            prompt=request.prompt,
            spec=spec,
            chain=chain,
            queue=queue,
            priority=request.priority,
            delay_seconds=request.delay,
            lifetime_seconds=self._lifetime_seconds(request),
            labels=[f"{name}:{value}" for name, value in labels if value] + [f"tag:{tag}" for tag in request.tags],
            after=list(dict.fromkeys(self.store.jobs.get(prefix).id for prefix in request.after)),
            webhook_url=request.webhook,
        )

    def _lifetime_seconds(self, request: JobRequest) -> float:
        """From the end of the delay to the deadline."""
        if (deadline := request.deadline) is None:
            return self.settings.deadline_seconds
        seconds = (deadline - datetime.now(UTC)).total_seconds() if isinstance(deadline, datetime) else deadline
        if seconds <= request.delay:
            raise InvalidInput("The deadline comes before the job could start")
        return min(seconds - request.delay, 100 * 366 * 86400)


def check_chain(chain: Sequence[str], catalog: KnownNames) -> tuple[str, ...]:
    for place, backend in enumerate(chain):
        if backend not in catalog.backends:
            raise unknown_name("backend", backend, catalog.backends)
        if backend in chain[:place]:
            raise InvalidInput(f"The chain names '{backend}' twice", hint="Raise retry.attempts to try it more often.")
    return tuple(chain)


def _fingerprint(request: JobRequest, kind: str, input: Mapping[str, Any] | None) -> str:
    """Of what was asked for, not of defaults, so that neither new settings nor a new release changes it."""
    asked = request.model_dump(exclude_defaults=True, exclude={"idempotency_key", "chain", "policy"})
    asked |= {"chain": request.asked_chain, "kind": kind, "input": input}
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()


def _chunks(jobs: Sequence[NewJob]) -> Iterator[list[NewJob]]:
    chunk: list[NewJob] = []
    chars = 0
    for job in jobs:
        chunk.append(job)
        chars += len(job.prompt)
        if len(chunk) == _CHUNK_JOBS or chars > _CHUNK_CHARS:
            yield chunk
            chunk, chars = [], 0
    if chunk:
        yield chunk
