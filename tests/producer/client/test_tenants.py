"""What a tenant sees, and what it may ask for. tests/producer/http/test_tenant_walk.py tries every route."""

import json

import pytest

from shunter import Conflict, InvalidInput, JobNotFound
from shunter.errors import Forbidden
from shunter.submission import intake
from shunter_worker.flower.login import Login
from tests.support.agents import ECHO, REFUSED, agent

REPOS = {"billing": {"url": "https://git.example.com/billing"}, "shop": {"url": "https://git.example.com/shop"}}
LIMITS = {"max_priority": 3, "max_access": "read-only", "repos": ["billing"]}


@pytest.fixture
def everyone(fleet):
    return fleet.configure(repos=REPOS).client


@pytest.fixture
def a(everyone):
    return everyone._for_tenant("a")


@pytest.fixture
def b(everyone):
    return everyone._for_tenant("b")


@pytest.fixture
def limited(fleet):
    """The tenant `a`, through a client that knows its limits."""
    return fleet.new_client(repos=REPOS, tenants={"a": LIMITS})._for_tenant("a")


def test_every_job_of_a_tenants_client_is_that_tenants(a):
    ended = a.cancel(a.submit("task").id)
    jobs = [ended, a.search("news"), a.submit_tracker("# Plan"), a.follow_up(ended.id, "more")]
    jobs += [*a.submit_many(["one", "two"]), *a.team("@pm plan -> @ba check").jobs]
    assert {job.tenant for job in jobs} == {"a"}
    assert a.submit("task", tenant="a").tenant == "a"
    with pytest.raises(Forbidden, match="belongs to the tenant a, and cannot act for b"):
        a.submit("task", tenant="b")


def test_a_tenants_client_cannot_be_widened_and_does_not_close_the_connection(everyone, a, b):
    b.submit("task")
    assert a._for_tenant(None).ids() == a.ids(tenant="b") == []
    with pytest.raises(Forbidden):
        a.usage(tenant="b")
    store = everyone._store
    a.close()
    assert everyone._store is store


def test_a_prefix_is_resolved_among_the_tenants_own_jobs(everyone, a, b, monkeypatch):
    ids = iter(f"abc{digit}".ljust(24, "0") for digit in range(10))
    monkeypatch.setattr(intake.secrets, "token_hex", lambda _: next(ids))
    others = [b.submit("task").id for _ in range(6)]
    own = a.submit("task")
    assert a.get("abc").id == a.summary("abc").id == own.id
    second = a.submit("task")
    with pytest.raises(InvalidInput, match=f"start with 'abc': {own.id}, {second.id}$"):
        a.get("abc")
    with pytest.raises(JobNotFound, match=f"No job with id '{others[0][:4]}'"):
        a.get(others[0][:4])
    everyone.delete(a.cancel(second.id).id)
    assert a.get("abc").id == own.id


def test_each_tenant_has_its_own_idempotency_keys(everyone, a, b):
    jobs = [client.submit(prompt, idempotency_key="k") for client, prompt in ((everyone, "0"), (a, "1"), (b, "2"))]
    assert len({job.id for job in jobs}) == 3
    assert {job.idempotency_key for job in jobs} == {a.summary(jobs[1].id).idempotency_key} == {"k"}
    assert everyone.submit("0", idempotency_key="k").id == jobs[0].id
    assert everyone.submit("1", idempotency_key="k", tenant="a").id == jobs[1].id
    assert a.submit("1", idempotency_key="k").id == jobs[1].id
    with pytest.raises(Conflict, match=f"key 'k' already belongs to job {jobs[1].id}"):
        a.submit("other", idempotency_key="k")
    a.delete(a.cancel(jobs[1].id).id)
    assert a.submit("other", idempotency_key="k").prompt == "other"


def test_a_repeated_batch_or_line_is_the_same_only_within_its_tenant(a, b):
    rows = [{"prompt": "task", "idempotency_key": "row"}]
    first, again, other = (client.submit_many(rows)[0] for client in (a, a, b))
    assert first.batch == again.batch != other.batch
    first, again, other = (client.team("@pm plan -> @ba check", idempotency_key="line").jobs for client in (a, a, b))
    assert [job.id for job in first] == [job.id for job in again]
    assert {job.tenant for job in other} == {"b"}


def test_a_search_is_shared_only_within_its_tenant(everyone, a, b):
    assert a.search("news").id == a.search("news").id == everyone.search("news", tenant="a").id
    assert len({client.search("news").id for client in (everyone, a, b)}) == 3


