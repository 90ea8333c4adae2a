"""What a job makes of a real CLI while it runs: work left running, signs of life, denials and spending.

Every case is one job on a backend of its own. All are submitted at the start. The cases about signs of life go to a
worker that bears little silence, and the rest to one that bears the usual amount.
"""

import json
import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import pytest

from tests.support.fleet import Fleet
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, MOCKS, SAY, SHELL
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.tools import program
from tests.support.waiting import stay_within_one_day, until

SILENCE_SECONDS = 8
TALK_UNTIL_FILE = '(until test -e "$0"; do echo starting >&2; sleep 1; done) & exec "$@"'
LONGER_THAN_SILENCE = SILENCE_SECONDS + 2
PRICES = {"input": 1000, "cached": 100, "output": 10_000}
LISTEN = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); open('up', 'w'); time.sleep(900)"
SERVER = f'{sys.executable} -c "{LISTEN}"'
AWAIT_SERVER = "until test -e up; do sleep 0.1; done; sleep 3"  # so that the worker looks at it meanwhile
CONNECT = f"{sys.executable} -c \"import socket; socket.create_connection(socket.create_server(('127.0.0.1', 0)).getsockname())\""  # noqa: E501
IN_BACKGROUND = {
    "codex": lambda command: codex.shell(command, yield_time_ms=250),
    "claude": lambda command: claude.tool("Bash", {"command": command, "run_in_background": True}),
    "gemini": lambda command: gemini.tool("run_shell_command", {"command": command, "is_background": True}),
}


@dataclass
class Case:
    cli: str
    script: list
    options: dict = field(default_factory=dict)
    backend: dict = field(default_factory=dict)


def codex_polling(request):
    output = [item["output"] for item in request["input"] if "output" in item][-1]
    running = re.search(r"running with session ID (\d+)", output)
    if not running:
        return codex.say("Done.")
    return codex.completed(codex.function_call("write_stdin", session_id=int(running[1]), yield_time_ms=5000))


def codex_delegating(*, waits):
    def reply(request):
        history = json.dumps(request["input"])
        calls = history.count('"function_call_output"')
        if "THE-JOB" not in history:
            return codex.say("Did my part.") if waits else codex.shell("sleep 500; touch late")
        if calls == 0:
            return codex.agent_tool("spawn_agent", message="Do a part.")
        if calls == 1 and waits:
            return codex.agent_tool("wait_agent", targets=re.findall(r"agent_id\W+([0-9a-f-]{36})", history))
        if calls == 1:
            return codex.shell("sleep 1")
        return codex.say("Done.")

    return [reply]


def claude_delegating(command, output_tokens=10):
    def reply(request):
        history = json.dumps(request["messages"])
        if "tool_result" in history:
            return claude.text("Done.")
        if "THE-JOB" in history:
            return claude.tool("Agent", {"description": "A part", "prompt": "Do a part.", "run_in_background": True})
        return claude.tool("Bash", {"command": command}, output_tokens=output_tokens)

    return [reply]


def codex_writing_slowly():
    reply = codex.say("Done.")
    start, *rest = reply.events
    pieces = [{"type": "response.in_progress", "response": start["response"]}] * LONGER_THAN_SILENCE
    return [replace(reply, events=[start, *pieces, *rest], pause_seconds=1)]


