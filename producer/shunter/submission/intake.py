"""From a request to a job that can be stored: every check that can be made before a worker sees it."""

import copy
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Self

from shunter.errors import InvalidInput, StoreUnavailable, unknown_name
from shunter.model import clock
from shunter.model.fleet import KnownNames
from shunter.model.job import Job
from shunter.model.kinds import KINDS
from shunter.model.pools import backends_of
from shunter.model.publication import why_not_allowed
from shunter.model.tenants import TenantInfo
from shunter.settings.sections import Settings
from shunter.settings.values import LOCAL_QUEUE_PREFIX, YEAR_SECONDS
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.index import own_labels
from shunter.store.new_jobs import NewJob
from shunter.submission.answer_schema import schema_fields
from shunter.submission.features import check_features, features_of
from shunter.submission.files import check_size
from shunter.submission.fingerprints import fingerprint, in_any_zone
from shunter.submission.known_names import KnownNamesCache, resolve_agent
from shunter.submission.request import JobRequest
from shunter.submission.tenant_limits import attributed, check_limits, limits_of, may_use, priority_of
from shunter.submission.webhook_hosts import check_webhook

# One Lua call stores a chunk, and Redis does nothing else meanwhile.
CHUNK_JOBS = 125
_CHUNK_CHARS = 4_000_000

# How long a batch that is partly stored waits for Redis to come back.
_RESTART_SECONDS = 30
# A later deadline is as good as none, and could overflow a date.
_LONGEST_LIFETIME_SECONDS = 100 * YEAR_SECONDS
# For a repeat whose deadline has passed. It is used only if the first job is purged in the same instant.
_NO_TIME_LEFT_SECONDS = 0.001

_REPO_HINT = "Name it under [repos] in the workers' settings. A path works only with the embedded worker, as in `run`."