def test_a_tenants_job_comes_only_after_its_own(everyone, a, b):
    theirs = b.submit("task")
    with pytest.raises(JobNotFound):
        a.submit("task", after=theirs.id)
    with pytest.raises(JobNotFound):
        everyone.submit("task", after=theirs.id, tenant="a")
    with pytest.raises(InvalidInput, match="has the tenant of the job that it follows"):
        everyone.follow_up(b.cancel(theirs.id).id, "more", tenant="a")
    assert everyone.follow_up(theirs.id, "more").tenant == "b"


def test_a_reference_means_the_latest_job_of_the_lines_own_tenant(everyone, a, b):
    plans = {client: client.team("@pm plan").jobs[0].id for client in (everyone, a, b)}
    for client, plan in plans.items():
        assert client.team("@ba check $pm").jobs[0].references == {"pm": plan}
    assert everyone.team("@ba check $pm", tenant="a").jobs[0].references == {"pm": plans[a]}
    assert everyone.team("@ba check $pm", tenant="new").jobs[0].references == {"pm": None}


def test_a_tenant_does_not_resume_an_operators_job_after_its_own(everyone, a):
    first = a.submit("task")
    own, operators = a.submit("task", after=first.id), everyone.submit("task", after=first.id)
    a.cancel(first.id)
    assert a.retry_many([first.id], chain="gemini", chain_dependents=True).resumed == (own.id,)
    assert (everyone.get(operators.id).state, everyone.get(operators.id).chain) == ("failed", operators.chain)


def test_a_batch_is_a_tenants_only_if_all_of_its_jobs_are(everyone, a):
    own = everyone.submit_many([{"prompt": "task", "idempotency_key": "k"}], tenant="a")[0]
    mixed = everyone.submit_many([{"prompt": "task", "tenant": tenant} for tenant in "ab"])[0]
    assert [batch.id for batch in a.batches()] == [own.batch]
    assert a.ids(batch=mixed.batch) == [mixed.id]
    with pytest.raises(JobNotFound):
        a.batch(mixed.batch)
    everyone.submit_many([{"prompt": "task", "idempotency_key": "k", "tenant": "a"}, "of no tenant"])
    assert a.batches() == []


@pytest.mark.filterwarnings("ignore:No live worker")
def test_each_tenant_has_its_own_names_for_schedules(everyone, a, b):
    for client, prompt in ((everyone, "0"), (a, "1"), (b, "2")):
        assert client.schedule("deps", prompt, every=3600).name == "deps"
    listed = [(each.name, each.tenant, each.prompt_preview) for each in everyone.schedules()]
    assert listed == [("a:deps", "a", "1"), ("b:deps", "b", "2"), ("deps", None, "0")]
    assert [(each.name, each.prompt_preview) for each in a.schedules()] == [("deps", "1")]

    runs = [everyone.run_schedule("a:deps"), a.run_schedule("deps"), b.run_schedule("deps")]
    assert [(run.tenant, run.schedule) for run in runs] == [("a", "deps"), ("a", "deps"), ("b", "deps")]
    assert a.ids(schedule="deps") == everyone.ids(schedule="a:deps") == [runs[1].id, runs[0].id]
    assert a.overview().active_schedules == 1
    a.unschedule("deps")
    assert [each.name for each in everyone.schedules()] == ["b:deps", "deps"]
    with pytest.raises(Forbidden):
        a.schedule("b:deps", "mine now", every=3600)
    with pytest.raises(InvalidInput, match="Not a schedule's name"):
        everyone.schedule("b:deps", "of no tenant", every=3600)
    everyone.schedule("b:deps", "changed", every=3600, tenant="b")
    assert b.get_schedule("deps").prompt_preview == "changed"


@pytest.mark.filterwarnings("ignore:No live worker")
def test_a_schedule_belongs_to_the_tenant_of_its_jobs(everyone, a, b):
    everyone.schedule("deps", "task", every=3600, tenant="a")
    a.run_schedule("deps")
    assert a.pause_schedule("deps").paused
    assert everyone.get_schedule("deps").paused
    for other in ("b", None):
        with pytest.raises(Conflict, match="belongs to the tenant a"):
            everyone.schedule("deps", "another service's", every=3600, tenant=other)
    assert (a.get_schedule("deps").prompt_preview, b.schedules()) == ("task", [])

    everyone.schedule("notes", "task", every=3600)
    everyone.run_schedule("notes")
    everyone.schedule("notes", "task", every=3600, tenant="b")
    assert b.get_schedule("notes").last_run is None


