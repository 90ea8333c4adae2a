"""A batch's page where no browser is needed: an old form, and what a refresh reads."""

from tests.support.busy_fleet import BusyFleet
from tests.support.pages import send, words
from tests.support.stories import large_patch


def test_an_old_form_cancels_no_job_that_has_been_retried_since_it_counted(night, site):
    client = night.client
    earlier, later = client.submit_many(["retried before the count", "retried after it"])
    client.retry(client.cancel(earlier.id).id)
    form = site.get(f"/cancel?batch={earlier.batch}")
    client.retry(client.cancel(later.id).id)

    notice = words(send(site, form, "cancel-many"))
    assert f"Cancelled 1 job. Skipped 1, such as: Job {later.id} has been retried since it was counted" in notice
    assert [client.get(job.id).state for job in (earlier, later)] == ["cancelled", "queued"]


def test_the_last_refresh_of_a_build_reads_no_patch(night, site):
    busy = BusyFleet(night)
    build = busy.build()
    site.get(f"/batches/{build.id}")
    for job_id in night.client.batch(build.id).job_ids:
        busy.finish(job_id, patch=large_patch(100_000))
    sent_before = night.raw.info("stats")["total_net_output_bytes"]

    page = words(site.get(f"/batches/{build.id}"))
    assert ("The merged work is in" in page, "The merge lacks" in page) == (True, False)
    assert night.raw.info("stats")["total_net_output_bytes"] - sent_before < 30_000
