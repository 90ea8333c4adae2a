"""The names that jobs may use: what the workers have published, and this process's own settings."""

import time
from collections.abc import Sequence

from shunter.errors import InvalidInput, did_you_mean
from shunter.model.fleet import AgentInfo, KnownNames
from shunter.settings.sections import Settings
from shunter.store.fleet import Fleet

_FRESH_SECONDS = 1.0


def known_names_of(settings: Settings) -> KnownNames:
    return KnownNames(
        backends=tuple(settings.backends),
        chain=settings.chain,
        repos=tuple(settings.repos),
        agents={
            name: AgentInfo(chain=agent.chain, model=agent.model, aliases=agent.aliases)
            for name, agent in settings.agents.items()
        },
        default_agent=settings.default_agent,
        webhook_hosts=settings.webhooks.allowed_hosts,
    )


class KnownNamesCache:
    """Looks up each queue's catalog, at most once a second unless a fresh one is asked for."""

    def __init__(self, settings: Settings, fleet: Fleet) -> None:
        self._settings = settings
        self._fleet = fleet
        self._cached: dict[str, KnownNames] = {}
        self._cached_at = 0.0

    def get(self, queue: str = "default", *, fresh: bool = False) -> KnownNames:
        if fresh or time.monotonic() - self._cached_at > _FRESH_SECONDS:
            self._cached, self._cached_at = {}, time.monotonic()
        if (catalog := self._cached.get(queue)) is None:
            alive, latest = self._fleet.workers()
            workers = sorted(alive or filter(None, [latest]), key=lambda worker: queue not in worker.queues)
            catalog = self._cached[queue] = self._combined([worker.catalog for worker in workers])
        return catalog

    def _combined(self, published: Sequence[KnownNames]) -> KnownNames:
        """Any known name is valid. Defaults come from our settings if they give one, and else from a worker."""
        own, given = known_names_of(self._settings), self._settings.model_fields_set
        if not published:
            return own
        every = [*published, own]
        rosters = [own] if "agents" in given else reversed(published)
        return KnownNames(
            backends=tuple({name: None for catalog in every for name in catalog.backends}),
            repos=tuple({name: None for catalog in every for name in catalog.repos}),
            webhook_hosts=tuple({host: None for catalog in every for host in catalog.webhook_hosts}),
            agents={name: member for catalog in rosters for name, member in catalog.agents.items()},
            chain=(own if "chain" in given else published[0]).chain,
            default_agent=own.default_agent or published[0].default_agent,
        )


def resolve_agent(catalog: KnownNames, name: str) -> str:
    """The agent that a name or alias stands for. Every entry point checks agents here."""
    names = {alias: agent for agent, member in catalog.agents.items() for alias in (*member.aliases, agent)}
    if name in names:
        return names[name]
    raise InvalidInput(
        f"Unknown agent: '{name}'. Valid agents: {', '.join(sorted(catalog.agents))}",
        hint=did_you_mean(name[:200].lower(), names),
        code="unknown_agent",
    )