class Intake:
    """Checks requests against the settings and the names that the workers know, and stores batches of them."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.known_names = KnownNamesCache(settings, store.fleet)
        # A command that has its own embedded worker sends its jobs to that worker alone.
        self._default_queue = "default"
        if settings.queues[0].startswith(LOCAL_QUEUE_PREFIX):
            self._default_queue = settings.queues[0]

    def for_tenant(self, tenant: str) -> Self:
        """The same over the tenant's view of the store. Every job that it prepares is the tenant's."""
        narrowed = copy.copy(self)
        narrowed.store = self.store.for_tenant(tenant)
        return narrowed

    def prepare(self, request: JobRequest, *, kind: str = "prompt", input: Mapping[str, Any] | None = None) -> NewJob:
        """Checks a request and stores nothing. `input` is what a job of this kind needs besides its prompt."""
        request = attributed(request, self.store.tenant)
        kind_info = KINDS[kind]
        self._check_prompt(request.prompt)
        check_size(request.files, self.settings.limits.files_bytes)
        if request.json_schema is not None and not kind_info.takes_schema:
            raise InvalidInput(f"A {kind} job takes no schema: the {kind} format is its schema")
        if kind_info.default_chain and request.asked_chain is None:
            request = request.model_copy(update={"chain": kind_info.default_chain})

        queue = request.queue or self._default_queue
        try:
            job = self._resolve(request, kind, input, queue, self.known_names.get(queue))
        except InvalidInput:  # a worker may have published the name a moment ago
            job = self._resolve(request, kind, input, queue, self.known_names.get(queue, fresh=True))

        hash_of = partial(fingerprint, kind=kind, input=input)
        if request.idempotency_key:
            return replace(job, idempotency_key=request.idempotency_key, fingerprint=self.fingerprint(request, hash_of))
        if kind_info.shared:
            return replace(job, flight=self.fingerprint(request, hash_of))
        return job

    def fingerprint(self, request: JobRequest, hash_of: Callable[[JobRequest], str]) -> str:
        """What `hash_of` gives for the request, made the same for every way of writing its deadline."""
        return in_any_zone(request, hash_of, self._first_fingerprint(request))

    def _first_fingerprint(self, request: JobRequest) -> str | None:
        """That of the job which holds the request's key. Only an absolute deadline makes it worth a look-up."""
        if request.idempotency_key and isinstance(request.deadline, datetime):
            return self.store.for_tenant(request.tenant).jobs.fingerprint_of(request.idempotency_key)
        return None

    def submit_all(self, jobs: Sequence[NewJob], progress: Callable[[int], object] | None = None) -> list[Job]:
        """Checks the whole batch against the store, then stores it chunk by chunk, riding out a Redis restart.

        `progress` is called with the size of each chunk that has been stored.
        """
        chunks = list(_chunks(jobs))
        # A key may conflict, or name a job whose archive is down. Neither must show only once others are stored.
        keyed = [job for job in jobs if job.idempotency_key]
        for chunk in _chunks(keyed):
            self.store.jobs.submit(chunk, check_only=True)

        stored: list[Job] = []
        for chunk in chunks:
            # While nothing is stored, failing at once leaves the caller nothing to sort out.
            patience_seconds = _RESTART_SECONDS if stored else 0
            store_chunk = partial(self.store.jobs.submit, chunk, more=chunk is not chunks[-1])
            try:
                stored += retry_while_unavailable(store_chunk, patience_seconds)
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
            size = len(prompt.encode())
        except UnicodeEncodeError as error:
            raise InvalidInput(f"The prompt is not valid Unicode at character {error.start + 1}") from None
        limit = self.settings.limits.prompt_bytes
        if size > limit:
            message = f"The prompt is too large: {size} bytes, over the limit of {limit} (limits.prompt_bytes)"
            raise InvalidInput(message, code="too_large")

    def _resolve(
        self, request: JobRequest, kind: str, input: Mapping[str, Any] | None, queue: str, known: KnownNames
    ) -> NewJob:
        """Checks every name in the request, and fills in the defaults that come from settings."""
        agent = None
        team = request.team
        if request.agent is not None:
            agent = resolve_agent(known, request.agent)
            team = request.team or "default"

        chain = check_chain(request.asked_chain or _usual_chain(agent, known), known)
        models = _models(request, agent, chain, known)
        if request.review and request.review.chain:
            check_chain(request.review.chain, known)
        limits = limits_of(request.tenant, known)
        priority = priority_of(request, limits)
        check_limits(request.tenant, limits, priority=priority, repo=request.repo)
        if request.repo:
            _check_repo(request.repo, request.publish, known, limits)
        if request.webhook is not None:
            check_webhook(request.webhook, known.webhook_hosts)

        features = features_of(request)
        pools = [f"the pool {name}" for name in request.asked_chain or () if name in known.pools]
        check_features([*features, *pools], queue, self.known_names.workers)

        spec = request.copied_options()
        if features:
            spec["features"] = features
        resolved = {"agent": agent, "team": team, "models": models, "input": input, "tags": _unique(request.tags)}
        spec |= {name: value for name, value in resolved.items() if value}
        repo_name = self._repo_name(request.repo)
        if repo_name:
            spec["repo_name"] = repo_name
        if request.merge:  # not a copied option, since a follow-up must not inherit it
            spec["merge"] = True
        if request.files:
            spec["files"] = list(request.files)
        if request.require_changes or request.artifacts or request.review or request.publish or request.merge:
            spec.setdefault("access", "edit")
        check_limits(request.tenant, limits, access=spec.get("access"))
        if request.json_schema is not None:
            spec |= schema_fields(request.json_schema, request.answer_model, self.settings.limits)

        # Filters find a job by its labels.
        labelled = {"kind": kind, "queue": queue, "agent": agent, "team": team, "tenant": request.tenant}
        labels = [f"{name}:{value}" for name, value in labelled.items() if value]
        if request.tenant:
            labels.append("has_tenant")
        labels += own_labels(request.repo, request.tags)
        labels += own_labels(repo_name, ())

        # A job is given the output of those that it comes after, so they must be its tenant's, whoever submits it.
        earlier_jobs = self.store.for_tenant(request.tenant).jobs

        return NewJob(
            id=secrets.token_hex(12),
            kind=kind,
            prompt=request.prompt,
            spec=spec,
            chain=chain,
            queue=queue,
            priority=priority,
            delay_seconds=request.delay,
            lifetime_seconds=self._lifetime_seconds(request),
            labels=labels,
            after=_unique(earlier_jobs.summary(id_prefix).id for id_prefix in request.after),
            webhook_url=request.webhook,
            files=json.dumps(request.files) if request.files else "",
        )

    def _repo_name(self, repo: str | None) -> str | None:
        if repo and repo.startswith("/"):
            return self.settings.name_of_folder(repo)
        return None

    def _lifetime_seconds(self, request: JobRequest) -> float:
        """From the end of the delay to the deadline."""
        if request.deadline is None:
            return self.settings.deadline_seconds
        if isinstance(request.deadline, datetime):
            seconds_left = (request.deadline - clock.now()).total_seconds()
        else:
            seconds_left = request.deadline
        if seconds_left <= request.delay:
            if self._first_fingerprint(request) is not None:
                return _NO_TIME_LEFT_SECONDS
            raise InvalidInput("The deadline comes before the job could start")
        return min(seconds_left - request.delay, _LONGEST_LIFETIME_SECONDS)


