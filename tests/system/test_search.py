import json

import pytest

from shunter.errors import InvalidInput
from tests.support.fleet import categories
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import claude_backend, codex_backend, gemini_backend

QUERY = "Which gauge do Irish railways use?"
ANSWER = "They use 1,600 mm."
SOURCES = [("Irish gauge", "https://example.com/gauge"), ("Track history", "https://example.org/track")]
SEARCH = gemini.tool("google_web_search", {"query": QUERY})


def searched(fleet, **options):
    return fleet.client.wait(fleet.client.search(QUERY, **options).id, 180)


def printing(stdout):
    """A gemini backend whose CLI prints this, and a line on stderr."""
    return {"type": "gemini", "command": ["sh", "-c", 'cat >/dev/null; echo "$0"; echo a warning >&2', stdout]}


def test_gemini_recovers_from_an_outage_and_from_not_searching_and_gives_its_sources(fleet):
    outage = gemini.error(503, "UNAVAILABLE", "The model is overloaded.")
    script = [outage, gemini.text("From memory."), SEARCH, gemini.text(ANSWER)]
    with gemini.MockGemini(script, search=gemini.grounded(ANSWER, SOURCES)) as api:
        fleet.start(backends={"gemini": gemini_backend(api, fleet.folder)})
        done = fleet.cli("search", QUERY)
    [job] = fleet.client.list()
    assert categories(job) == [("gemini", "overloaded"), ("gemini", "invalid_output"), ("gemini", None)]
    assert "You answered without searching" in json.dumps(api.requests[-1][1])
    assert done.stdout == (
        f"{ANSWER}\n\nSources\n[1] Irish gauge: https://example.com/gauge\n"
        f"[2] Track history: https://example.org/track\n\nSession: {job.attempts[-1].session_id}\n"
    )


def test_when_geminis_search_tool_fails_claude_searches_with_its_own(fleet):
    refusal = gemini.error(400, "INVALID_ARGUMENT", "Search is not available.")
    script = [claude.tool("WebSearch", {"query": QUERY}), claude.search_results(SOURCES), claude.text(ANSWER)]
    with (
        gemini.MockGemini([SEARCH, gemini.text("From memory.")], search=refusal) as google,
        claude.MockAnthropic(script) as anthropic,
    ):
        backends = {"gemini": gemini_backend(google, fleet.folder), "claude": claude_backend(anthropic, fleet.folder)}
        fleet.start(backends=backends, retry={"attempts": 1})
        job = searched(fleet, chain="gemini,claude")
    assert "search" in job.attempts[0].error.message.lower()
    assert (job.result.backend, job.result.text) == ("claude", ANSWER)
    assert [(source.title, source.url) for source in job.result.sources] == SOURCES


def test_codex_searches_with_its_own_tool(fleet):
    with codex.MockOpenAI([codex.completed(codex.web_search(QUERY, SOURCES[0][1]), codex.message(ANSWER))]) as api:
        fleet.start(backends={"codex": codex_backend(api, fleet.folder)})
        job = searched(fleet, policy="codex-only")
    assert job.result.text == ANSWER
    assert "web_search" in [tool["type"] for tool in api.requests[-1]["body"]["tools"]]


def test_identical_searches_share_a_job_only_while_it_is_in_flight(fleet):
    fleet.configure(backends={"gemini": {"type": "command", "command": ["echo", ANSWER]}})
    first, same, other = (fleet.client.search(query) for query in (QUERY, f" {QUERY}\n", "Something else"))
    assert first.id == same.id != other.id
    fleet.worker()
    job = fleet.client.wait(first.id, 180)
    assert len(job.attempts) == 1
    assert "does not report its searches" in job.result.warnings[0]
    later = json.loads(fleet.cli("search", QUERY, "--json").stdout)
    assert (later["kind"], later["result"]["text"].strip()) == ("search", ANSWER)
    assert later["id"] != first.id


def test_unusable_output_is_tried_three_times_and_kept_with_stderr(fleet):
    outputs = {"not valid JSON": "<html>Bad gateway</html>", "Invalid response format": '{"response": 42}'}
    fleet.start(backends={f"gemini-{n}": printing(stdout) for n, stdout in enumerate(outputs.values())})
    for n, (words, stdout) in enumerate(outputs.items()):
        job = searched(fleet, chain=f"gemini-{n}")
        assert words in job.error.message
        assert [(a.stdout_tail.strip(), a.stderr_tail.strip()) for a in job.attempts] == [(stdout, "a warning")] * 3


@pytest.mark.parametrize("query", [" x ", "x" * 2001], ids=["short", "long"])
def test_a_query_of_the_wrong_length_is_refused_and_not_stored(fleet, query):
    with pytest.raises(InvalidInput, match="2 to 2,000 characters"):
        fleet.client.search(query)
    assert fleet.client.list() == []
