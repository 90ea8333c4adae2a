"""What a tenant may know of the workers. Pure."""

from shunter.model.fleet import Withheld, WorkerInfo
from shunter.model.tenants import TenantInfo
from shunter.submission.tenant_limits import may_use

_WITHOUT_DETAIL = "The fleet's operator can see why"


def as_seen_by(worker: WorkerInfo, tenant: str, limits: TenantInfo) -> WorkerInfo:
    """The worker without other tenants, the repositories that this one may not use, or the words of any error."""
    catalog = worker.catalog
    own_names = {
        "repos": tuple(repo for repo in catalog.repos if may_use(limits, repo)),
        "publishes": {repo: ways for repo, ways in catalog.publishes.items() if may_use(limits, repo)},
        "tenants": {name: info for name, info in catalog.tenants.items() if name == tenant},
        "backend_limits": {},
    }
    withheld = tuple(
        each.model_copy(update={"message": _WITHOUT_DETAIL}) for each in worker.withheld if _concerns(each, limits)
    )
    sick = any(each.in_use for each in withheld)
    return worker.model_copy(
        update={"catalog": catalog.model_copy(update=own_names), "withheld": withheld, "sick": sick}
    )


def _concerns(withheld: Withheld, limits: TenantInfo) -> bool:
    return withheld.scope != "repo" or may_use(limits, withheld.name or "")