THOUGHTS = [{"text": "**Hm** Thinking.", "thought": True}] * LONGER_THAN_SILENCE
LATE_EDIT = "sleep 7; echo late > late.txt"
CASES = {
    "claude-background": Case("claude", [IN_BACKGROUND["claude"](LATE_EDIT), *map(claude.text, ["Soon.", "Done."])]),
    "claude-moved": Case(
        "claude", [claude.tool("Bash", {"command": LATE_EDIT, "timeout": 500}), *map(claude.text, ["Soon.", "Done."])]
    ),
    "claude-subagent": Case("claude", claude_delegating(f"sleep {LONGER_THAN_SILENCE}; echo late > late.txt")),
    "codex-unfinished": Case("codex", [IN_BACKGROUND["codex"]("sleep 500; touch late"), codex.say("Done.")]),
    "gemini-unfinished": Case("gemini", [IN_BACKGROUND["gemini"]("sleep 500; touch late"), gemini.text("Done.")]),
    "codex-subagent-unfinished": Case("codex", codex_delegating(waits=False)),
    **{
        f"{cli}-server": Case(
            cli, [IN_BACKGROUND[cli](SERVER), SHELL[cli](AWAIT_SERVER), SAY[cli]("Done.")], {"access": access}
        )
        for cli, access in {"codex": "unsafe", "claude": "edit", "gemini": "edit"}.items()
    },
    **{
        f"{cli}-finished": Case(
            cli, [IN_BACKGROUND[cli]("sleep 1; touch up"), SHELL[cli](AWAIT_SERVER), SAY[cli]("Done.")]
        )
        for cli in ("codex", "gemini")
    },
    "codex-polls": Case("codex", [IN_BACKGROUND["codex"](f"sleep {LONGER_THAN_SILENCE}"), codex_polling]),
    "claude-streams": Case("claude", [claude.text("Done." * 1000, pieces=1000, pause_seconds=0.01)]),
    "gemini-streams": Case("gemini", [gemini.Reply([{"text": "Done."}] * LONGER_THAN_SILENCE, pause_seconds=1)]),
    "codex-streams": Case("codex", codex_writing_slowly()),
    "codex-streams-in-sandbox": Case("codex", codex_writing_slowly(), {"sandbox": True}),
    "gemini-thinks": Case("gemini", [gemini.Reply([*THOUGHTS, {"text": "Done."}], pause_seconds=1)]),
    "codex-stalls": Case("codex", [codex.unfinished(ending="hang")]),
    "gemini-tool": Case("gemini", [SHELL["gemini"](f"sleep {LONGER_THAN_SILENCE}"), gemini.text("Done.")]),
    "codex-denied": Case(
        "codex",
        [
            codex.shell(CONNECT),
            codex.shell("touch /usr/denied.txt"),
            codex.completed(
                codex.custom_tool_call("apply_patch", "*** Begin Patch\n*** Add File: /usr/no.txt\n+x\n*** End Patch")
            ),
            codex.say("Done."),
        ],
    ),
    "claude-denied": Case(
        "claude", [claude.tool("Write", {"file_path": ".npmrc", "content": "x"}), claude.text("Done.")]
    ),
    "gemini-denied": Case(
        "gemini",
        [
            gemini.tool("write_file", {"file_path": "package.json", "content": "{}"}),
            SHELL["gemini"]("rm -rf build"),
            gemini.text("Done."),
        ],
    ),
    "claude-cap": Case(
        "claude", [claude.tool("Bash", {"command": "sleep 50"}, output_tokens=4000)], {"max_tokens": 2000}
    ),
    "claude-subagent-cap": Case("claude", claude_delegating("sleep 50", 4000), {"max_tokens": 2000}),
    "claude-answer-over-cap": Case("claude", [claude.text("Done.", output_tokens=4000)], {"max_tokens": 2000}),
    "codex-subagent": Case("codex", codex_delegating(waits=True), {"max_cost_usd": 5}),
    "gemini-subagent-cap": Case(
        "gemini",
        [gemini.tool("invoke_agent", {"agent_name": "generalist", "prompt": "Do a part."}), SHELL["gemini"]("sleep 9")],
        {"max_cost_usd": 0.3},
        {"prices": PRICES},
    ),
    # These three hold a slot each until a test cancels them, so they come last.
    "claude-cut-off": Case(
        "claude",
        [
            claude.tool("Bash", {"command": "true"}, input_tokens=100_000, output_tokens=50_000),
            SHELL["claude"]("sleep 900"),
        ],
        backend={"daily_cost_usd": 0.5},
    ),
    **{
        f"{cli}-cut-off": Case(cli, [SHELL[cli]("true"), SHELL[cli]("sleep 900")], backend={"prices": PRICES})
        for cli in ("codex", "gemini")
    },
}
ABOUT_SILENCE = {
    "claude-subagent",
    "claude-streams",
    "codex-polls",
    "codex-stalls",
    "codex-streams",
    "codex-streams-in-sandbox",
    "gemini-streams",
    "gemini-thinks",
    "gemini-tool",
}


