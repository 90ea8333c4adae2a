"""The request of a follow-up: a new prompt, with the options of the job that it follows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shunter.errors import Conflict, InvalidInput, unknown_name
from shunter.model.job import Job
from shunter.model.pools import Pools, backends_of
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store.index import own_labels
from shunter.store.new_jobs import NewJob
from shunter.store.parts import FILES
from shunter.submission.features import FOLLOW_UP, check_features
from shunter.submission.files import unpacked
from shunter.submission.intake import Intake
from shunter.submission.request import OPTIONS, JobRequest
from shunter.submission.tenant_limits import check_limits, limits_of

REFUSED_OPTIONS = ("repo", "ref", "after", "merge")
"""The files are the followed job's, so nothing else may say where they come from."""


def prepare_follow_up(intake: Intake, followed: Job, prompt: str, options: Mapping[str, Any]) -> NewJob:
    """Checks a follow-up and stores nothing. `options` replace the inherited ones, and a null leaves one inherited."""
    request = _request(followed, prompt, options, intake.known_names.get(followed.queue).pools)
    if followed.files:  # they are copied, so that they outlive that job
        files = unpacked(intake.store.parts.read(followed.id, FILES)) | request.files
        request = request.model_copy(update={"files": JobRequest.parse({"prompt": "", "files": files}).files})
    # The repository was accepted once, and may be a path that only a command's own worker knows.
    job = intake.prepare(request.model_copy(update={"repo": None}))
    check_limits(job.tenant, limits_of(job.tenant, intake.known_names.get(job.queue)), repo=followed.repo)
    check_features([FOLLOW_UP], job.queue, intake.known_names.workers)

    spec = {**job.spec, "features": [*job.spec.get("features", ()), FOLLOW_UP]}
    if followed.repo:
        spec["repo"] = followed.repo
    if followed.repo_name:
        spec["repo_name"] = followed.repo_name
    labels = [*job.labels, *own_labels(followed.repo, ()), *own_labels(followed.repo_name, ())]
    if followed.pydantic_rules and options.get("schema") is None:
        spec["pydantic_rules"] = followed.pydantic_rules
    if job.fingerprint:  # the same words after another job are another request
        job = replace(job, fingerprint=f"{followed.id}:{job.fingerprint}")
    return replace(job, spec=spec, labels=labels, follows=followed.id)


def check_option_names(options: Mapping[str, Any]) -> None:
    """Refuses a name that is no job option. The values make sense only together with the inherited ones."""
    for name in options:
        if name not in OPTIONS:
            raise unknown_name("option", name, OPTIONS)


def _request(followed: Job, prompt: str, options: Mapping[str, Any], pools: Pools) -> JobRequest:
    if not followed.ended:
        raise Conflict(
            f"Only a job that has ended can be followed up, and the state of job {followed.id} is {followed.state}",
            hint="Wait for it, or cancel it.",
        )
    given = {name: value for name, value in options.items() if value is not None}
    for name in REFUSED_OPTIONS:
        if given.get(name):
            raise InvalidInput(f"A follow-up takes no {name}: it starts from the files of the job that it follows")
    if given.get("tenant", followed.tenant) != followed.tenant:
        raise InvalidInput("A follow-up has the tenant of the job that it follows, whose conversation it is given")

    inherited = _options_of(followed, pools)
    if "chain" in given or "policy" in given:
        del inherited["chain"]
        asked = {"prompt": "", "chain": given.get("chain"), "policy": given.get("policy")}
        chain = JobRequest.parse(asked).asked_chain or ()
        inherited["models"] = _models_on(chain, followed, pools)
    if isinstance(given.get("model"), Mapping):
        del inherited["models"]
    if given.get("access") == "read-only":  # a question about the work changes nothing
        del inherited["require_changes"], inherited["review"], inherited["publish"]
        if inherited["approval"] == "publish":
            del inherited["approval"]
    return JobRequest.parse({**inherited, **given, "prompt": prompt})


def _options_of(job: Job, pools: Pools) -> dict[str, Any]:
    """All but those that concern one submission alone: its key, its delay, its deadline and what it came after."""
    options = {name: getattr(job, declared.stored_name) for name, declared in OPTIONS.items() if declared.option.copied}
    options |= {
        "chain": _chain_of(job, pools),
        "models": _models_on(job.chain, job, pools),
        "schema": job.json_schema,
        "priority": job.priority,
        "tags": job.tags,
        "agent": job.agent,
        "team": job.team,
    }
    if job.webhook:
        options["webhook"] = job.webhook.url
    if not job.queue.startswith(LOCAL_QUEUE_PREFIX):  # a command's private queue went with its worker
        options["queue"] = job.queue
    return options


def _models_on(chain: Sequence[str], job: Job, pools: Pools) -> dict[str, str]:
    """Those of the job's models that mean something on this chain."""
    names = {*chain, *backends_of(chain, pools)}
    return {name: model for name, model in job.models.items() if name in names}


def _chain_of(job: Job, pools: Pools) -> tuple[str, ...]:
    """The backend that has the conversation comes first."""
    worked = [attempt.backend for attempt in job.authors_attempts if attempt.error is None or attempt.usage]
    holders = [backend for backend in worked if backend in backends_of(job.chain, pools)]
    return tuple(dict.fromkeys([*holders[-1:], *job.chain]))
