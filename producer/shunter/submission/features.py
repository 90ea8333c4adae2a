"""Features: what a job needs of a worker beyond what release 7963fd4 did.

Every job option that is newer than that release is a feature of the same name, so declaring the option is enough.
"""

from collections.abc import Sequence

from shunter.errors import InvalidInput
from shunter.model.fleet import WorkerInfo
from shunter.submission.request import OPTIONS, JobRequest

FOLLOW_UP = "follow_up"
"""The feature of a follow-up, which no option stands for."""
BUILD = "build"
"""The same for a build's jobs."""

# Never add to this: a worker of release 7963fd4 would silently ignore any other option.
_FIRST_OPTIONS = frozenset(
    {
        "access",
        "after",
        "agent",
        "chain",
        "deadline",
        "delay",
        "idempotency_key",
        "max_cost_usd",
        "max_tokens",
        "model",
        "models",
        "policy",
        "priority",
        "queue",
        "ref",
        "repo",
        "require_changes",
        "schema",
        "tags",
        "team",
        "timeout",
        "webhook",
    }
)


def supported_features() -> tuple[str, ...]:
    """What a worker of this release publishes."""
    return tuple(sorted({FOLLOW_UP, BUILD, *OPTIONS} - _FIRST_OPTIONS))


def features_of(request: JobRequest) -> list[str]:
    """The newer options to which the caller gave another value than their default."""
    needed = []
    for name in sorted(OPTIONS.keys() - _FIRST_OPTIONS):
        declared = OPTIONS[name]
        if declared.field_name not in request.model_fields_set:
            continue
        if getattr(request, declared.field_name) != declared.field.get_default(call_default_factory=True):
            needed.append(name)
    return needed


def check_features(features: Sequence[str], queue: str, workers: Sequence[WorkerInfo]) -> None:
    """Refuses features while a worker of release 7963fd4 could take the job. Later ones leave it alone."""
    serving = [worker for worker in workers if queue in worker.queues and not worker.draining]
    outdated = [worker.name for worker in serving if worker.features is None]
    if features and outdated:
        raise InvalidInput(
            f"Queue {queue} has workers of an older release, which would ignore {', '.join(features)}: "
            + ", ".join(outdated),
            hint="Upgrade them, or use a queue that only upgraded workers serve. `shunter workers` lists them.",
            code="unsupported_option",
        )
