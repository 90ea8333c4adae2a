"""claude prints a message before it writes it down, so a checkpoint completes its transcript from its output."""

import json
import subprocess
from dataclasses import replace

import pytest

from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.checkpoints.agent_files import Allowance
from shunter_worker.checkpoints.session_files import SessionSource, restore_session
from tests.support.mock_apis import claude
from tests.support.real_clis import claude_backend
from tests.support.resuming import Model, finished_steps, step
from tests.worker.backends.replay import fed, lines, request_for

CLAUDE = adapter_for("claude")


def call(name, **more):
    return {"type": "assistant", "uuid": name, "message": {"content": [{"type": "tool_use", "id": name}]}, **more}


def result(name, **more):
    content = [{"type": "tool_result", "tool_use_id": "x", "content": "é \ud800"}]
    return {"type": "user", "uuid": name, "message": {"content": content}, **more}


@pytest.mark.parametrize(
    ("printed", "written", "chain"),
    [
        ([call("a"), result("b")], "ab", []),
        ([call("a"), result("b"), call("c"), result("d"), call("e")], "a", ["ab", "bc", "cd"]),
        ([call("a"), result("b")], "an", ["nb"]),  # n is a note of claude's own
        ([call("a"), result("s", parent_tool_use_id="a"), result("b")], "a", ["ab"]),
        ([call("a"), {"type": "system", "subtype": "compact_boundary"}, call("c"), result("d")], "a", None),
        ([call("a"), result("b", image="x" * 200_000), call("c"), result("d")], "a", None),
        ([call("a"), result("b")], "n", None),
    ],
)
def test_the_missing_lines_follow_on_from_the_transcript_and_end_with_a_result(printed, written, chain):
    transcript = "".join(f'{{"uuid":"{name}"}}\n' for name in written) + '{"type":"last-prompt"}\n'
    unwritten = fed("claude", lines(*printed)).unwritten(transcript.encode())
    if chain is None:
        assert unwritten is None
    else:
        entries = map(json.loads, unwritten.encode().splitlines())
        assert [entry["parentUuid"] + entry["uuid"] for entry in entries] == chain


def test_the_real_claude_resumes_with_the_steps_that_its_transcript_lacked(tmp_path):
    def request_in(folder):
        backend = BackendSettings(**claude_backend(model.api, folder))
        (folder / "work").mkdir()
        return replace(request_for("claude", folder, env=dict(backend.env), access="edit"), backend=backend)

    def run(request):
        command = CLAUDE.command(request)
        how = {"input": command.stdin, "env": command.env, "cwd": command.cwd, "timeout": 90}
        return subprocess.run(command.argv, capture_output=True, check=True, **how).stdout

    with Model("claude", steps=4) as model:
        two_at_once = [block for n in (2, 3) for block in claude.tool("Bash", {"command": step(n)}).blocks]
        model.instead[2] = [claude.Reply(two_at_once, "tool_use")]
        first = request_in(tmp_path / "first")
        reader = fed("claude", run(first))

        origin, files = SessionSource(CLAUDE.sessions, first).read(reader.session_id, Allowance(10**7))
        [(name, whole)] = files.items()
        lagging = whole[: whole.rfind(b"\n", 0, whole.index(b"finished-101")) + 1]
        origin = origin.model_copy(update={"unwritten": reader.unwritten(lagging)})

        second = request_in(tmp_path / "second")
        resumed = restore_session(CLAUDE.sessions, second, origin, {name: lagging}, fork=False)
        model.calls.clear()
        run(replace(second, resumed=resumed))
    assert list(map(finished_steps, model.calls)) == [[1, 2, 3, 4]]
