"""What each adapter takes into a sandbox, and how programs are found."""

import json
import sys
from pathlib import Path

import pytest

from shunter import Settings
from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.sandbox import probe
from shunter_worker.sandbox.needs import UnusableSettings
from tests.support.tools import program

KEY = "made-up-key"
PROVIDER = 'model_provider = "a"\n[model_providers.a]\nbase_url = "https://llm.example.com/v1"\n'
LOGINS = {"codex": ".codex/auth.json", "claude": ".claude/.credentials.json", "gemini": ".gemini/oauth_creds.json"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def carried_in(tmp_path, name, files, env, *arguments):
    """The needs, and all the text that they put inside."""
    write(tmp_path / "real", files)
    backend = BackendSettings(type=name, command=(name, *arguments))
    needs = adapter_for(name).needs(backend, {"HOME": str(tmp_path / "real"), **env})
    needs.fill_home(tmp_path / "private")
    texts = [path.read_text() for path in (tmp_path / "private").rglob("*") if path.is_file()]
    return needs, "\n".join([*texts, *needs.env.values()])


@pytest.mark.parametrize(
    ("name", "files", "env"),
    [
        ("codex", {}, {"CODEX_API_KEY": KEY}),
        ("codex", {".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY})}, {}),
        ("codex", {".codex/config.toml": f'{PROVIDER}env_key = "MINE"'}, {"MINE": KEY}),
        ("codex", {".codex/config.toml": f'{PROVIDER}env_http_headers = {{ api-key = "MINE" }}'}, {"MINE": KEY}),
        ("codex", {".codex/config.toml": f'{PROVIDER}experimental_bearer_token = "{KEY}"'}, {}),
        ("claude", {}, {"ANTHROPIC_API_KEY": KEY}),
        ("claude", {}, {"CLAUDE_CODE_OAUTH_TOKEN": KEY}),
        ("claude", {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": KEY}})}, {}),
        ("claude", {".claude.json": json.dumps({"primaryApiKey": KEY})}, {}),
        ("gemini", {".gemini/settings.json": '{"a": "http://b" /* mine */} // too'}, {"GEMINI_API_KEY": KEY}),
        ("gemini", {".gemini/.env": f'export GEMINI_API_KEY="{KEY}" # mine'}, {}),
        ("gemini", {}, {"GOOGLE_API_KEY": KEY, "GOOGLE_GENAI_USE_VERTEXAI": "true"}),
    ],
)
def test_a_key_stays_outside_wherever_it_is_kept_and_then_no_login_goes_in(tmp_path, name, files, env):
    needs, inside = carried_in(tmp_path, name, {LOGINS[name]: "{}"} | files, env)
    assert (list(needs.provider.keys.values()), needs.logins) == ([KEY], {})
    assert KEY not in inside + repr(needs)
    assert needs.provider.inner_url in inside


def test_a_provider_that_codexs_command_chooses_is_routed_too(tmp_path):
    chosen = ["-c", "model_provider=b", "--config", 'model_providers.b.base_url="http://127.0.0.1:9/v2"']
    needs, _ = carried_in(tmp_path, "codex", {".codex/config.toml": PROVIDER}, {}, *chosen, "-c", "model=x")
    assert (needs.provider.url, needs.command) == ("http://127.0.0.1:9/v2", ("codex", "-c", "model=x"))


@pytest.mark.parametrize("name", LOGINS)
def test_a_login_is_shared_and_never_copied(tmp_path, name):
    files = {LOGINS[name]: '{"token": "made-up-token"}'}
    needs, inside = carried_in(tmp_path, name, files, {"GOOGLE_GENAI_USE_GCA": "true"})
    assert needs.logins == {LOGINS[name]: tmp_path / "real" / LOGINS[name]}
    assert ("made-up-token" in inside, needs.provider, bool(needs.hosts)) == (False, None, True)


@pytest.mark.parametrize(
    ("name", "files", "env"),
    [
        ("codex", {".codex/config.toml": "not toml"}, {}),
        ("claude", {".claude/settings.json": '{"permissions":'}, {}),
        ("claude", {}, {"ANTHROPIC_BASE_URL": "llm.example.com"}),
        ("gemini", {}, {"GEMINI_API_KEY": "made\nup"}),
    ],
)
def test_broken_settings_are_refused_and_not_dropped(tmp_path, name, files, env):
    with pytest.raises(UnusableSettings):
        carried_in(tmp_path, name, files, env)


def test_filling_a_home_follows_no_link_that_an_earlier_run_left(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / ".codex").symlink_to(tmp_path / "elsewhere")
    carried_in(tmp_path, "codex", {}, {})
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_program_brings_its_links_its_installation_and_its_interpreter_and_no_neighbour(tmp_path):
    program("bwrap")
    agent = f'#!/usr/bin/env runtime\ncat "$(dirname "$(readlink -f "$0")")/../other/data"; ls {tmp_path}\n'
    write(tmp_path, {"npm/node_modules/agent/cli": agent, "npm/node_modules/other/data": "data\n", "private": ""})
    write(tmp_path, {"runtime/bin/runtime": f'#!/bin/sh\n. {tmp_path}/runtime/lib/part\nexec sh "$@"'})
    write(tmp_path, {"runtime/lib/part": "echo part", "links/unrelated": ""})
    (tmp_path / "links" / "agent").symlink_to("../npm/node_modules/agent/cli")

    exit, printed = probe.run_once(Settings(), ["agent"], {"PATH": f"{tmp_path}/links:{tmp_path}/runtime/bin"})
    assert (exit.code, printed.split()) == (0, ["part", "data", "links", "npm", "runtime"])


def test_a_script_runs_under_this_virtual_environment(tmp_path):
    program("bwrap")
    write(tmp_path, {"agent.py": "import h11, sys; print(sys.prefix)"})
    _, printed = probe.run_once(Settings(), [sys.executable, str(tmp_path / "agent.py")], {})
    assert Path(printed) == Path(sys.prefix)