def talk_while_starting(backend, api, called):
    """On a busy machine, a CLI takes longer than SILENCE_SECONDS to start. This fills that time alone."""
    script = api.next_reply

    def next_reply(*request):
        called.touch()
        return script(*request)

    api.next_reply = next_reply
    backend["command"] = ["sh", "-c", TALK_UNTIL_FILE, str(called), *backend["command"]]


class Runs:
    def __init__(self, fleet, apis):
        self.client = fleet.client
        self.apis = apis
        self.ids = {}
        for name, case in CASES.items():
            queue = "impatient" if name in ABOUT_SILENCE else "default"
            options = {"repo": "app", "access": "edit", "queue": queue, **case.options}
            self.ids[name] = self.client.submit("THE-JOB", chain=[name], **options).id

    def __getitem__(self, name):
        return self.client.wait(self.ids[name], 240)

    def result(self, name):
        job = self[name]
        assert job.state == "succeeded", job.error
        return job.result


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer())
        apis = {name: stack.enter_context(MOCKS[case.cli](case.script)) for name, case in CASES.items()}
        backends = {name: BACKENDS[case.cli](apis[name], folder) | case.backend for name, case in CASES.items()}
        for name in ABOUT_SILENCE:
            if "sandbox" not in CASES[name].options:
                talk_while_starting(backends[name], apis[name], folder / f"{name}-called")
        fleet = stack.enter_context(Fleet(folder / "fleet", redis, tools=[program("bwrap")]))
        fleet.configure(
            backends=backends,
            repos={"app": {"url": str(make_repo(folder / "app", {"calc.py": ""}))}},
            retry={"attempts": 1},
            timeouts={"exit_seconds": 2},
            limits={"output_bytes": 100_000},
            max_access="unsafe",
        )
        fleet.worker("--concurrency", 3)
        impatient = {"SHUNTER_TIMEOUTS__SILENCE_SECONDS": str(SILENCE_SECONDS)}
        fleet.worker("--concurrency", 3, "--queue", "impatient", env=impatient)
        yield Runs(fleet, apis)


@pytest.mark.parametrize("name", ["claude-background", "claude-moved", "claude-subagent"])
def test_claude_is_left_to_finish_its_background_work(runs, name):
    result = runs.result(name)
    assert (result.text, result.changed_files, result.warnings) == ("Done.", ("late.txt",), ())


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("codex-unfinished", "touch late"),
        ("gemini-unfinished", "touch late"),
        ("codex-subagent-unfinished", "sub-agent"),
    ],
)
def test_an_attempt_fails_if_its_cli_exits_with_work_still_running(runs, name, work):
    job = runs[name]
    assert job.state == "failed"
    assert job.error.category == "truncated_output"
    assert work in job.error.message
    assert "Wait for" in job.attempts[0].feedback


@pytest.mark.parametrize("cli", MOCKS)
def test_a_forgotten_server_is_named_and_neither_holds_nor_fails_the_job(runs, cli):
    [warning] = runs.result(f"{cli}-server").warnings
    assert warning.startswith("Left running")


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_background_work_that_ended_in_time_is_no_fault(runs, cli):
    assert runs.result(f"{cli}-finished").warnings == ()


@pytest.mark.parametrize("name", ["codex-polls", "claude-streams", "gemini-streams", "gemini-tool"])
def test_a_model_call_or_an_open_tool_is_a_sign_of_life(runs, name):
    assert runs.result(name).text.startswith("Done.")


