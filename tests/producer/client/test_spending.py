"""Spending and backends compared, against what the jobs' own records say."""

import json
import random
from collections import Counter, defaultdict
from datetime import timedelta

import pytest

from shunter import InvalidInput, Settings
from shunter.model.attempt import Attempt, ReviewVerdict, Usage
from shunter.model.failures import Category, Failure
from shunter.model.spending import is_unpriced, why_excluded
from shunter.testing import FakeClient, Reply
from tests.support.api import caller, serve
from tests.support.nights import REPOS
from tests.support.spending import Spender, fill_days
from tests.support.waiting import stay_within_one_day

BACKENDS = ("codex", "claude")
CAUSES = ("timeout", "quota", "verify_failed", "cancelled", "interrupted", "worker_lost", "workspace")
EVER = timedelta(days=1000)


@pytest.fixture
def spender(night):
    stay_within_one_day()
    return Spender(night)


def failure(category, **fields):
    return Failure.of(Category(category), "It went wrong").model_copy(update=fields)


def attempt(**fields):
    return Attempt(number=1, backend="codex", worker="w", started_at=0, **fields)


@pytest.mark.parametrize(
    ("fields", "excluded_as", "unpriced"),
    [
        ({"usage": Usage(input_tokens=5, cost_usd=0)}, None, False),
        ({"usage": Usage(input_tokens=5)}, None, True),
        ({}, None, True),
        ({"without_agent": True}, "no_agent", False),
        ({"error": failure("timeout"), "exit_code": -15}, None, True),
        ({"error": failure("quota"), "exit_code": 1}, None, False),
        ({"error": failure("quota"), "exit_code": 1, "usage": Usage(output_tokens=9)}, None, True),
        ({"error": failure("cancelled")}, "cancelled", False),
        ({"error": failure("cancelled"), "exit_code": -15}, "cancelled", True),
        ({"error": failure("interrupted"), "usage": Usage(cost_usd=1)}, "interrupted", False),
        ({"error": failure("worker_lost")}, "worker_lost", True),
        ({"error": failure("workspace")}, "workspace", False),
        ({"error": failure("workspace", host_fault="repo")}, "sick_host", False),
        ({"error": failure("auth", host_fault="backend", excused=True), "exit_code": 1}, "sick_host", False),
        ({"error": failure("auth", host_fault="backend"), "exit_code": 1}, None, False),
        ({"error": failure("config")}, "config", False),
        ({"error": failure("config"), "exit_code": 1}, None, False),
        ({"error": failure("limit")}, "limit", False),
        ({"error": failure("limit"), "usage": Usage(cost_usd=2)}, None, False),
    ],
)
def test_how_an_attempt_counts(fields, excluded_as, unpriced):
    assert why_excluded(attempt(**fields)) == excluded_as
    assert is_unpriced(attempt(**fields)) == unpriced


def random_usage(chance):
    if chance.random() < 0.2:
        return None
    cost_usd = chance.choice([None, 0, round(chance.uniform(0, 3), 6)])
    tokens = {"input_tokens": chance.randrange(1, 10**7), "output_tokens": chance.randrange(10**4)}
    return Usage(**tokens, cost_usd=cost_usd, estimated=chance.random() < 0.2)


def play(spender, chance, job):
    """Makes the job's attempts until it ends, on any backend, through reviews if it has them."""
    while not job.ended:
        fields = {"usage": random_usage(chance), "route": chance.sample(BACKENDS, 2), "twice": chance.random() < 0.2}
        if chance.random() < 0.4:
            fields |= {"error": failure(chance.choice(CAUSES)), "last": chance.random() < 0.3}
        spender.attempt(job.id, approves=chance.random() < 0.6, seconds=chance.randrange(600), **fields)
        job = spender.client.get(job.id)
    return job


