"""Each test runs on a folder and on a real MinIO."""

import os
import signal
import subprocess
import sys

import pytest

from shunter import ArchiveDamaged, ArchiveUnavailable, Conflict, InvalidInput, JobNotFound
from shunter.store.parts import Part
from tests.support.archives import KEYS


def test_an_archived_job_reads_as_before_with_only_the_redis_url_and_takes_under_8_kb(scene, archive):
    options = {
        "idempotency_key": "once",
        "tags": ["nightly"],
        "schema": {"type": "array", "description": scene.text(3000)[3:]},
    }
    job = scene.ended(**options)
    log = list(scene.client.logs(job.id))
    [summary] = scene.client.summaries()

    assert scene.move_all() == [True]

    producer = scene.fleet.new_client()
    assert [producer.get(job.id[:8]), *producer.list(), producer.wait(job.id), producer.cancel(job.id)] == [job] * 4
    assert scene.client.submit(job.prompt, **options) == job
    assert (list(producer.logs(job.id)), list(producer.logs(job.id, after=log[4].cursor))) == (log, log[5:])
    assert producer.summaries() == [summary.model_copy(update={"archived": True})]
    assert (summary.tags, summary.backend, summary.prompt_preview[:8]) == (("nightly",), "a", "Mend it:")
    assert archive.paths() == scene.referenced(job)
    assert sum(scene.raw.memory_usage(key, samples=0) for key in scene.raw.keys(f"*{job.id}*")) < 6500
    assert not any(secret in str(scene.raw.hgetall("shunter:archive:locations")) for secret in KEYS.values())


def test_logs_go_at_the_end_and_the_record_only_after_its_time(scene, archive):
    job = scene.ended()

    scene.move_all(scene.mover(after_seconds=3600))
    with archive.down():
        assert scene.client.get(job.id) == job
        with pytest.raises(ArchiveUnavailable, match="Cannot use the archive at"):
            list(scene.client.logs(job.id))
    scene.move_all()

    assert (scene.client.summary(job.id).archived, len(archive.paths())) == (True, 2)


def test_while_the_archive_is_down_nothing_leaves_redis_and_the_backlog_shows(scene, archive):
    job = scene.ended(fails=True)
    with archive.down():
        with pytest.raises(ArchiveUnavailable):
            scene.move_all()
        assert (scene.client.get(job.id), len(list(scene.client.logs(job.id)))) == (job, 20)
        assert scene.client.overview().archive.backlog == 1
        [finding] = [finding for finding in scene.client.findings() if finding.key == "archive"]
        assert archive.settings["url"] in finding.advice

    scene.let_claims_lapse()
    scene.move_all()

    status = scene.client.overview().archive
    assert (status.backlog, status.error) == (0, None)
    with archive.down():
        assert scene.client.summaries()[0].error == job.error


WORKER_THAT_DIES = """
import os, sys
from shunter.cli import main
from shunter.store.archive.objects import Archive
from shunter.store.worker_side.moves import Moves

owner, name, runs_first = {
    "claimed": (Moves, "copy", False),
    "one copied": (Archive, "put", True),
    "all copied": (Moves, "copy", True),
    "committed": (Moves, "commit", True),
}[sys.argv.pop()]
method = getattr(owner, name)

def die(*arguments):
    if runs_first:
        method(*arguments)
    os.kill(os.getpid(), 9)

setattr(owner, name, die)
sys.argv.append("worker")
main()
"""


@pytest.mark.parametrize("step", ["claimed", "one copied", "all copied", "committed"])
def test_a_worker_that_is_killed_at_any_step_loses_nothing_and_leaves_no_orphan(scene, archive, step):
    job = scene.ended()
    log = list(scene.client.logs(job.id))
    command = [sys.executable, "-c", WORKER_THAT_DIES, step]
    env = scene.fleet.env | {"SHUNTER_ARCHIVE__AFTER_SECONDS": "0"}
    killed = subprocess.run(command, cwd=scene.fleet.folder, env=env, timeout=120)
    assert (killed.returncode, scene.client.get(job.id)) == (-signal.SIGKILL, job)

    scene.let_claims_lapse()
    scene.move_all()

    assert (scene.client.get(job.id), list(scene.client.logs(job.id))) == (job, log)
    assert archive.paths() == scene.referenced(job)
    assert len(archive.paths()) == 2


def test_of_two_movers_only_the_later_commits_and_the_slow_one_deletes_only_its_own(scene, archive):
    job = scene.ended()
    slow = scene.claim()
    assert scene.moves.claim(4)[0] == []
    scene.let_claims_lapse()

    assert (scene.moves.carry_out(scene.claim()), scene.moves.carry_out(slow)) == (True, False)
    assert (scene.client.get(job.id), archive.paths()) == (job, scene.referenced(job))


def test_a_retry_during_a_move_keeps_the_job_in_redis(scene, archive):
    job = scene.ended(fails=True)
    move = scene.claim()
    scene.client.retry(job.id)

    assert not scene.moves.carry_out(move)
    assert (scene.client.get(job.id).prompt, archive.paths()) == (job.prompt, [])


