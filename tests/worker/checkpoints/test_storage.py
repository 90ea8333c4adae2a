import pytest

from shunter.store import Store
from shunter.store.worker_side.checkpoints import StoredCheckpoints
from shunter.store.worker_side.leases import Leases, new_token
from shunter_worker.checkpoints import storage
from shunter_worker.checkpoints.checkpoint import Checkpoint, Manifest, Unusable

MANIFEST = Manifest(attempt=1, backend_type="claude", advanced_in=1)


class Scene:
    def __init__(self, fleet):
        self.raw = fleet.redis.raw
        self.client = fleet.client
        self.store = Store(fleet.client.settings)
        self.checkpoints = StoredCheckpoints(self.store.database, self.store.parts)
        self.leases = Leases(self.store.database, lease_seconds=3600, log_bytes=1000)
        self.id = fleet.client.submit("task").id
        self.lease = self.leases.claim(
            self.id, int(self.raw.hget(f"shunter:job:{self.id}", "ticket")), new_token(), "w"
        )
        self.writer = storage.CheckpointWriter(self.checkpoints, self.lease)
        self.session_key = f"shunter:part:{self.id}:checkpoint:claude:session"

    def write(self, session, files=b"patch"):
        self.writer.write(Checkpoint(MANIFEST, session, files))

    def read(self):
        manifest = storage.read_manifest(self.checkpoints, self.id, "claude")
        checkpoint = storage.read_checkpoint(self.checkpoints, self.id, manifest, with_session=True)
        return checkpoint.session, checkpoint.files


@pytest.fixture
def scene(fleet):
    scene = Scene(fleet)
    yield scene
    scene.store.close()


def test_only_a_sessions_new_bytes_are_added_and_a_rewritten_one_is_replaced(scene):
    long = bytes(range(256)) + b"\n"
    scene.write({"a": long})
    size = scene.raw.strlen(scene.session_key)
    scene.write({"a": long + b"more\n", "side": b""}, files=b"")
    assert scene.read() == ({"a": long + b"more\n", "side": b""}, b"")
    assert size < scene.raw.strlen(scene.session_key) < size + 100

    scene.write({"a": b"compacted\n"})
    assert scene.read() == ({"a": b"compacted\n"}, b"patch")


def test_a_store_that_has_lost_a_write_gets_the_whole_again(scene):
    scene.write({"a": b"one\n"})
    scene.raw.delete(scene.session_key)
    scene.write({"a": b"one\ntwo\n"})
    assert scene.read() == ({"a": b"one\ntwo\n"}, b"patch")


def test_a_worker_that_has_lost_its_lease_writes_no_checkpoint_and_no_progress(scene):
    scene.write({"a": b"one\n"})
    scene.raw.hset(f"shunter:job:{scene.id}", "lease", "another's")
    with pytest.raises(Unusable, match="the lease has passed"):
        scene.write({"a": b"one\nstale\n"}, b"stale")
    scene.leases.note_progress(scene.lease, '{"resumed_from": 7}', "resumed", "stale")

    assert scene.read() == ({"a": b"one\n"}, b"patch")
    job = scene.client.get(scene.id)
    assert (job.attempts[0].resumed_from, job.history[-1].event) == (None, "started")
