"""What the pinned CLIs send to their mock APIs of a job's instructions, effort, images and MCP servers."""

import base64
import json
import sys
from contextlib import ExitStack

import pytest

from tests.support import mcp_server
from tests.support.fleet import categories
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, MOCKS, SAY
from tests.support.tools import program

TOKEN = "made-up-mcp-token-0123"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
OTHER_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
LOOK_UP = {
    "codex": lambda server: codex.completed({**codex.function_call("lookup"), "namespace": f"mcp__{server}"}),
    "claude": lambda server: claude.tool(f"mcp__{server}__lookup", {}),
    "gemini": lambda server: gemini.tool(f"mcp_{server}_lookup", {}),
}
LOW_EFFORT = {"codex": '"effort": "low"', "claude": '"effort": "low"', "gemini": '"thinkingBudget": 1024'}


@pytest.mark.parametrize(("sandbox", "access"), [(False, "edit"), (True, "read-only")])
def test_each_cli_gets_them_all_and_so_does_a_follow_up(fleet, sandbox, access):
    (fleet.bin / "bwrap").symlink_to(program("bwrap"))
    with ExitStack() as stack:
        servers = {
            "facts": {"command": sys.executable, "args": [mcp_server.__file__], "pass_env": ["FACTS_TOKEN"]},
            "web": {"url": stack.enter_context(mcp_server.over_http()), "token_env": "FACTS_TOKEN"},
        }
        tuning = {"instructions": "Speak as the house does.", "effort": "high", "mcp_servers": servers}
        apis = {}
        for name, mock in MOCKS.items():
            apis[name] = stack.enter_context(mock([*map(LOOK_UP[name], servers), SAY[name]("Done.")]))
        fleet.configure(backends={name: BACKENDS[name](api, fleet.folder) | tuning for name, api in apis.items()})
        worker = fleet.worker(env={"FACTS_TOKEN": TOKEN})

        files = {"shots/a, b.png": base64.b64decode(PIXEL), "notes.txt": "Hello"}
        options = {"instructions": 'Say "aye".', "effort": "low", "files": files, "sandbox": sandbox, "access": access}
        jobs = [fleet.client.submit("Look", chain=[name], **options) for name in apis]
        jobs = [fleet.client.wait(job.id, 180) for job in jobs]
        assert [(job.error, job.result and job.result.warnings) for job in jobs] == [(None, ())] * 3
        for name, api in apis.items():
            wanted = ["as the house does", r"Say \"aye\".", LOW_EFFORT[name], PIXEL, "notes.txt"]
            wanted += [f"has {len(TOKEN)} characters", f"has {len('Bearer ' + TOKEN)} characters"]
            sent = json.dumps(api.requests[-1])
            assert (name, [words for words in wanted if words not in sent]) == (name, [])
        logs = [chunk.text for job in jobs for chunk in fleet.client.logs(job.id)]
        assert TOKEN not in "".join([*logs, worker.text])

        more = {"files": {"next.png": base64.b64decode(OTHER_PIXEL)}, "instructions": "Say nay."}
        follow_ups = [fleet.client.follow_up(job.id, "Again", **more) for job in jobs]
        for job, (name, api) in zip(follow_ups, apis.items(), strict=True):
            job = fleet.client.wait(job.id, 180)
            assert (name, job.state, "resumed" in [line.event for line in job.history]) == (name, "succeeded", True)
            sent = json.dumps(api.requests[-1])
            wanted = ["Say nay.", LOW_EFFORT[name], PIXEL, OTHER_PIXEL]
            assert (name, [words for words in wanted if words not in sent]) == (name, [])


def test_a_server_that_does_not_start_is_named_and_is_no_fault_of_the_provider(fleet):
    broken = {"mcp_servers": {"bad": {"command": "no-such-server"}}}
    with MOCKS["codex"]([SAY["codex"]("Done.")]) as first, MOCKS["claude"]([SAY["claude"]("Done.")]) as second:
        apis = {"codex": first, "claude": second}
        fleet.start(backends={name: BACKENDS[name](api, fleet.folder) | broken for name, api in apis.items()})
        job = fleet.run(chain=list(apis))
    assert categories(job) == [("codex", "config"), ("claude", None)]
    assert job.result.warnings == ("claude could not use the MCP server bad, and ran without it",)