@pytest.mark.parametrize(
    "remove", [lambda scene, job: scene.client.delete(job.id), lambda scene, _: scene.leases.purge(0)]
)
def test_a_removal_during_a_move_leaves_nothing_even_if_the_mover_then_dies(scene, archive, remove):
    job = scene.ended()
    move = scene.claim()
    remove(scene, job)
    scene.store.removal.erase_due()
    scene.store.archive.put(job.id, move.number, b"a copy that was on its way")

    scene.let_claims_lapse()
    scene.store.removal.erase_due()

    assert (archive.paths(), scene.traces(job)) == ([], [])


def test_a_damaged_or_missing_object_is_named(scene, archive):
    job = scene.ended()
    scene.move_all()
    for path in archive.paths():
        archive.objects.put(path, bytes(archive.objects.get(path).bytes())[:-50])
    with pytest.raises(ArchiveDamaged, match=rf"log of attempt 1 of job {job.id} \(.*\.zst\) is damaged"):
        list(scene.client.logs(job.id))
    archive.objects.delete(archive.paths())
    with pytest.raises(ArchiveDamaged, match=r"prompt.* is missing"):
        scene.client.get(job.id)
    assert scene.client.delete(job.id).id == job.id


def test_parts_are_read_the_same_from_either_place_and_go_with_the_job(scene, archive):
    steps, file, data = Part("steps").of(1), Part("file", moves="with_record"), os.urandom(5000)
    parts = scene.store.parts
    job = scene.ended()
    assert not parts.write(job.id, steps, b"late", lease="lapsed")
    for piece in (b"\xff1", b"2"):
        parts.write(job.id, steps, piece, append=True)
    parts.write(job.id, file, data)

    for after_seconds, in_redis in ((None, 2), (3600, 1), (0, 0)):
        if after_seconds is not None:
            scene.move_all(scene.mover(after_seconds))
        assert len(scene.raw.keys("shunter:part:*")) == in_redis
        assert (parts.read(job.id, steps, offset=1), parts.read(job.id, file)) == (b"12", data)
    parts.write(job.id, file, b"new")
    parts.drop(job.id, steps)
    scene.move_all()
    assert (parts.read(job.id, file), parts.read(job.id, steps)) == (b"new", None)
    assert archive.paths() == scene.referenced(job)

    parts.write(job.id, steps, b"in Redis")
    scene.client.delete(job.id)
    assert (archive.paths(), scene.traces(job)) == ([], [])


def test_a_delete_during_an_outage_is_finished_afterwards(scene, archive):
    job = scene.ended(fails=True, idempotency_key="once", tags=["x"])
    scene.move_all()
    with archive.down():
        scene.client.delete(job.id)
    status = scene.client.overview().archive
    assert (status.to_erase, "Cannot use the archive" in status.error) == (1, True)
    with pytest.raises(JobNotFound):
        scene.client.get(job.id)

    scene.store.removal.erase_due()

    assert (archive.paths(), scene.traces(job)) == ([], [])
    assert [(group.category, group.count, group.example_job) for group in scene.client.errors()] == [("refused", 1, "")]


@pytest.mark.parametrize("archive", ["folder"], indirect=True)
def test_purge_skips_what_is_unfinished_or_needed_and_a_dry_run_deletes_nothing(scene):
    client = scene.client
    free, needed, other = scene.ended(tags=["x"]), scene.ended(tags=["x"]), scene.ended()
    waiting = client.submit("later", after=[needed.id], tags=["x"])
    scene.raw.sadd(f"shunter:dependents:{free.id}", *range(5000))  # more than one script looks at
    with pytest.raises(Conflict, match=f"unfinished job {waiting.id} needs it"):
        client.delete(needed.id)
    with pytest.raises(InvalidInput, match="tag filter is empty"):
        client.purge(tag="")

    planned = client.purge(tag="x", dry_run=True)
    assert len(client.ids()) == 4
    assert client.purge(tag="x") == planned

    assert ([job.id for job in planned.jobs], set(planned.skipped)) == ([free.id], {needed.id, waiting.id})
    assert client.ids() == [waiting.id, other.id, needed.id]


@pytest.mark.parametrize("archive", ["folder"], indirect=True)
def test_lists_bulk_actions_and_repeated_reads_fetch_no_bulk(scene):
    def bytes_read(action):
        before = scene.raw.info("stats")["total_net_output_bytes"]
        action()
        return scene.raw.info("stats")["total_net_output_bytes"] - before

    client = scene.client
    jobs = [scene.ended(fails=True) for _ in range(5)]
    assert bytes_read(client.summaries) < 5 * 4000
    assert bytes_read(client.retry_many) < 20_000
    client.get(jobs[0].id)
    assert bytes_read(lambda: client.get(jobs[0].id)) < 10_000
    assert client.get(jobs[0].id) == scene.fleet.new_client().get(jobs[0].id)
    assert bytes_read(lambda: client.cancel_many(wait=False)) < 20_000
