"""What workers publish about a tenant, so that the store and every producer can hold its jobs to it."""

from typing import Annotated

from shunter.model.job import Access
from shunter.model.record import StoredRecord
from shunter.model.tolerance import OrUnknown


class TenantInfo(StoredRecord):
    """A tenant's share and limits. Each field means what it does under `[tenants.NAME]`, and null is no limit."""

    weight: float = 1
    max_running: int | None = None
    max_priority: int | None = None
    max_access: Annotated[Access, OrUnknown] | None = None
    repos: tuple[str, ...] | None = None
    daily_cost_usd: float | None = None
    daily_tokens: int | None = None
