"""Each worker's health, as it shows beside the other workers of its queues. Pure."""

from collections.abc import Iterator, Sequence

from shunter.model.fleet import Withheld, WorkerInfo
from shunter.submission.features import supported_features

_Need = tuple[str, str | None]


def with_health(workers: Sequence[WorkerInfo]) -> list[WorkerInfo]:
    """The workers, with `sick` set, and with the names that only their neighbours define added to `withheld`."""
    served_in: dict[str, set[_Need]] = {}
    for worker in workers:
        for queue in worker.queues:
            served_in.setdefault(queue, set()).update(_served(worker))

    judged = []
    for worker in workers:
        expected = {need for queue in worker.queues for need in served_in[queue]}
        undefined = sorted(expected - set(_defined(worker)))
        withheld = [*worker.withheld]
        withheld += [Withheld(scope=scope, name=name, message="Not in its settings") for scope, name in undefined]
        # A CLI that no worker of the queue has installed is simply not in use.
        troubles = [each for each in withheld if each.since or each.scope == "host" or _need(each) in expected]
        unused = [each.model_copy(update={"in_use": False}) for each in withheld if each not in troubles]
        judged.append(worker.model_copy(update={"withheld": (*troubles, *unused), "sick": bool(troubles)}))
    return judged


def troubles_of(worker: WorkerInfo) -> list[Withheld]:
    """What makes the worker sick."""
    return [withheld for withheld in worker.withheld if withheld.in_use]


def options_lacking(worker: WorkerInfo) -> str | None:
    """The job options that the worker leaves to others, and why."""
    if worker.features is None:
        return "newer job options: it runs release 7963fd4"
    lacking = [feature for feature in supported_features() if feature not in worker.features]
    if not lacking:
        return None
    if lacking == ["sandbox"]:
        return "jobs that ask for the sandbox: it does not start on that host"
    return f"jobs with {', '.join(lacking)}: it runs an earlier release"


def withheld_by_all(workers: Sequence[WorkerInfo]) -> Iterator[tuple[str, Withheld]]:
    """Each queue with each thing that none of its workers can serve. A draining one takes no job, so it is no help."""
    working = [worker for worker in workers if not worker.draining]
    for queue in sorted({queue for worker in working for queue in worker.queues}):
        lacks = [{_need(each): each for each in worker.withheld} for worker in working if queue in worker.queues]
        shared: dict[_Need, Withheld] = {}
        for lack in lacks:
            for need, withheld in lack.items():
                # A host that can serve nothing lacks this too.
                if all(need in other or ("host", None) in other for other in lacks):
                    shared.setdefault(need, withheld)
        for withheld in shared.values():
            yield queue, withheld


def _need(withheld: Withheld) -> _Need:
    return withheld.scope, withheld.name


def _defined(worker: WorkerInfo) -> Iterator[_Need]:
    catalog = worker.catalog
    for scope, names in (("backend", catalog.backends), ("repo", catalog.repos), ("agent", catalog.agents)):
        for name in names:
            yield scope, name


def _served(worker: WorkerInfo) -> set[_Need]:
    served = set(_defined(worker)) - {_need(withheld) for withheld in worker.withheld}
    if worker.features is None:  # it does not say which of its backends are installed
        return {(scope, name) for scope, name in served if scope != "backend"}
    return served
