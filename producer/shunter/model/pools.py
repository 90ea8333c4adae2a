"""Pools: one name in a chain for several backends."""

from collections.abc import Iterable, Mapping

Pools = Mapping[str, tuple[str, ...]]
"""Each pool's members, by its name."""


def backends_of(chain: Iterable[str], pools: Pools) -> tuple[str, ...]:
    """The backends that a chain can reach, each once and in order."""
    return tuple(dict.fromkeys(member for name in chain for member in pools.get(name, (name,))))


def model_for(backend: str, models: Mapping[str, str], pools: Pools) -> str | None:
    """A job's model for the backend: the one that it gave the backend itself, or else one of its pools."""
    if backend in models:
        return models[backend]
    for name, model in models.items():
        if backend in pools.get(name, ()):
            return model
    return None