def random_night(spender, chance):
    """Ended jobs of every tenant and repository. Some were retried, and some follow another up."""
    client = spender.client
    jobs = []
    for _ in range(25):
        repo = chance.choice([None, "billing", "shop"])
        options = {"repo": repo, "tenant": chance.choice([None, "a", "b"]), "tags": chance.sample(["x", "y|z"], 1)}
        if repo and chance.random() < 0.5:
            options |= {"review": True, "access": "edit"}
        job = play(spender, chance, client.submit("task", chain=BACKENDS, **options))
        if job.error and chance.random() < 0.5:
            job = play(spender, chance, client.retry(job.id))
        if job.result and not repo and chance.random() < 0.5:
            jobs.append(play(spender, chance, client.follow_up(job.id, "more")))
        jobs.append(job)
    return jobs


def spent_by(jobs, by):
    sums = defaultdict(Counter)
    for job in jobs:
        for each in job.attempts:
            place = {"backend": each.backend, "tenant": job.tenant, "repo": job.repo, "tag": job.tags[0]}
            usage = each.usage or Usage()
            amounts = {"attempts": 1, "tokens": usage.total_tokens, "microdollars": round((usage.cost_usd or 0) * 1e6)}
            doubts = {"unpriced": is_unpriced(each), "estimated": usage.estimated}
            sums[tuple(place[name] for name in by if name != "day")].update(amounts | doubts)
    return sums


def reported(rows, by):
    sums = defaultdict(Counter)
    for row in rows:
        sums[tuple(getattr(row, name) for name in by if name != "day")].update(
            attempts=row.attempts,
            tokens=row.total_tokens,
            microdollars=round((row.cost_usd or 0) * 1e6),
            unpriced=row.unpriced_attempts,
            estimated=row.estimated_attempts,
        )
    return sums


@pytest.mark.parametrize("seed", [1, 2])
def test_every_grouping_gives_what_the_jobs_records_add_up_to_even_once_they_are_gone(spender, seed):
    client = spender.client
    jobs = random_night(spender, random.Random(seed))
    spender.make_older(days=3)
    jobs += random_night(spender, random.Random(-seed))
    client.delete(jobs[-1].id)
    spender.night.leases.purge(0)
    assert client.ids() == []

    for by in ((), ("day",), ("backend",), ("tenant",), ("repo",), ("tag", "backend"), ("repo", "day", "tenant")):
        assert reported(client.usage(by=by), by) == spent_by(jobs, by), by
    tenants_jobs = [job for job in jobs if job.tenant == "a"]
    for by in (("tenant",), ("repo", "backend"), ("tag",)):
        assert reported(client.usage(by=by, tenant="a"), by) == spent_by(tenants_jobs, by), by

    for tenant, its_jobs in ((None, jobs), ("a", tenants_jobs)):
        for stats in client.stats(tenant=tenant):
            its_attempts = [each for job in its_jobs for each in job.attempts if each.backend == stats.backend]
            work = [each for each in its_attempts if each.role == "author"]
            done = [job for job in its_jobs if job.result and job.result.backend == stats.backend]
            causes = Counter(each.error.category for each in work if each.error)
            causes["objected"] = sum(objections_to(stats.backend, job) for job in its_jobs)
            assert (stats.attempts, stats.reviews) == (len(work), len(its_attempts) - len(work))
            assert stats.succeeded == len(done)
            assert Counter(stats.failures) + Counter(stats.excluded) == +causes
            assert set(stats.excluded) <= set(CAUSES[3:])
            assert not set(stats.failures) & set(CAUSES[3:])
            assert stats.failed == sum(stats.failures.values())
            cost_usd = sum(each.usage.cost_usd or 0 for each in work if each.usage)
            assert stats.cost_per_success_usd == pytest.approx(cost_usd / len(done), abs=1e-6)


def objections_to(backend, job):
    count = 0
    for each in job.attempts:
        if each.role == "author":
            author = each.backend
        elif each.verdict and not each.verdict.approved:
            count += author == backend
    return count


def test_a_success_bears_the_cost_of_the_failures_and_only_the_backends_own_lower_its_rate(spender):
    spender.ran("timeout", "timeout", "quota", "interrupted", "ok", chain="claude", cost_usd=1, seconds=60)
    spender.ran("ok", chain="codex", tokens=500)

    codex, claude = spender.client.stats()

    assert (claude.success_rate, claude.cost_per_success_usd, claude.seconds_per_success) == (0.25, 5, 300)
    assert (list(claude.failures.items()), claude.excluded) == ([("timeout", 2), ("quota", 1)], {"interrupted": 1})
    assert (codex.success_rate, codex.cost_per_success_usd, codex.tokens_per_success) == (1, None, 500)
    assert codex.unpriced_attempts == 1


