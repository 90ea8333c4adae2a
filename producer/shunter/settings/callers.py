"""`[tenants.NAME]` and `[tokens.NAME]`: who uses the fleet."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    SecretStr,
)

from shunter.model.job import Access
from shunter.settings.values import Count, Name, Names, Section


class TenantSettings(Section):
    """`[tenants.NAME]`: a service that shares the fleet. A tenant with no table has weight 1 and no limits."""

    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1
    """Its share of the starts while tenants compete. The jobs that have no tenant compete together, with weight 1."""
    max_running: Count | None = None
    """Its attempts at once, across the fleet."""
    max_priority: Annotated[int, Field(ge=0, le=9)] | None = None
    """The highest priority that its jobs may have."""
    max_access: Access | None = None
    """The highest access that its jobs may ask for."""
    repos: Names | None = None
    """The repositories that its jobs may name: any if absent, and none if empty."""
    daily_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """Its jobs wait until midnight UTC once its attempts have cost this much."""
    daily_tokens: Count | None = None
    """The same in tokens."""


class TokenSettings(Section):
    """`[tokens.NAME]`: a caller of the HTTP API."""

    token: SecretStr = Field(min_length=1)
    """What the caller sends as its bearer token."""
    role: Literal["producer", "operator"] = "producer"
    """An operator may also manage the fleet."""
    tenant: Name | None = None
    """Its jobs are this tenant's, and it sees and changes no others. Without one, it sees every job."""
