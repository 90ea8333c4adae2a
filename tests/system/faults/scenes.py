"""Agents and checks that the fault tests share."""

from tests.support.agents import agent
from tests.support.waiting import until
from tests.worker.process.pids import living

LEASE_SECONDS = 4
TREE_SIZE = 4


class Stage:
    """A folder in which agents leave their own evidence, whatever the store says."""

    def __init__(self, folder):
        self.folder = folder
        self.gate = folder / "gate"
        folder.mkdir()

    def agent(self, *steps):
        return agent(*(f"echo $JOB_ID >> '{self.folder}/runs'; {step}" for step in steps))

    def runs(self, job):
        path = self.folder / "runs"
        return path.read_text().split().count(job.id) if path.exists() else 0

    def await_run(self, job, number=1):
        until(lambda: self.runs(job) >= number, 60)

    def tree(self, then="exec sleep 600"):
        """A step with a child, a detached child, and a detached child that has no environment and ignores SIGTERM."""
        pids = f">> '{self.folder}'/pids-$JOB_ID"
        children = ("sleep 600", "setsid sleep 600", "setsid env -i PATH=$PATH sh -c \"trap '' TERM; exec sleep 600\"")
        return "".join(f"({child} & echo $! {pids}); " for child in children) + f"echo $$ {pids}; {then}"

    def pids(self, job):
        path = self.folder / f"pids-{job.id}"
        until(lambda: path.exists() and path.read_text().count("\n") >= TREE_SIZE, 60)
        return [int(pid) for pid in path.read_text().split()]

    def living_tree(self, job):
        pids = self.pids(job)
        assert len(living(pids)) == TREE_SIZE
        return pids


def stored_keys(redis):
    return sorted(redis.raw.scan_iter())


def messages(redis):
    return [(lane, message) for lane, held in redis.lanes().items() for message in held]


def logged(worker, event):
    return [line for line in worker.events if line["event"] == event]


def await_sweeps(fleet, seconds):
    """Returns once a sweeper has been at work for that long: only a sweep starts a delayed job."""
    marker = fleet.client.submit("marker", delay=seconds, queue="unserved")
    fleet.await_job(marker, "queued", seconds + 60)
    fleet.client.cancel(marker.id)
