"""Against a real Redis with no worker, so jobs stay as they were stored."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunter import AsyncClient, Client, Conflict, InvalidInput, Settings
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def url():
    with RedisServer() as server:
        yield server.url


@pytest.fixture
def client(url):
    with Client(url, settings=Settings()) as client:
        yield client


@pytest.fixture
def team():
    return secrets.token_hex(4)


def ids(run):
    return [job.id for job in run.jobs]


def test_each_stage_waits_for_the_one_before_it_and_no_other(client, team):
    pm, ba, builder, reviewer = client.team("@pm,ba plan -> @builder-1 build -> @reviewer", team=team).jobs
    assert [job.state for job in (pm, ba, builder, reviewer)] == ["queued", "queued", "waiting", "waiting"]
    assert (builder.after, builder.needs, reviewer.after) == ((pm.id, ba.id), "any", (builder.id,))
    assert reviewer.prompt == "Continue from the output above."


@pytest.mark.parametrize(
    ("line", "options", "fault"),
    [
        ("@pm plan -> @nobody build", {}, "Unknown agent: 'nobody'"),
        ("@pm plan -> @ba " + "x" * 2**21, {}, "limits.prompt_bytes"),
        (" -> ".join(["@pm,ba go"] * 33), {}, "66 jobs, over the limit of 64"),
        ("@pm plan", {"chain": "nowhere"}, "Unknown backend"),
        ("@pm plan", {"agent": "ba"}, "names its own agents"),
        (None, {}, "prompt"),
    ],
    ids=range(6),
)
def test_a_refused_line_stores_nothing(client, team, line, options, fault):
    with pytest.raises(InvalidInput, match=fault):
        client.team(line, team=team, **options)
    assert client.ids(team=team) == []
    assert {agent.status for agent in client.agents(team)} == {"idle"}


def test_submit_and_team_refuse_an_unknown_agent_in_the_same_words(client):
    message = r"^Unknown agent: 'wrtier'\. Valid agents: ba, builder-1, builder-2, pm, reviewer, writer$"
    with pytest.raises(InvalidInput, match=message):
        client.submit("go", agent="wrtier")
    with pytest.raises(InvalidInput, match=message):
        client.team("@wrtier go")


def test_a_reference_means_the_agents_last_job_before_its_stage(client, team):
    [old] = client.team("@pm plan", team=team).jobs
    pm, ba, writer, _, reviewer = client.team(
        "@pm,ba redo $pm -> @writer use $pm -> @pm again -> @reviewer check $pm $ba", team=team
    ).jobs
    assert pm.references == ba.references == {"pm": old.id}
    assert (pm.state, writer.references) == ("waiting", {"pm": pm.id})
    assert reviewer.references == {"pm": reviewer.after[0], "ba": ba.id}


def test_a_reference_does_not_reach_into_another_team(client, team):
    client.team("@pm plan", team=f"{team}-other")
    [job] = client.team("@pm,pm refine $pm", team=team).jobs
    assert (job.references, job.state) == ({"pm": None}, "queued")


@pytest.mark.parametrize(
    ("line", "circle"),
    [
        ("@pm use $ba -> @ba go", "@pm → @ba → @pm"),
        ("@pm use $ba -> @writer go -> @ba go", "@pm → @ba → @writer → @pm"),
        ("@pm,ba compare $pm and $ba", "@pm → @ba → @pm"),
    ],
)
def test_a_circular_wait_is_refused_until_there_is_an_earlier_output_to_mean(client, team, line, circle):
    with pytest.raises(InvalidInput, match=f"^Circular dependency detected: {circle}$"):
        client.team(line, team=team)
    [earlier] = client.team("@ba go", team=team).jobs
    assert client.team(line, team=team).jobs[0].references["ba"] == earlier.id


def test_a_key_gives_the_same_jobs_although_references_would_now_mean_others(client, team):
    def send(_):
        return ids(client.team("@pm refine $pm -> @ba,writer check $pm", team=team, idempotency_key=team))

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(send, range(8))
    assert others == [first] * 7
    assert client.ids(team=team) == first[::-1]


@pytest.mark.parametrize(
    "other",
    ["@pm a", "@pm a -> @ba c $pm", r"@pm a -> @ba b \$pm", "@pm a -> @ba -m x b $pm", "@pm a -> @ba,writer b $pm"],
)
def test_a_key_is_a_conflict_if_any_part_of_the_line_differs(client, team, other):
    client.team("@pm a -> @ba b $pm", team=team, idempotency_key=team)
    with pytest.raises(Conflict):
        client.team(other, team=team, idempotency_key=team)
    assert len(client.ids(team=team)) == 2


def test_options_reach_every_job_but_after_holds_back_only_the_first_stage(client, team):
    gate = client.submit("first")
    pm, ba = client.team("@pm a -> @ba b", team=team, after=[gate.id], access="edit", chain="claude").jobs
    assert [(job.after, job.needs) for job in (pm, ba)] == [((gate.id,), "all"), ((pm.id,), "any")]
    assert {(job.access, job.chain) for job in (pm, ba)} == {("edit", ("claude",))}


def test_the_lines_model_beats_the_option_which_beats_the_agents_own(url, team):
    with Client(url, settings=Settings(agents={"poet": {"chain": ["claude"], "model": "own"}})) as client:
        run = client.team("@poet -m line a -> @poet b", team=team, model="option")
        assert [job.models for job in run.jobs] == [{"claude": "line"}, {"claude": "option"}]
        assert client.team("@poet a", team=team).jobs[0].models == {"claude": "own"}
        assert [agent.name for agent in client.agents(team)] == ["poet"]


def test_an_agent_with_an_unfinished_job_is_running_even_if_its_latest_has_ended(client, team):
    pm, _ = client.team("@pm plan -> @ba check", team=team).jobs
    for job in client.team("@pm,writer other", team=team).jobs:
        client.cancel(job.id, by="a test")
    found = {agent.name: agent for agent in client.agents(team)}
    assert (found["pm"].status, found["pm"].job_id) == ("running", pm.id)
    assert (found["ba"].status, found["ba"].detail) == ("running", "waiting for @pm")
    assert (found["writer"].status, found["reviewer"].status) == ("failed", "idle")


def test_the_async_client_submits_and_waits_for_a_line(url, team):
    async def scenario():
        async with AsyncClient(url, settings=Settings()) as client:
            run = await client.team("@pm a -> @ba b", team=team)
            with pytest.raises(TimeoutError):
                await client.wait_team(run, 0)
            await client.cancel(run.jobs[0].id)
            return await client.wait_team(run, 30)

    run = asyncio.run(scenario())
    assert [job.error.category for job in run.jobs] == ["cancelled", "dependency_failed"]
    assert (run.ended, run.succeeded) == (True, False)