@pytest.mark.parametrize("name", ["codex-streams", "codex-streams-in-sandbox", "gemini-thinks"])
def test_a_reply_that_is_not_printed_yet_is_a_sign_of_life(runs, name):
    assert runs.result(name).text == "Done."


def test_a_reply_that_has_stalled_is_silence(runs):
    assert "Timed out in silence" in runs["codex-stalls"].error.message


def test_the_pieces_of_claudes_reply_stay_out_of_the_log(runs):
    runs.result("claude-streams")
    log = "".join(piece.text for piece in runs.client.logs(runs.ids["claude-streams"]))
    assert "Done.Done." in log
    assert "stream_event" not in log


@pytest.mark.parametrize(
    ("cli", "actions"),
    [
        ("codex", ["import socket", "touch /usr/denied.txt", "apply_patch /usr/no.txt"]),
        ("claude", ["Write .npmrc"]),
        ("gemini", ["write_file package.json", "rm -rf build"]),
    ],
)
def test_each_denied_action_is_named_once(runs, cli, actions):
    warnings = runs.result(f"{cli}-denied").warnings
    assert len(warnings) == len(actions), warnings
    for action in actions:
        assert any(warning.startswith("Denied at edit") and action in warning for warning in warnings), warnings


def test_claude_is_stopped_by_the_call_that_passes_max_tokens(runs):
    job = runs["claude-cap"]
    assert (job.error.category, job.attempts[0].usage.total_tokens) == ("limit", 4100)
    assert len(runs.apis["claude-cap"].requests) == 1


@pytest.mark.parametrize(
    ("name", "cap"), [("claude-subagent-cap", "max_tokens"), ("gemini-subagent-cap", "max_cost_usd")]
)
def test_a_cap_counts_a_sub_agent_while_it_runs(runs, name, cap):
    job = runs[name]
    assert job.state == "failed"
    assert cap in job.error.message
    assert len(runs.apis[name].requests) <= 4


def test_an_answer_that_passes_a_cap_is_kept(runs):
    [warning] = runs.result("claude-answer-over-cap").warnings
    assert "max_tokens" in warning


def test_a_run_that_is_cut_off_has_an_estimated_cost_that_closes_its_backend(runs):
    until(lambda: len(runs.apis["claude-cut-off"].requests) >= 2, 240)
    stay_within_one_day(30)
    runs.client.cancel(runs.ids["claude-cut-off"])
    usage = runs["claude-cut-off"].attempts[0].usage
    assert usage.total_tokens >= 150_000
    assert usage.cost_usd > 1
    assert usage.estimated
    [backend] = [backend for backend in runs.client.backends() if backend.name == "claude-cut-off"]
    assert backend.reason == "daily_cap"


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_a_run_that_is_cut_off_is_costed_at_its_backends_prices(runs, cli):
    name = f"{cli}-cut-off"
    until(lambda: len(runs.apis[name].requests) >= 2, 240)
    runs.client.cancel(runs.ids[name])
    usage = runs[name].attempts[0].usage
    assert usage.cost_usd >= 0.2
    assert usage.estimated


def test_codexs_sub_agent_is_counted(runs):
    usage = runs["codex-subagent"].attempts[0].usage
    assert (usage.total_tokens, usage.estimated) == (150 * 4, False)


def test_a_dollar_cap_on_an_unpriced_backend_warns(runs):
    [warning] = runs.result("codex-subagent").warnings
    assert "max_cost_usd" in warning
    assert "prices under [backends.codex-subagent]" in warning


def test_doctor_warns_of_a_dollar_cap_on_an_unpriced_backend(fleet):
    capped = {"command": ["true"], "daily_cost_usd": 5}
    backends = {name: {"type": name, **capped} for name in ("codex", "claude", "command")}
    fleet.configure(backends=backends | {"gemini": {"type": "gemini", "prices": PRICES, **capped}})
    checks = json.loads(fleet.cli("doctor", "--json").stdout)["checks"]
    warned = [check["name"] for check in checks if "daily_cost_usd" in check["detail"]]
    assert warned == ["codex prices", "command prices"]