@pytest.mark.filterwarnings("ignore:No live worker")
@pytest.mark.parametrize("names", [("deps", "a:deps"), ("a:deps", "deps")])
def test_a_tenants_schedule_is_replaced_under_either_of_its_names(everyone, a, names):
    for name in names:
        everyone.schedule(name, f"as {name}", every=3600, tenant="a")

    assert [(each.name, each.prompt_preview) for each in a.schedules()] == [("deps", f"as {names[1]}")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priority": 4}, "has priority 4, and max_priority of the tenant a is 3"),
        ({"access": "edit"}, "needs edit access, and max_access of the tenant a is read-only"),
        ({"repo": "billing", "require_changes": True}, "needs edit access"),
        ({"repo": "shop"}, "repository 'shop', and repos of the tenant a is billing"),
        ({"repo": "none-such"}, "repository 'none-such', and repos of the tenant a is billing"),
    ],
)
def test_what_is_over_a_limit_is_refused_at_submit_and_in_a_schedule(everyone, limited, options, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        limited.submit("task", **options)
    assert refusal.value.code == "tenant_limit"
    with pytest.raises(InvalidInput, match=cause):
        limited.schedule("deps", "task", every=3600, **options)
    assert everyone.ids() == everyone.schedules() == []


def test_the_default_priority_comes_down_to_the_limit(limited):
    assert limited.submit("task", repo="billing").priority == 3
    assert limited.submit("task", priority=1).priority == 1
    assert {job.priority for job in (*limited.submit_many(["task"]), *limited.team("@pm plan").jobs)} == {3}


@pytest.mark.parametrize("options", [{"priority": 9}, {"access": "edit"}, {"repo": "shop"}])
def test_a_lowered_limit_holds_for_retries_and_follow_ups(a, limited, options):
    job = a.cancel(a.submit("task", **{"priority": 1, **options}).id)
    with pytest.raises(Conflict, match="of the tenant a"):
        limited.retry(job.id)
    assert list(limited.retry_many([job.id]).skipped) == [job.id]
    with pytest.raises(InvalidInput, match="of the tenant a"):
        limited.follow_up(job.id, "more")


def test_the_worker_enforces_limits_that_the_producer_did_not_know(fleet):
    backends = {"echo": agent(ECHO), "refuses": agent(REFUSED)}
    producer = fleet.configure(backends=backends, chain=["echo"]).client
    early = producer.submit("task", tenant="a", access="edit")
    fleet.start(backends=backends, chain=["echo"], tenants={"a": LIMITS})
    failure = producer.wait(early.id, 60).error
    assert (failure.category, "max_access of the tenant a" in failure.message) == ("config", True)
    with pytest.raises(InvalidInput, match="max_priority"):
        fleet.new_client().submit("task", tenant="a", priority=9)

    own, other = fleet.run(tenant="a"), fleet.run(tenant="b", chain="refuses")
    assert json.loads(fleet.cli("list", "--tenant", "b", "--json").stdout)[0]["id"] == other.id
    [row] = json.loads(fleet.cli("usage", "--tenant", "b", "--json").stdout)
    assert (row["backend"], row["attempts"]) == ("refuses", 1)
    producer.delete(other.id)
    assert [group.example_job for group in producer._for_tenant("b").errors()] == [""]

    operators = producer.submit("task", after=own.id, delay=3600)
    with pytest.raises(Conflict, match="an unfinished job of the fleet's operator needs it") as refusal:
        producer._for_tenant("a").delete(own.id)
    assert operators.id not in refusal.value.message


def test_bulk_actions_take_the_tenant_filter(everyone, a, b):
    own, other = a.submit("task"), b.submit("task")
    for action in (everyone.cancel_many, everyone.retry_many, everyone.purge, everyone.resend_webhooks):
        with pytest.raises(InvalidInput, match="tenant filter is empty"):
            action(tenant="")
    assert [job.id for job in everyone.cancel_many(tenant="a").jobs] == [own.id]
    assert [job.id for job in everyone.purge(tenant="a").jobs] == [own.id]
    assert everyone.ids() == [other.id]


def test_a_tenants_token_does_not_open_flower(fleet):
    tokens = {"all": {"token": "one", "role": "operator"}, "a": {"token": "two", "role": "operator", "tenant": "a"}}
    assert Login.for_host(fleet.new_client(tokens=tokens).settings, "127.0.0.1").passwords == ("one",)
