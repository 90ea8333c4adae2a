from tests.support.agents import ANSWER, OVERLOADED, REFUSED, agent
from tests.support.waiting import until
from tests.system.faults.scenes import stored_keys

# What a fleet with no jobs keeps. None of it grows with the number of jobs.
LASTING = {
    f"shunter:{name}"
    for name in ("format", "created", "position", "stats", "catalog", "causes", "workers", "alive", "retention")
}
# Counts by the hour and by the day, which outlast the jobs.
PERIODIC = ("shunter:periods", "shunter:errors:", "shunter:usage:", "shunter:breakdown:")


def lasting_keys(fleet):
    return {key for key in stored_keys(fleet.redis) if not key.startswith(("_kombu.binding", *PERIODIC))}


def test_retention_leaves_no_key_or_index_entry_of_an_ended_job(fleet):
    backends = {"flaky": agent(OVERLOADED, f"echo noise >&2; {ANSWER}"), "refuses": agent(REFUSED)}
    worker = fleet.start(backends=backends)
    client = fleet.client
    first = client.submit("task", idempotency_key="once", tags=["nightly"], agent="pm")
    refused = client.submit("task", chain="refuses")
    jobs = [first, refused, client.submit("task", after=[first.id]), client.submit("task", after=[refused.id])]
    jobs.append(client.search("a shared search", chain="refuses"))
    jobs.append(client.cancel(client.submit("never taken", queue="unserved").id))
    for job in jobs:
        client.wait(job.id, 60)
    assert any(key.startswith("shunter:log:") for key in stored_keys(fleet.redis))
    worker.kill()

    fleet.start(backends=backends, retention_days=0.5 / 86400)

    until(lambda: not fleet.client.ids())
    until(lambda: lasting_keys(fleet) <= LASTING)  # a cancelled job's message goes at a later sweep
    assert lasting_keys(fleet) == LASTING
    assert fleet.client.submit("other content", idempotency_key="once").id != first.id


def test_retention_spares_an_unfinished_job_and_the_jobs_that_it_needs(fleet):
    fleet.configure(backends={"a": agent("cat")}, retention_days=0.5 / 86400)
    needed, unneeded = fleet.client.submit_many(["needed", "unneeded"])
    waiting = fleet.client.submit("later", after=[needed.id], queue="unserved")
    fleet.worker()

    until(lambda: unneeded.id not in fleet.client.ids())

    assert fleet.client.ids() == [waiting.id, needed.id]


def test_listing_is_paged_and_never_scans_the_keyspace(fleet):
    client = fleet.configure(backends={"a": agent(ANSWER)}).client
    jobs = client.submit_many({"prompt": "task", "tags": ["odd" if n % 2 else "even"]} for n in range(250))
    fleet.redis.raw.execute_command("ACL", "SETUSER", "default", "-scan", "-keys")  # refused in Lua too

    pages = [client.page(tag="odd", state="queued", limit=50)]
    while pages[-1].next_cursor:
        pages.append(client.page(tag="odd", state="queued", limit=50, cursor=pages[-1].next_cursor))
    fleet.worker()
    assert client.wait(jobs[0].id, 60) == client.get(jobs[0].id[:12])
    for view in (client.overview, client.backends, client.workers, client.errors, client.usage):
        view()

    assert [len(page.jobs) for page in pages] == [50, 50, 25]
    assert [job.id for page in pages for job in page.jobs] == [job.id for job in jobs[::-2]]
    assert fleet.redis.raw.acl_log() == []
