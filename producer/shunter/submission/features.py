"""Features: what a job needs of a worker beyond what release 7963fd4 did.

Every job option that is newer than that release is a feature of the same name, so declaring the option is enough.
"""

from shunter.submission.request import OPTIONS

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
    return tuple(sorted(OPTIONS.keys() - _FIRST_OPTIONS))
