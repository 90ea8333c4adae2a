"""Whose a job is, and what its tenant's settings let it ask for. Pure."""

from shunter.errors import Forbidden, InvalidInput
from shunter.model.fleet import KnownNames
from shunter.model.job import ACCESS_LEVELS
from shunter.model.tenants import TenantInfo
from shunter.submission.request import JobRequest
from shunter.text import preview

_NO_LIMITS = TenantInfo()


def check_tenant(own: str | None, asked: str | None) -> None:
    """Refuses a caller that is held to one tenant and names another."""
    if own and asked and asked != own:
        raise Forbidden(
            f"This token belongs to the tenant {own}, and cannot act for {preview(asked, 64)}",
            hint="Leave out `tenant`.",
        )


def attributed(request: JobRequest, tenant: str | None) -> JobRequest:
    """The request as one of the caller's tenant, if the caller has one."""
    check_tenant(tenant, request.tenant)
    if tenant is None:
        return request
    return request.model_copy(update={"tenant": tenant})


def limits_of(tenant: str | None, known: KnownNames) -> TenantInfo:
    """A tenant with no settings has no limits, and neither has a job with no tenant."""
    return known.tenants.get(tenant or "", _NO_LIMITS)


def may_use(limits: TenantInfo, repo: str) -> bool:
    """Whether the tenant's jobs may name the repository."""
    return limits.repos is None or repo in limits.repos


def priority_of(request: JobRequest, limits: TenantInfo) -> int:
    """A job that asks for no priority is never refused for it: the default comes down to the limit."""
    if limits.max_priority is None or "priority" in request.model_fields_set:
        return request.priority
    return min(request.priority, limits.max_priority)


def check_limits(
    tenant: str | None,
    limits: TenantInfo,
    *,
    access: str | None = None,
    priority: int | None = None,
    repo: str | None = None,
) -> None:
    """Raises `InvalidInput` for the first of those given that the tenant may not have.

    A repository is refused in the same words whether or not it exists.
    """
    if access and limits.max_access in ACCESS_LEVELS:
        allowed = ACCESS_LEVELS[: ACCESS_LEVELS.index(limits.max_access) + 1]
        if access not in allowed:
            raise _over_limit(tenant, f"needs {access} access", "max_access", limits.max_access)
    if priority is not None and limits.max_priority is not None and priority > limits.max_priority:
        raise _over_limit(tenant, f"has priority {priority}", "max_priority", limits.max_priority)
    if repo and not may_use(limits, repo):
        listed = ", ".join(limits.repos or ()) or "empty"
        raise _over_limit(tenant, f"works on the repository {preview(repo, 200)!r}", "repos", listed)


def _over_limit(tenant: str | None, asked: str, setting: str, limit: object) -> InvalidInput:
    return InvalidInput(
        f"The job {asked}, and {setting} of the tenant {tenant} is {limit}",
        hint=f"Stay within that, or have {setting} changed under [tenants.{tenant}] in the workers' settings.",
        code="tenant_limit",
    )
