"""The findings, regrouped so that one cause is one trouble however many workers and jobs it touches. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from shunter.client.findings import Finding, page_of
from shunter.client.hosts import troubles_of
from shunter.model.failures import Category
from shunter.model.fleet import Withheld, WorkerInfo
from shunter.text import counted, preview
from shunter_worker.notifications.messages import Notice, moment

_RATE_LIMIT_GRACE_SECONDS = 120  # most pass within a minute, and nobody need wake for those


@dataclass(frozen=True)
class Trouble:
    """Something that is wrong now."""

    key: str
    """Stays the same while it lasts."""
    notice: Notice
    """How to tell of it."""
    follows_from: str | None = None
    """The key of a trouble that explains this one, if both are there."""
    grace_seconds: float = 0
    """It is not worth telling unless it lasts this long."""


def troubles(findings: Sequence[Finding], workers: Sequence[WorkerInfo]) -> list[Trouble]:
    """The findings have one entry for each sick worker. Here there is one for each thing that workers cannot serve."""
    about_workers = {f"worker-{worker.name}" for worker in workers}
    closures = {finding.backend.reason: finding.key for finding in findings if finding.backend}
    found = [_of_finding(finding, closures) for finding in findings if finding.key not in about_workers]
    return [*found, *_of_sick_workers(workers)]


def _of_finding(finding: Finding, closures: dict[str | None, str]) -> Trouble:
    """`closures` has the key of a closed backend's finding for each reason that has closed one."""
    lines = []
    follows_from = None
    grace_seconds = 0
    if finding.example and finding.example.error:
        lines.append(f"The latest is job {finding.example.id}: {preview(finding.example.error.message)}")
        follows_from = closures.get(finding.example.error.category)
    backend = finding.backend
    if backend:
        if backend.message:
            lines.append(preview(backend.message))
        if backend.reopens_at and finding.tone == "warn":
            lines.append(f"It is expected back at {moment(backend.reopens_at)}.")
        if backend.waiting:
            lines.append(f"It holds up {counted(backend.waiting, 'job')}.")
        if backend.reason == Category.RATE_LIMIT:
            grace_seconds = _RATE_LIMIT_GRACE_SECONDS
    notice = Notice(
        level="failure" if finding.tone == "bad" else "warning",
        title=finding.title,
        detail="\n".join([*lines, finding.advice]),
        page=page_of(finding) or f"/#finding-{quote(finding.key)}",
    )
    return Trouble(finding.key, notice, follows_from, grace_seconds)


def _of_sick_workers(workers: Sequence[WorkerInfo]) -> Iterator[Trouble]:
    """No key has a worker's name in it, since that changes when the worker is restarted."""
    by_subject: dict[tuple[str, str], list[tuple[str, Withheld]]] = defaultdict(list)
    for worker in workers:
        if not worker.sick or worker.draining or worker.private:
            continue
        host = worker.name.rpartition("@")[2]
        for withheld in troubles_of(worker):
            by_subject[withheld.scope, withheld.name or host].append((host, withheld))

    for (scope, name), cases in by_subject.items():
        hosts = preview(", ".join(sorted({host for host, _ in cases})))
        subject = "any job" if scope == "host" else f"the {scope} {name}"
        _, example = cases[0]
        notice = Notice(
            level="warning",
            title=f"{counted(len(cases), 'worker')} cannot serve {subject}",
            detail=f"{preview(example.message)}\nRun `shunter doctor` on {hosts}.",
            page="/workers",
        )
        yield Trouble(f"sick-{scope}-{name}", notice, follows_from=f"backend-{name}" if scope == "backend" else None)
