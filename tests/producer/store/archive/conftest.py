import random
from contextlib import closing
from datetime import UTC, datetime

import pytest

from shunter.model.failures import Category, Failure
from shunter.model.job import Result
from shunter.store import Store
from shunter.store.worker_side.leases import Leases, LogPiece, new_token
from shunter.store.worker_side.moves import Moves
from shunter_worker import policy
from tests.support.agents import ECHO, agent
from tests.support.archives import KEY_VARIABLES, BucketArchive, FolderArchive, minio


@pytest.fixture(scope="session")
def minio_port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture(params=["folder", "minio"])
def archive(request, tmp_path, monkeypatch):
    for name, value in KEY_VARIABLES.items():  # for a client that has nothing but the Redis URL
        monkeypatch.setenv(name, value)
    if request.param == "folder":
        archive = FolderArchive(tmp_path / "an archive")
    else:
        archive = BucketArchive(request.getfixturevalue("minio_port"))
    with closing(archive):
        yield archive


class Scene:
    """Plays the worker by hand, so that a test decides when each step happens."""

    def __init__(self, fleet, archive):
        fleet.configure(backends={"a": agent(ECHO)}, archive={**archive.settings, "after_seconds": 0})
        self.fleet = fleet
        self.client = fleet.client
        self.raw = fleet.redis.raw
        self.store = Store(self.client.settings)
        self.leases = Leases(self.store.database, lease_seconds=3600, log_bytes=2**20)
        self.moves = self.mover()

    def mover(self, after_seconds=0):
        return Moves(self.store.database, self.store.archive, after_seconds=after_seconds, lease_seconds=3600)

    def text(self, size):
        return "é\u2028\0" + random.Random(size).randbytes(size // 2).hex()

    def start(self, **options):
        job = self.client.submit("Mend it: " + self.text(20_000).replace("\0", ""), **options)
        return self.leases.claim(job.id, int(self.raw.hget(f"shunter:job:{job.id}", "ticket")), new_token(), "w")

    def ended(self, *, fails=False, answer="Done.", **options):
        """A job with a 20 kB prompt, a 600 kB log and a 50 kB patch."""
        lease = self.start(**options)
        now = datetime.now(UTC)
        changes = {"ended_at": now, "stderr_tail": self.text(4000)}
        result = None
        if fails:
            changes |= {"error": Failure.of(Category.REFUSED, "No"), "patch": self.text(50_000)}
        else:
            data = [self.text(2000), 1.5, {}, []]
            result = Result(text=answer, data=data, backend="a", patch=self.text(50_000), changed_files=("a.py",))
        attempt = lease.attempt.model_copy(update=changes)
        verdict = policy.decide(lease.job, [attempt], lease.route, self.client.settings, now, 0)
        piece = self.text(30_000)
        log = [LogPiece(number * len(piece.encode()), "stdout", piece) for number in range(20)]
        self.leases.record(lease, attempt, verdict, result=result, log=log)
        return self.client.get(lease.job.id)

    def claim(self):
        [move], _ = self.moves.claim(4)
        return move

    def move_all(self, mover=None):
        mover = mover or self.moves
        moves, _ = mover.claim(100)
        return [mover.carry_out(move) for move in moves]

    def let_claims_lapse(self):
        for name in ("queue", "erasures", "writing"):
            for job_id in self.raw.zrange(f"shunter:archive:{name}", 0, -1):
                self.raw.zadd(f"shunter:archive:{name}", {job_id: 1})

    def referenced(self, job):
        """The paths that the job's record points to."""
        fields = self.raw.hgetall(f"shunter:job:{job.id}")
        names = {value.partition("/")[2] for name, value in fields.items() if name.startswith("archived:")}
        return sorted(f"{job.id}/{name}" for name in names)

    def traces(self, job):
        """The keys of Redis that name the job, in their name or their content."""
        readers = {"hash": self.raw.hgetall, "set": self.raw.smembers, "string": self.raw.get}
        readers["zset"] = lambda key: self.raw.zrange(key, 0, -1)
        keys = self.raw.keys("shunter:*")
        return [key for key in keys if job.id in key or job.id in str(readers[self.raw.type(key)](key))]


@pytest.fixture
def scene(fleet, archive):
    scene = Scene(fleet, archive)
    with closing(scene.store):
        yield scene
