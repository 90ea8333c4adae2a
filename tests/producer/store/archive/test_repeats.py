"""A submission that repeats a job whose bulk has moved to the archive."""

import pytest

from shunter import ArchiveUnavailable


@pytest.mark.parametrize("archive", ["folder"], indirect=True)
def test_a_batch_is_refused_whole_if_a_job_that_it_repeats_cannot_be_read(scene, archive):
    earlier = scene.ended(idempotency_key="once")
    scene.move_all()
    jobs = ["new", {"prompt": earlier.prompt, "idempotency_key": "once"}]

    with archive.down(), pytest.raises(ArchiveUnavailable):
        scene.client.submit_many(jobs)
    assert scene.client.ids() == [earlier.id]

    new, repeated = scene.client.submit_many(jobs)
    assert (repeated, scene.client.ids()) == (earlier, [new.id, earlier.id])
