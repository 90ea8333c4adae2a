"""The pages that every page links to."""

from typing import NamedTuple


class Page(NamedTuple):
    """An entry of the navigation."""

    title: str
    path: str
    fleet_only: bool = False
    """It is about what all tenants share, so a tenant's operator is not offered it."""

    def holds(self, path: str) -> bool:
        """Whether `path` is this page or one below it, as a job's page is below the list of jobs."""
        return path == self.path or path.startswith(f"{self.path}/")


PAGES = (
    Page("Overview", "/"),
    Page("Jobs", "/jobs"),
    Page("Batches", "/batches"),
    Page("Approvals", "/approvals"),
    Page("Schedules", "/schedules"),
    Page("Workers", "/workers"),
    Page("Spending", "/spending"),
    Page("Backends", "/stats"),
    Page("Storage", "/storage", fleet_only=True),
)