def check_chain(chain: Sequence[str], known: KnownNames) -> tuple[str, ...]:
    """The chain, or `InvalidInput` if it names a backend that nobody knows, or names one twice."""
    for place, backend in enumerate(chain):
        if backend not in known.backends:
            raise unknown_name("backend", backend, known.backends)
        if backend in chain[:place]:
            raise InvalidInput(f"The chain names '{backend}' twice", hint="Raise retry.attempts to try it more often.")
    return tuple(chain)


def _usual_chain(agent: str | None, known: KnownNames) -> Sequence[str]:
    """The chain of a job that asks for none."""
    if agent is None:
        return known.chain
    return known.agents[agent].chain or known.chain


def _models(request: JobRequest, agent: str | None, chain: Sequence[str], known: KnownNames) -> dict[str, str]:
    """The model for each backend that has one. The request's `model` beats its `models`, which beat the agent's."""
    for backend in request.models:
        if backend not in chain and backend not in backends_of(chain, known.pools):
            raise InvalidInput(f"models names {backend!r}, which is not in the chain: {', '.join(chain)}")

    models = {}
    if agent is not None:
        # An agent's model was chosen for the first backend of its usual chain, whatever chain this job takes.
        agent_model = known.agents[agent].model
        usual_backend = _usual_chain(agent, known)[0]
        if agent_model and usual_backend in chain:
            models[usual_backend] = agent_model
    models |= request.models
    if request.model:
        models[chain[0]] = request.model
    return models


def _check_repo(repo: str, publish: str | None, known: KnownNames, limits: TenantInfo) -> None:
    if repo not in known.repos:
        error = unknown_name("repo", repo, [name for name in known.repos if may_use(limits, name)])
        raise InvalidInput(error.message, hint=error.hint or _REPO_HINT, code=error.code)
    refusal = publish and why_not_allowed(repo, publish, known.publishes.get(repo, ()))
    if refusal:
        raise InvalidInput(
            refusal, hint="Change that under [repos] in the workers' settings.", code="publish_not_allowed"
        )


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _chunks(jobs: Sequence[NewJob]) -> Iterator[list[NewJob]]:
    chunk: list[NewJob] = []
    chars = 0
    for job in jobs:
        chunk.append(job)
        chars += len(job.prompt) + len(job.files)
        if len(chunk) == CHUNK_JOBS or chars > _CHUNK_CHARS:
            yield chunk
            chunk = []
            chars = 0
    if chunk:
        yield chunk
