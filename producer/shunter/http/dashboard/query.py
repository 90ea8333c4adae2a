"""The job list's filter, as it travels in addresses."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, cast
from urllib.parse import urlencode

from shunter.client.filters import Filters
from shunter.errors import unknown_name

AGES = {
    "1h": ("last hour", timedelta(hours=1)),
    "12h": ("last 12 hours", timedelta(hours=12)),
    "1d": ("last 24 hours", timedelta(days=1)),
    "2d": ("last 2 days", timedelta(days=2)),
    "7d": ("last 7 days", timedelta(days=7)),
}
_NAMES = ("state", "category", "backend", "queue", "tag", "kind", "team", "agent", "webhook", "since")


@dataclass(frozen=True)
class Query:
    values: Mapping[str, str]

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> Self:
        values = {name: fields[name] for name in _NAMES if fields.get(name)}
        if (since := values.get("since")) and since not in AGES:
            raise unknown_name("age", since, AGES)
        return cls(values)

    @property
    def filters(self) -> Filters:
        since = self.values.get("since")
        return cast(Filters, {**self.values, "since": AGES[since][1] if since else None})

    @property
    def retryable(self) -> Self | None:
        """The part of this selection that a bulk retry takes. Cancelled jobs count only when asked for."""
        values = {"state": "failed", **self.values}
        return type(self)(values) if values["state"] in ("failed", "cancelled") else None

    def url(self, path: str = "/", **more: str | None) -> str:
        query = urlencode({name: value for name, value in {**self.values, **more}.items() if value})
        return f"{path}?{query}" if query else path
