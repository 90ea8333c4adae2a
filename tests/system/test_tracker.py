import json
from contextlib import ExitStack

import pytest

from shunter import tracker
from tests.support.fleet import categories
from tests.support.mock_apis import claude, codex
from tests.support.real_clis import claude_backend, codex_backend
from tests.support.tools import ROOT, corpus
from tests.support.trackers import PRD, feature, plan, tracker_data

VALID = json.dumps(plan())
CANNED = {"type": "command", "command": ["echo", VALID]}


@pytest.fixture
def start(fleet):
    """Starts a worker with the real codex and claude, whose providers give these replies."""

    def start(*, codex_says=(VALID,), claude_says=(VALID,)):
        openai = stack.enter_context(codex.MockOpenAI(map(codex.say, codex_says)))
        anthropic = stack.enter_context(claude.MockAnthropic(map(claude.text, claude_says)))
        backends = {"codex": codex_backend(openai, fleet.folder), "claude": claude_backend(anthropic, fleet.folder)}
        fleet.start(backends=backends)
        return openai, anthropic

    with ExitStack() as stack:
        yield start


def project(installation):
    (installation.folder / "repo").mkdir()
    (installation.folder / "repo/go.mod").write_text("module cards")
    (installation.folder / "PRD.md").write_bytes(PRD.replace("\n", "\r\n").encode("utf-16"))
    return installation.folder / "PRD.md", installation.folder / "repo"


def test_two_empty_replies_are_followed_by_a_valid_tracker(fleet, start):
    openai, _ = start(codex_says=["", "", f"Here is the plan:\n```json\n{VALID}\n```"])
    outcome = fleet.client.tracker(*project(fleet), wait_timeout=180)
    assert categories(outcome.job) == [("codex", "empty_output"), ("codex", "empty_output"), ("codex", None)]
    assert "Empty response" in outcome.job.attempts[0].error.message
    assert tracker.load(outcome.path).metadata.project_context.language == "Go"
    sent = json.dumps(openai.requests[-1]["body"], ensure_ascii=False)
    assert all(part in sent for part in ("# Café loyalty cards\\n", "go.mod", "acceptance_criteria"))


def test_when_codex_stays_empty_claude_is_asked_and_is_told_its_faults(fleet, start):
    _, anthropic = start(codex_says=[""], claude_says=[json.dumps(plan(feature(1), feature(1))), VALID])
    outcome = fleet.client.tracker(*project(fleet), wait_timeout=180)
    assert categories(outcome.job) == [*[("codex", "empty_output")] * 3, ("claude", "invalid_output"), ("claude", None)]
    assert "$.features[1].id: duplicate id F001" in json.dumps(anthropic.requests[-1][1])
    assert tracker.load(outcome.path).metadata.created_by == "claude"


def test_each_prd_of_the_corpus_gives_a_valid_tracker_through_codex_and_claude(fleet, start):
    prds = sorted((corpus() / "prds").glob("*.md"))
    reply = (corpus() / "trackers/doc-example.valid.json").read_text()
    start(codex_says=[reply], claude_says=[reply])
    assert prds
    for backend in ("codex", "claude"):
        for prd in prds:
            outcome = fleet.client.tracker(prd, fleet.folder, policy=f"{backend}-only", wait_timeout=180)
            metadata = tracker.load(outcome.path).metadata
            assert (metadata.created_by, metadata.prd_hash) == (backend, tracker.hash_prd(prd.read_bytes()))


def test_the_command_writes_the_file_and_then_needs_no_redis_until_the_prd_changes(laptop):
    prd, repo = project(laptop)
    laptop.configure(backends={"canned": CANNED})
    (repo / ".aprd").mkdir()
    (repo / ".aprd/tracker.json").write_text(json.dumps(tracker_data(feature(1, status="completed"))))
    first = laptop.cli("tracker", prd, "--repo", repo)
    assert first.returncode == 0, first.stderr
    assert first.stdout.endswith("Feature 2\n\n2 features, 2 tasks, small overall.\nNext: F001 Feature 1\n")
    assert "the PRD has changed" in first.stderr
    assert ".bak.json" in first.stderr

    no_redis = {"SHUNTER_REDIS_URL": f"unix://{laptop.folder}/absent.sock"}
    again = json.loads(laptop.cli("tracker", prd, "--repo", repo, "--json", env=no_redis).stdout)
    assert (again["reason"], again["job"]) == ("tracker_current", None)
    assert again["tracker"] == json.loads((repo / ".aprd/tracker.json").read_text())
    assert "Placeholder" in laptop.cli("tracker", prd, "--repo", repo, "--force", "--dry-run", env=no_redis).stdout


def test_when_every_backend_fails_the_error_lists_each_and_nothing_is_written(fleet):
    prd, repo = project(fleet)
    says = {"terse": "I would rather not.", "cut": VALID[:200]}
    fleet.start(backends={name: {"type": "command", "command": ["echo", text]} for name, text in says.items()})
    done = fleet.cli("tracker", prd, "--repo", repo, "--json")
    message = json.loads(done.stdout)["job"]["error"]["message"]
    assert done.returncode == 1
    assert "No JSON object" in message
    assert "Unbalanced braces" in message
    assert not (repo / ".aprd").exists()


def test_check_lists_every_fault_by_path(bare_laptop):
    path = bare_laptop.folder / "tracker.json"
    path.write_text(json.dumps(tracker_data(feature(1, priority="\x1b[2J", dependencies=["F002"]))))
    done = bare_laptop.cli("tracker", "--check", path)
    paths = [line.partition(":")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, paths) == (1, ["$.features[0].priority", "$.features[0].dependencies[0]"])
    assert "\x1b" not in done.stdout
    path.write_text(json.dumps(tracker_data()), encoding="utf-8-sig")
    assert json.loads(bare_laptop.cli("tracker", "--check", path, "--json").stdout)["valid"]


def test_the_command_prints_the_published_schema(bare_laptop):
    assert bare_laptop.cli("tracker", "--schema").stdout == (ROOT / "docs/tracker.schema.json").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "Give one of"), (["absent.md"], "Cannot read"), (["absent.md", "--policy", "codex-frist"], "codex-first")],
)
def test_bad_input_is_refused_in_one_line(bare_laptop, arguments, words):
    done = bare_laptop.cli("tracker", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
