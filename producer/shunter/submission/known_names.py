"""The names that jobs may use: what the workers have published, and this process's own settings."""

import time
from collections.abc import Iterable, Sequence

from shunter.errors import InvalidInput, did_you_mean
from shunter.model.fleet import AgentInfo, BackendLimits, KnownNames, WorkerInfo
from shunter.model.tenants import TenantInfo
from shunter.settings.sections import Settings
from shunter.store.fleet import Fleet

_FRESH_SECONDS = 1.0


def known_names_of(settings: Settings) -> KnownNames:
    """The names that these settings define, in the form in which a worker publishes them."""
    return KnownNames(
        backends=(*settings.backends, *settings.pools),
        pools=settings.pool_members,
        chain=settings.chain,
        repos=tuple(settings.repos),
        publishes={name: repo.publishes for name, repo in settings.repos.items() if repo.publishes},
        agents={
            name: AgentInfo(chain=agent.chain, model=agent.model, aliases=agent.aliases)
            for name, agent in settings.agents.items()
        },
        default_agent=settings.default_agent,
        webhook_hosts=settings.webhooks.allowed_hosts,
        tenants={name: TenantInfo(**tenant.model_dump()) for name, tenant in settings.tenants.items()},
        backend_limits={
            name: BackendLimits(daily_cost_usd=backend.daily_cost_usd, daily_tokens=backend.daily_tokens)
            for name, backend in settings.backends.items()
            if backend.daily_cost_usd or backend.daily_tokens
        },
    )


class KnownNamesCache:
    """Looks up each queue's names at most once a second, so that a large batch costs few reads."""

    def __init__(self, settings: Settings, fleet: Fleet) -> None:
        self._settings = settings
        self._fleet = fleet
        self._cached: dict[str, KnownNames] = {}
        self._cached_at = 0.0
        self.workers: list[WorkerInfo] = []
        """The live workers, as of the latest look-up."""

    def get(self, queue: str = "default", *, fresh: bool = False) -> KnownNames:
        """The names that a job for this queue may use. `fresh` asks the store even if it was asked a moment ago."""
        if fresh or time.monotonic() - self._cached_at > _FRESH_SECONDS:
            self._cached = {}
            self._cached_at = time.monotonic()
        known = self._cached.get(queue)
        if known is None:
            known = self._combined(self._published(queue))
            self._cached[queue] = known
        return known

    def _published(self, queue: str) -> list[KnownNames]:
        """What each live worker has published, those that serve the queue first."""
        workers, latest = self._fleet.workers()
        self.workers = workers
        # Jobs may be submitted while the whole fleet is down. The last worker's names are then the best guess.
        if not workers and latest is not None:
            return [latest.catalog]
        serving_first = sorted(workers, key=lambda worker: queue not in worker.queues)
        return [worker.catalog for worker in serving_first]

    def _combined(self, published: Sequence[KnownNames]) -> KnownNames:
        """Any known name is valid. Defaults come from our settings if they give one, and else from a worker."""
        own = known_names_of(self._settings)
        if not published:
            return own
        set_by_us = self._settings.model_fields_set

        chain = published[0].chain
        if "chain" in set_by_us:
            chain = own.chain

        agents: dict[str, AgentInfo] = {}
        if "agents" in set_by_us:
            agents |= own.agents
        else:
            for known in reversed(published):  # so that the first worker's definition wins
                agents |= known.agents

        everyone = [*published, own]
        publishes: dict[str, tuple[str, ...]] = {}
        for known in everyone:
            for repo, ways in known.publishes.items():
                publishes[repo] = _union([publishes.get(repo, ()), ways])
        pools: dict[str, tuple[str, ...]] = {}
        for known in everyone:
            for pool, members in known.pools.items():
                pools[pool] = _union([pools.get(pool, ()), members])
        tenants: dict[str, TenantInfo] = {}
        for known in (*reversed(published), own):  # so that ours wins, and then the first worker's
            tenants |= known.tenants
        return KnownNames(
            pools=pools,
            tenants=tenants,
            backends=_union(known.backends for known in everyone),
            repos=_union(known.repos for known in everyone),
            publishes=publishes,
            webhook_hosts=_union(known.webhook_hosts for known in everyone),
            agents=agents,
            chain=chain,
            default_agent=own.default_agent or published[0].default_agent,
        )


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Each name once, in the order of first mention."""
    return tuple(dict.fromkeys(name for group in groups for name in group))


def resolve_agent(known: KnownNames, name: str) -> str:
    """The agent that a name or alias stands for. Every entry point checks agents here."""
    agents_by_name = {}
    for agent, info in known.agents.items():
        for alias in (*info.aliases, agent):
            agents_by_name[alias] = agent
    if name in agents_by_name:
        return agents_by_name[name]
    raise InvalidInput(
        f"Unknown agent: '{name[:200]}'. Valid agents: {', '.join(sorted(known.agents))}",
        hint=did_you_mean(name[:200].lower(), agents_by_name),
        code="unknown_agent",
    )
