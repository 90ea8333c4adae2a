"""`shunter workers`."""

from shunter.cli import output
from shunter.cli.options import AsJson
from shunter.client.hosts import options_lacking
from shunter.client.sync import Client
from shunter.model.fleet import Withheld, WorkerInfo
from shunter.text import preview


def workers(as_json: AsJson = False) -> None:
    """Show each live worker, what it cannot serve, and why."""
    with Client() as client:
        alive = client.workers()
    if as_json:
        output.print_json(alive)
    elif alive:
        output.table(("worker", "state", "running", "queues", "cannot serve"), map(_row, alive))
    else:
        output.note("No worker is running. Start one with `shunter worker`.")


def _row(worker: WorkerInfo) -> tuple[object, ...]:
    remarks = [_remark(withheld) for withheld in worker.withheld]
    lacking = options_lacking(worker)
    if lacking:
        remarks.append(lacking)
    running = f"{worker.running}/{worker.concurrency}"
    return worker.name, _state(worker), running, ",".join(worker.queues), "\n".join(remarks)


def _state(worker: WorkerInfo) -> str:
    if worker.draining:
        return "draining"
    if worker.sick:
        return "sick"
    return "ok"


def _remark(withheld: Withheld) -> str:
    remark = preview(withheld.describe())
    if withheld.retry_at:
        remark += f" (next try: {output.moment(withheld.retry_at)})"
    return remark