def test_reviewed_work_counts_for_its_author_when_the_verdict_comes(spender):
    job = spender.client.submit("task", repo="shop", access="edit", review=True, chain=BACKENDS)
    spender.attempt(job.id, route=["claude"])
    assert [(each.attempts, each.success_rate) for each in spender.client.stats()] == [(1, None)]

    spender.attempt(job.id, route=["codex"], approves=False)
    spender.attempt(job.id, route=["claude"])
    spender.attempt(job.id, approves=True)

    codex, claude = spender.client.stats()
    assert (codex.succeeded, codex.failures, codex.success_rate) == (1, {"objected": 1}, 0.5)
    assert (claude.attempts, claude.reviews, claude.success_rate) == (0, 2, None)
    assert spender.client.get(job.id).attempts[-1].verdict == ReviewVerdict(round=1, approved=True)


def test_what_the_release_counted_is_in_every_total_under_its_own_name(spender):
    client = spender.client
    spender.ran("ok", chain="claude", repo="shop", tenant="a", cost_usd=0.1)
    spender.released_worker_spent("claude", attempts=2, cost_usd=0.7)
    spender.released_worker_spent("codex", attempts=3)

    for by in ("repo", "tenant"):
        rows = [(getattr(row, by), row.unattributed, row.attempts, row.cost_usd) for row in client.usage(by=[by])]
        assert rows == [(None, True, 5, 0.7), ({"repo": "shop", "tenant": "a"}[by], False, 1, 0.1)]
    rows = [(row.attempts, row.cost_usd, row.unpriced_attempts, row.unattributed) for row in client.usage()]
    assert rows == [(3, 0.8, 0, False), (3, None, 3, False)]
    compared = [(each.backend, each.cost_per_success_usd, each.unattributed_attempts) for each in client.stats()]
    assert compared == [("claude", 0.1, 2), ("codex", None, 3)]
    assert [row.attempts for row in client.usage(by=["repo"], tenant="a")] == [1]


@pytest.mark.parametrize(("days_ago", "retention_days", "kept"), [(89, 1, True), (92, 1, False), (200, 365, True)])
def test_spending_is_kept_for_90_days_or_as_long_as_jobs_are(spender, days_ago, retention_days, kept):
    spender.ran("ok", repo="shop", tenant="a", cost_usd=2)
    spender.make_older(days=days_ago)
    assert spender.client.usage(since=EVER, by=["repo"])

    spender.night.leases.purge(retention_days * 86400)

    for tenant in (None, "a"):
        rows = spender.client.usage(since=EVER, by=["repo"], tenant=tenant)
        assert [(row.repo, row.cost_usd) for row in rows] == ([("shop", 2)] if kept else [])
    assert spender.client.usage(since=timedelta(days=days_ago - 1)) == []
    raw = spender.night.raw
    for key in raw.keys("shunter:*usage:*") + raw.keys("shunter:*breakdown:*"):
        assert raw.ttl(key) > 0 or raw.zscore("shunter:periods", key), "it would stay for ever"


def test_reading_90_days_of_300_repositories_again_takes_little_from_redis(night):
    stay_within_one_day()
    fill_days(night, days=90, repos=300)
    raw = night.raw

    def bytes_read():
        before = raw.info("stats")["total_net_output_bytes"]
        for by, groups in ((["repo"], 300), (["tenant"], 5), (["day", "backend"], 180)):
            rows = night.client.usage(since=EVER, by=by)
            assert (len(rows), sum(row.attempts for row in rows)) == (groups, 90 * 300)
        return raw.info("stats")["total_net_output_bytes"] - before

    assert bytes_read() < 200_000
    assert bytes_read() < 30_000


