"""Each real CLI, on its mock API, in the sandbox."""

import json
import subprocess
from pathlib import Path

import pytest

from shunter.model.job import Job
from tests.support.fleet import SHUNTER, Fleet, categories
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import claude_backend, codex_backend, gemini_backend
from tests.support.repos import make_repo
from tests.support.sandboxes import Canary, as_plain_user, make_certificate
from tests.support.tools import program

TEST = "require('net').createServer().listen(0, '127.0.0.1', () => process.exit(require('./calc') === 2 ? 0 : 1))\n"
PROJECT = {"calc.js": "module.exports = 1\n", "test.js": TEST}
WORK = (
    "echo 'module.exports = 2' > calc.js && node test.js && echo '{}' > package.json && git add -A && "
    "git commit -qm fix && ! grep -rqs 'made-up-[k]ey' /proc/*/environ ~ /run /tmp && echo $PWD > passed.txt"
)
EDIT = ("run", "Fix it", "--repo", "calc", "--access", "edit")
CLIS = {
    "codex": (codex.MockOpenAI, codex_backend, codex.shell, codex.say),
    "claude": (claude.MockAnthropic, claude_backend, lambda line: claude.tool("Bash", {"command": line}), claude.text),
    "gemini": (
        gemini.MockGemini,
        gemini_backend,
        lambda line: gemini.tool("run_shell_command", {"command": line}),
        gemini.text,
    ),
}
DENIALS = {
    "codex": (".codex/rules/mine.rules", 'prefix_rule(pattern = ["touch"], decision = "forbidden")'),
    "claude": (".claude/settings.json", '{"permissions": {"deny": ["Bash(touch:*)"]}}'),
    "gemini": (
        ".gemini/policies/mine.toml",
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 100',
    ),
}


@pytest.fixture
def host(tmp_path):
    with Fleet(tmp_path / "host", tools=[program("bwrap"), program("node")]) as fleet:
        yield fleet


def run(host, backends, arguments=EDIT, *, plain_user=False):
    repo = {"url": str(make_repo(host.folder / "repo", PROJECT)), "verify": ["node", "test.js"]}
    host.configure(backends=backends, repos={"calc": repo}, retry={"attempts": 1})
    command = [*SHUNTER, *arguments, "--sandbox", "--json"]
    if plain_user:
        command = as_plain_user(host.folder, command)
    done = subprocess.run(command, env=host.env, cwd=host.folder, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr + done.stdout
    return Job.model_validate_json(done.stdout)


@pytest.mark.parametrize("plain_user", [False, True], ids=["this user", "plain user"])
@pytest.mark.parametrize("name", CLIS)
def test_it_edits_tests_listens_and_commits_without_its_key_and_within_the_users_policy(host, name, plain_user):
    mock, make_backend, shell, say = CLIS[name]
    with mock([shell("touch forbidden.txt"), shell(WORK), say("Done.")]) as api:
        backend = make_backend(api, host.folder)
        policy = Path(backend["env"]["HOME"], DENIALS[name][0])
        policy.parent.mkdir(parents=True, exist_ok=True)
        policy.write_text(DENIALS[name][1])
        job = run(host, {name: backend}, plain_user=plain_user)

    assert categories(job) == [(name, None)]
    assert job.result.changed_files == ("calc.js", "package.json", "passed.txt")
    assert "+/workspace" in job.result.patch
    assert job.attempts[0].refused_hosts == ()
    assert job.attempts[0].usage.output_tokens > 0


def test_codexs_own_provider_is_given_the_key_that_its_login_file_holds(host):
    with codex.MockOpenAI([codex.shell(WORK), codex.say("Done.")]) as api:
        backend = codex_backend(api, host.folder)
        folder = Path(backend["env"]["CODEX_HOME"])
        (folder / "config.toml").write_text(f'model = "gpt-5.5"\nopenai_base_url = "{api.base_url}"')
        (folder / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": backend["env"].pop("CODEX_API_KEY")}))
        job = run(host, {"codex": backend})

    assert "passed.txt" in job.result.changed_files
    assert {request["headers"]["authorization"] for request in api.requests} == {"Bearer made-up-key"}
    assert job.result.warnings == ()


def test_codex_cannot_write_in_a_read_only_job_and_finds_its_schema(host):
    (host.folder / "schema.json").write_text('{"type": "object", "properties": {"n": {"type": "integer"}}}')
    with codex.MockOpenAI([codex.shell("echo 2 > calc.js"), codex.say('{"n": 1}')]) as api:
        arguments = ("run", "Count", "--repo", "calc", "--schema", "schema.json")
        job = run(host, {"codex": codex_backend(api, host.folder)}, arguments)

    last = api.requests[-1]["body"]
    assert ("Read-only file system" in json.dumps(last["input"]), "schema" in last["text"]["format"]) == (True, True)
    assert (job.result.data, job.result.changed_files) == ({"n": 1}, ())


def test_geminis_sources_are_read_from_its_private_home(host):
    script = [gemini.tool("google_web_search", {"query": "news"}), gemini.text("Some news.")]
    with gemini.MockGemini(script, search=gemini.grounded("News.", [("News", "https://example.com/news")])) as api:
        backend = gemini_backend(api, host.folder)
        job = run(host, {"gemini": backend}, ("search", "What is new?", "--chain", "gemini"))

    assert [source.url for source in job.result.sources] == ["https://example.com/news"]
    assert [path.name for path in Path(backend["env"]["HOME"], ".gemini").iterdir()] == ["settings.json"]


def test_a_login_that_claude_refreshes_inside_is_refreshed_for_the_host(host):
    certificate = host.folder / "proxy.pem"
    tls = make_certificate(certificate, "platform.claude.com", "api.anthropic.com")
    tokens = {"access_token": "made-up-2", "refresh_token": "made-up-refresh-2", "expires_in": 3600}
    expired = {
        "accessToken": "made-up",
        "refreshToken": "made-up-refresh",
        "expiresAt": 1,
        "scopes": ["user:inference"],
    }
    with (
        Canary(tunnel_tls=tls, reply=tokens | {"scope": "user:inference"}) as proxy,
        claude.MockAnthropic([claude.tool("Bash", {"command": WORK}), claude.text("Done.")]) as api,
    ):
        backend = claude_backend(api, host.folder)
        del backend["env"]["ANTHROPIC_API_KEY"]
        backend["env"] |= {"HTTPS_PROXY": proxy.url, "NODE_EXTRA_CA_CERTS": str(certificate)}
        login = Path(backend["env"]["HOME"], ".claude", ".credentials.json")
        login.parent.mkdir()
        login.write_text(json.dumps({"claudeAiOauth": expired}))
        run(host, {"claude": backend})

    assert json.loads(login.read_text())["claudeAiOauth"]["refreshToken"] == "made-up-refresh-2"


def test_doctor_starts_each_cli_in_the_sandbox(host):
    with codex.MockOpenAI([]) as api:
        host.configure(backends={"codex": codex_backend(api, host.folder)}, sandbox={"mode": "bubblewrap"})
        checks = {check["name"]: check for check in json.loads(host.cli("doctor", "--json").stdout)["checks"]}

    assert (checks["sandbox"]["status"], checks["codex sandbox"]["status"]) == ("ok", "ok")
    assert "its key stays outside" in checks["codex sandbox"]["detail"]
