"""The real command against a real Redis."""

import json
import re
from signal import SIGINT

import pytest

from tests.support.agents import ANSWER, REFUSED, agent
from tests.support.redis_server import RedisServer
from tests.support.tools import ROOT
from tests.support.waiting import until

JOBS = '{"prompt": "é one"}\n{"prompt": "two", "chain": ["claude"], "tags": ["t"]}\n'


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["submit", ""], "The prompt is empty"),
        (["run", "p", "--chain", "codx"], "Valid backends: claude, codex, gemini"),
        (["submit", "p", "--delay", "soon"], "Not a duration"),
        (["submit", "p", "--schema", "absent.json"], "Cannot read absent.json"),
        (["submit", "p", "--bogus"], "--bogus"),
        (["run", "Explain", "backoff"], "Put text with spaces in quotes"),
        (["submit", "p", "--repo", "."], "A path works only"),
        (["show", "abc"], "No job with id 'abc'"),
        (["cancel"], "either job ids, or filters"),
        (["pause", "nope"], "Unknown backend"),
        (["lsit"], "Did you mean 'list'?"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(fleet, arguments, cause):
    done = fleet.cli(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert fleet.redis.raw.dbsize() == 0


@pytest.mark.parametrize("arguments", [["run", "p"], ["list"], ["worker"]])
def test_an_unreachable_redis_is_one_line_and_exit_3(bare_laptop, arguments):
    done = bare_laptop.cli(*arguments, env={"SHUNTER_REDIS_URL": f"unix://{bare_laptop.folder}/absent"})
    assert (done.returncode, done.stderr.count("\n"), "Cannot reach Redis" in done.stderr) == (3, 1, True)


def test_with_json_a_refusal_is_one_object_on_stderr(fleet):
    done = fleet.cli("run", "p", "--chain", "codx", "--json")
    assert done.stdout == ""
    assert json.loads(done.stderr) | {"message": ""} == {
        "code": "unknown_backend",
        "message": "",
        "hint": "Did you mean 'codex'?",
    }


def test_options_mirror_submit(fleet):
    options = "--chain claude,codex --model big --model codex=small --priority 7 --delay 1h30m --tag a --tag b --json"
    job = json.loads(fleet.cli("submit", "p", *options.split()).stdout)
    assert job == fleet.client.get(job["id"]).model_dump(mode="json")
    assert (job["models"], job["priority"], job["tags"]) == ({"claude": "big", "codex": "small"}, 7, ["a", "b"])
    stored = fleet.client.get(job["id"])
    assert (stored.waiting.until - stored.created_at).total_seconds() == pytest.approx(5400, abs=0.01)
    assert fleet.cli("wait", job["id"], "--timeout", "0.1").returncode == 124


@pytest.mark.parametrize("saved", [("\ufeff\r\n" + JOBS.replace("\n", "\r\n \r\n")).encode(), JOBS.encode("utf-16")])
def test_a_job_file_reads_the_same_however_it_was_saved(fleet, saved):
    (fleet.folder / "jobs.jsonl").write_bytes(saved)
    jobs = map(fleet.client.get, fleet.cli("submit", "--file", "jobs.jsonl", "--chain", "gemini").stdout.split())
    assert [(job.prompt, job.chain) for job in jobs] == [("é one", ("gemini",)), ("two", ("claude",))]


def test_a_job_file_is_checked_whole_and_its_faults_have_line_numbers(fleet):
    done = fleet.cli("submit", "--file", "-", stdin=JOBS + '\n{"prompt": \n[]\n{"prompt": "p", "chain": ["x"]}\n')
    assert (done.returncode, re.findall(r"line (\d+):", done.stderr)) == (2, ["4", "5", "6"])
    assert fleet.redis.raw.dbsize() == 0


def test_what_users_and_agents_wrote_cannot_act_on_the_terminal(fleet):
    fleet.start(backends={"a": agent(r"printf '\033[2J[bold]oops\n' >&2; exit 1", r"printf '\033]0;title\007'")})
    job = fleet.run("\x1b[31m[/red] :smile:")
    for arguments in (["list"], ["show", job.id], ["logs", job.id], ["errors"]):
        done = fleet.cli(*arguments)
        assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (0, False)
    assert r"\x1b[31m[/red] :smile:" in fleet.cli("list").stdout


def test_bulk_retry_has_a_dry_run_asks_first_and_can_reroute(fleet):
    fleet.start(backends={"a": agent(REFUSED), "b": agent(ANSWER)})
    chosen, other = [fleet.run(tags=["night"]) for _ in range(2)], fleet.run()
    filters = ["--category", "refused", "--backend", "a", "--tag", "night", "--since", "1h"]
    listed = json.loads(fleet.cli("retry", *filters, "--dry-run", "--json").stdout)
    assert [job["id"] for job in listed] == [job.id for job in chosen]
    assert fleet.cli("retry", *filters).returncode == 2
    assert len(fleet.client.ids(state="failed")) == 3

    assert fleet.cli("retry", *filters, "--chain", "b", stdin="y\n").stdout == "Retried 2 job(s).\n"
    assert [fleet.client.wait(job.id, 30).result.backend for job in chosen] == ["b", "b"]
    assert fleet.client.ids(state="failed") == [other.id]
    assert fleet.cli("retry", chosen[0].id).returncode == 2
    assert fleet.cli("wait", other.id).returncode == 1


def test_bulk_cancel_takes_only_the_unfinished_jobs_that_match(fleet):
    first, kept = fleet.client.submit("p", tags=["t"]), fleet.client.submit("p")
    second = fleet.client.submit("p", tags=["t"], after=[first.id])
    assert fleet.cli("cancel", "--tag", "t", "--yes").returncode == 0
    assert [fleet.client.get(job.id).state for job in (first, second, kept)] == ["cancelled", "cancelled", "queued"]


def test_doctor_finds_a_redis_that_would_lose_jobs(bare_laptop):
    with RedisServer("--appendonly", "no", "--maxmemory-policy", "allkeys-lru") as careless:
        done = bare_laptop.configure(backends={"a": agent(ANSWER)}).cli(
            "doctor", "--json", env={"SHUNTER_REDIS_URL": careless.url}
        )
    statuses = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, statuses["redis persistence"], statuses["redis eviction"]) == (1, "warning", "error")


def test_every_command_has_help_and_is_in_the_docs(bare_laptop):
    from shunter.cli import _PLACES

    listing, docs = bare_laptop.cli("--help").stdout, (ROOT / "docs" / "cli.md").read_text()
    assert [name for name in _PLACES if f" {name} " not in listing or f"`{name}" not in docs] == []


def test_a_missing_program_is_named_once(fleet):
    fleet.start(backends={"a": {"type": "command", "command": ["no-such-agent"]}})
    assert fleet.run().attempts[0].error.message == "Cannot start 'no-such-agent': No such file or directory"


def test_a_misspelt_backend_in_a_filter_is_refused_and_not_taken_for_no_jobs(fleet):
    for command in ("list", "retry", "cancel"):
        refused = fleet.cli(command, "--backend", "cladue")
        assert refused.returncode == 2
        assert "Unknown backend: 'cladue'. Valid backends: claude, codex, gemini" in refused.stderr
    assert fleet.cli("list", "--backend", "claude", "--json").stdout.strip() == "[]"


def test_retry_says_what_it_did_and_when_no_worker_will_run_the_job(fleet):
    job = fleet.client.submit("p")
    assert fleet.cli("retry", "--all").stdout == "No jobs match.\n"
    assert fleet.cli("cancel", "--all", "--yes").stdout == "Cancelled 1 job(s).\n"
    assert "No live worker serves queue default" in fleet.cli("retry", job.id).stderr


@pytest.mark.parametrize(("env", "status"), [({}, "warning"), ({"ANTHROPIC_API_KEY": "made-up-key"}, "ok")])
def test_doctor_does_not_call_a_chain_ok_when_none_of_it_is_logged_in(fleet, env, status):
    fleet.configure(backends={"claude": {"command": ["echo"], "env": env}})
    checks = json.loads(fleet.cli("doctor", "--json").stdout)["checks"]
    assert [check["status"] for check in checks if check["name"] == "chain"] == [status]


def test_ctrl_c_halfway_through_a_job_file_says_exactly_what_is_stored(fleet):
    (fleet.folder / "jobs.jsonl").write_text("\n" + '{"prompt": "p"}\n' * 20_000)
    submitting = fleet.spawn("submit", "--file", "jobs.jsonl")
    until(lambda: len(fleet.client.ids()) > 500, 60)
    assert submitting.stop(SIGINT) == 130
    stored = len(fleet.client.ids())
    assert f"The first {stored} jobs are stored and will run; from line {stored + 2} on" in submitting.text
