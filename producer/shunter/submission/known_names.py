"""The names that jobs may use: what the workers have published, and this process's own settings."""

import time
from collections.abc import Sequence
from urllib.parse import urlsplit

from shunter.errors import InvalidInput, did_you_mean
from shunter.model.fleet import Catalog, Member
from shunter.settings.sections import Settings
from shunter.store.fleet import Fleet

_FRESH_SECONDS = 1.0


def catalog_of(settings: Settings) -> Catalog:
    return Catalog(
        backends=tuple(settings.backends),
        chain=settings.chain,
        repos=tuple(settings.repos),
        agents={
            name: Member(chain=agent.chain, model=agent.model, aliases=agent.aliases)
            for name, agent in settings.agents.items()
        },
        default_agent=settings.default_agent,
        webhook_hosts=settings.webhooks.allowed_hosts,
    )


class Catalogs:
    """Looks up each queue's catalog, at most once a second unless a fresh one is asked for."""

    def __init__(self, settings: Settings, fleet: Fleet) -> None:
        self._settings = settings
        self._fleet = fleet
        self._cached: dict[str, Catalog] = {}
        self._cached_at = 0.0

    def get(self, queue: str = "default", *, fresh: bool = False) -> Catalog:
        if fresh or time.monotonic() - self._cached_at > _FRESH_SECONDS:
            self._cached, self._cached_at = {}, time.monotonic()
        if (catalog := self._cached.get(queue)) is None:
            alive, latest = self._fleet.workers()
            workers = sorted(alive or filter(None, [latest]), key=lambda worker: queue not in worker.queues)
            catalog = self._cached[queue] = self._combined([worker.catalog for worker in workers])
        return catalog

    def _combined(self, published: Sequence[Catalog]) -> Catalog:
        """Any known name is valid. Defaults come from our settings if they give one, and else from a worker."""
        own, given = catalog_of(self._settings), self._settings.model_fields_set
        if not published:
            return own
        every = [*published, own]
        rosters = [own] if "agents" in given else reversed(published)
        return Catalog(
            backends=tuple({name: None for catalog in every for name in catalog.backends}),
            repos=tuple({name: None for catalog in every for name in catalog.repos}),
            webhook_hosts=tuple({host: None for catalog in every for host in catalog.webhook_hosts}),
            agents={name: member for catalog in rosters for name, member in catalog.agents.items()},
            chain=(own if "chain" in given else published[0]).chain,
            default_agent=own.default_agent or published[0].default_agent,
        )


def resolve_agent(catalog: Catalog, name: str) -> str:
    """The agent that a name or alias stands for. Every entry point checks agents here."""
    names = {alias: agent for agent, member in catalog.agents.items() for alias in (*member.aliases, agent)}
    if name in names:
        return names[name]
    raise InvalidInput(
        f"Unknown agent: '{name}'. Valid agents: {', '.join(sorted(catalog.agents))}",
        hint=did_you_mean(name[:200].lower(), names),
        code="unknown_agent",
    )


def check_webhook(url: str, allowed_hosts: Sequence[str]) -> None:
    """An allowed host is `name`, for any port, or `name:port`."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise InvalidInput("The webhook is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not host or "@" in parts.netloc or "\\" in url or " " in url:
        raise InvalidInput("The webhook must be an http or https URL without a user name or password")
    host = f"[{host}]" if ":" in host else host
    if not {host, f"{host}:{port or (443 if parts.scheme == 'https' else 80)}"} & {*map(str.lower, allowed_hosts)}:
        raise InvalidInput(
            f"Webhook host {parts.netloc!r} is not allowed. Allowed hosts: {', '.join(allowed_hosts) or 'none'}",
            hint="Add it to allowed_hosts under [webhooks] in the workers' settings.",
            code="webhook_not_allowed",
        )