def test_bad_groupings_are_refused_by_name(night):
    with pytest.raises(InvalidInput, match="repository"):
        night.client.usage(by=["repository"])
    with pytest.raises(InvalidInput, match="tag cannot also be grouped"):
        night.client.usage(by=["tag", "repo"])
    with pytest.raises(InvalidInput, match="tenant"):
        night.client.stats(tenant="a:b")


def test_the_lowest_daily_limits_stand_beside_todays_spending_and_a_tenant_sees_only_its_own(spender):
    spender.ran("ok", chain="claude", tenant="a", cost_usd=9)
    spender.make_older(days=1)
    spender.ran("ok", chain="claude", tenant="a", cost_usd=2)
    tenants = {"a": {"daily_cost_usd": 5}, "b": {"daily_tokens": 100}, "c": {"weight": 2}}
    spender.announce("one", backends={"claude": {"daily_cost_usd": 50}}, tenants=tenants)
    spender.announce("two", backends={"claude": {"daily_cost_usd": 80, "daily_tokens": 900}})

    def limits(**arguments):
        return [
            (each.scope, each.name, each.daily_cost_usd, each.daily_tokens, each.today.cost_usd)
            for each in spender.client.daily_limits(**arguments)
        ]

    tenant_a = ("tenant", "a", 5, None, 2)
    assert limits() == [("backend", "claude", 50, 900, 2), tenant_a, ("tenant", "b", None, 100, None)]
    assert limits(tenant="a") == [tenant_a]


def test_the_command_line_and_the_api_give_the_same_and_never_call_an_unknown_cost_zero(fleet, spender):
    spender.ran("timeout", "ok", chain="claude", repo="shop", cost_usd=1.5, estimated=True)
    spender.ran("ok", chain="codex", repo="billing", tokens=700)
    spender.released_worker_spent("claude", attempts=1, cost_usd=4)
    spender.announce("one", backends={"claude": {"daily_cost_usd": 50}})

    def table(*arguments):
        done = fleet.cli(*arguments)
        return [" ".join(line.split()) for line in done.stdout.splitlines()[1:]], done.stderr

    rows, notes = table("usage", "--by", "repo")
    assert rows == ["(unattributed) 1 100 0 $4.0000", "billing 1 700 0 unpriced", "shop 2 200 0 about $3.0000"]
    assert "backend claude: about $7.0000 of $50.00" in notes
    rows, notes = table("usage", "--by", "backend")
    assert rows == ["claude 3 300 0 $7.0000", "codex 1 700 0 -"]
    assert "1 unpriced, 2 estimated" in notes
    rows, _ = table("stats")
    assert rows == ["codex 100.0% 1 0 0 1s unpriced -", "claude 50.0% 1 1 0 2s about $3.0000 timeout 1"]

    with caller(serve(fleet)) as http:
        assert http.get("/v1/stats").json()["stats"] == json.loads(fleet.cli("stats", "--json").stdout)
        answer = http.get("/v1/usage", params={"by": ["tenant", "repo"]}).json()
        assert [row["repo"] for row in answer["usage"]] == [None, "billing", "shop"]
        assert [limit["name"] for limit in answer["daily_limits"]] == ["claude"]
        assert http.get("/v1/usage", params={"by": ["tag", "repo"]}).status_code == 422


def test_the_fake_client_counts_in_the_same_way():
    client = FakeClient(Reply("Done", input_tokens=10, cost_usd=2), settings=Settings(repos=REPOS))
    client.wait(client.submit("task", repo="shop", tenant="a", tags=["x"]).id)
    client.advance(86400)
    client.answer = Reply(Category.TIMEOUT, cost_usd=1)
    client.wait(client.submit("task").id)

    assert [(row.repo, row.cost_usd) for row in client.usage(by=["repo"])] == [(None, 1), ("shop", 2)]
    assert [(row.tag, row.input_tokens) for row in client.usage(by=["tag"], tenant="a")] == [("x", 10)]
    assert len(client.usage(by=["day"])) == 2
    assert [(each.success_rate, each.cost_per_success_usd) for each in client.stats()] == [(0.5, 3)]
    assert client.daily_limits() == []
