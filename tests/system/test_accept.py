import json
from xml.etree import ElementTree

from tests.support.agents import ANSWER, HANG, LOGGED_OUT, NOTHING, agent
from tests.support.tools import ROOT, corpus

EXAMPLE = ROOT / "examples" / "release-notes.spec.md"


def write_spec(path, *scenarios):
    """Each scenario is its commands, then its expected result."""
    lines = ["## Acceptance Test Scenarios"]
    for number, (*commands, expected) in enumerate(scenarios, 1):
        lines += [f"### AT-{number}: <Case> \x1b & more", "**Steps**:", *(f"1. Enter `{line}`" for line in commands)]
        lines += [f"**Expected Result**: {expected}"]
    path.write_text("\r\n".join(lines), encoding="utf-16")
    return path


def accept(fleet, *arguments):
    done = fleet.cli("accept", *arguments, "--json")
    return done.returncode, json.loads(done.stdout)["scenarios"]


def test_the_example_passes_with_no_redis_in_a_team_of_its_own(bare_laptop):
    done = bare_laptop.configure(backends={"one": agent(ANSWER)}).cli("accept", EXAMPLE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 of 3 passed (team accept-" in done.stdout


def test_each_way_of_not_passing_is_told_apart_in_json_and_junit(fleet, tmp_path):
    backends = {"ok": agent(ANSWER), "mute": agent(NOTHING), "out": agent(LOGGED_OUT), "liar": agent("echo Rejected")}
    fleet.start(backends=backends, agents={name: {"chain": [name]} for name in backends}, retry={"attempts": 1})
    cases = {
        ("@ok a &", "@ok b $ok", "It answers"): ("passed", None),
        ("@ok a", "@ghost b", 'Error message identifying "ghost"'): ("passed", None),
        ("@mute a &", "It answers"): ("failed", "agent_failed"),
        ("@ghost a", "It answers"): ("failed", "refused"),
        ("@mute a", "An error message"): ("failed", "agent_failed"),
        ("@liar a", "It is rejected"): ("failed", "no_error"),
        ("@ok -> @ok a", "Unknown agent"): ("failed", "wrong_error"),
        ("@ghost a", "Error message: `No such agent`"): ("failed", "wording"),
        ("@out a", "It answers"): ("failed", "agent_failed"),
        ("@out a -> @ok b", "It answers"): ("failed", "backend_closed"),
        ("/status", "It answers"): ("skipped", "no_command"),
        ("@agent a", "It is rejected"): ("skipped", "placeholder"),
    }
    report = tmp_path / "reports" / "junit.xml"
    code, results = accept(fleet, write_spec(tmp_path / "spec.md", *cases), "--junit", report)

    assert (code, [(result["status"], result["cause"]) for result in results]) == (1, list(cases.values()))
    assert all(job.ended and job.team == results[0]["team"] for job in fleet.client.list())
    suite = ElementTree.parse(report).find("testsuite")
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["12", "8", "0", "2"]
    assert suite[2].find("failure").get("message") == results[2]["reason"]


def test_a_scenario_that_takes_too_long_is_cancelled(fleet, tmp_path):
    fleet.configure(backends={"one": agent(HANG)})
    code, [result] = accept(fleet, write_spec(tmp_path / "spec.md", ("@pm a", "It answers")), "--timeout", "0.1s")
    assert (code, result["status"], result["cause"]) == (1, "error", "not_started")
    assert fleet.client.get(result["jobs"][0]).state == "cancelled"


def test_a_spec_with_no_scenarios_fails_and_its_report_is_not_green(fleet, tmp_path):
    assert accept(fleet, write_spec(tmp_path / "spec.md"), "--junit", tmp_path / "junit.xml") == (1, [])
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_a_bad_option_is_bad_input_and_never_stands_in_for_an_expected_error(fleet, tmp_path):
    spec = write_spec(tmp_path / "spec.md", ("@pm a", "It is rejected"))
    for option, fault in {("--chain", "nowhere"): "Unknown backend", ("--junit", spec): "would overwrite"}.items():
        done = fleet.cli("accept", spec, *option)
        assert (done.returncode, fault in done.stderr) == (2, True), done.stderr


def test_the_corpus_validation_specs_pass_and_broken_agents_fail_only_the_two_that_need_one(fleet):
    specs = [corpus() / "specs" / name for name in ("unknown-agent-validation.md", "runtime-validator-agent.md")]
    fleet.start(backends={"ok": agent(ANSWER), "broken": agent(NOTHING)}, retry={"attempts": 1})

    code, results = accept(fleet, *specs, "--chain", "ok")
    assert (code, [result["status"] for result in results]) == (0, ["passed"] * 14)
    assert len({result["team"] for result in results}) == 2

    code, results = accept(fleet, *specs, "--chain", "broken")
    not_passed = [(result["id"], result["status"]) for result in results if result["status"] != "passed"]
    assert (code, not_passed) == (1, [("AT-005", "failed"), ("AT-006", "failed")] * 2)
