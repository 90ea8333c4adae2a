"""A worker that starts the real codex: on a host without user namespaces, with a model, and with its variables."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from tests.support.fleet import SHUNTER, categories
from tests.support.mock_apis import claude, codex
from tests.support.real_clis import claude_backend, codex_backend
from tests.support.repos import make_repo
from tests.support.tools import program
from tests.worker.backends.replay import answering, lines


def denying_user_namespaces(*command):
    flags = ["--unshare-user", "--disable-userns", "--uid", "1000", "--die-with-parent", "--dev-bind", "/", "/"]
    return [program("bwrap"), *flags, *command]


def without_user_namespaces(backend):
    return backend | {"command": denying_user_namespaces(*backend["command"])}


def test_on_a_host_that_denies_user_namespaces_codex_is_not_paid_and_doctor_says_so(laptop):
    def shunter(*arguments):
        command = denying_user_namespaces(*SHUNTER, *arguments)
        done = subprocess.run(command, env=laptop.env, cwd=laptop.folder, capture_output=True, text=True, timeout=180)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    with codex.MockOpenAI([codex.say("Done.")]) as openai:
        laptop.configure(backends={"codex": codex_backend(openai, laptop.folder)})
        code, printed = shunter("run", "--access", "edit", "Make a file")
    assert (code, "sandbox cannot run commands" in printed, openai.requests) == (1, True, []), printed
    code, printed = shunter("doctor", "--json")
    assert (code, "none of them runs here" in printed) == (1, True), printed


@pytest.mark.parametrize(
    ("complaint", "probe_code"), [("error building bubblewrap command: denied", 0), ("Words of a later version", 1)]
)
def test_a_broken_sandbox_is_found_however_it_is_worded(fleet, complaint, probe_code):
    item = {"id": "1", "type": "command_execution", "status": "failed", "exit_code": 1, "aggregated_output": complaint}
    printed = lines({"type": "item.completed", "item": item}) + answering("codex", "Done.")
    script = f'test "$1" = sandbox && exit {probe_code}; cat > /dev/null; printf %s {shlex.quote(printed)}'
    fleet.start(backends={"codex": {"command": ["sh", "-c", script, "codex"]}})
    assert categories(fleet.run()) == [("codex", "config")]


def test_a_codex_that_could_run_no_command_has_failed_and_is_not_paid_again(fleet):
    with (
        codex.MockOpenAI([codex.shell("touch made.txt"), codex.say("Done.")]) as openai,
        claude.MockAnthropic([claude.text("Hi.")]) as anthropic,
    ):
        broken = without_user_namespaces(codex_backend(openai, fleet.folder))
        fleet.start(backends={"codex": broken, "claude": claude_backend(anthropic, fleet.folder)})
        first, second = fleet.run(access="edit"), fleet.run(access="edit")

    assert categories(first) == [("codex", "config"), ("claude", None)]
    assert first.attempts[0].error.host_fault == "backend"
    assert "[sandbox]" in first.attempts[0].error.hint
    assert (second.result.backend, len(openai.requests)) == ("claude", 2)


def test_a_command_that_only_quotes_a_sandboxs_complaint_is_no_fault_of_the_host(fleet):
    script = [codex.shell("echo 'bwrap: No permissions to create a new namespace'; exit 1"), codex.say("It fails.")]
    with codex.MockOpenAI(script) as openai:
        fleet.start(backends={"codex": codex_backend(openai, fleet.folder)})
        assert categories(fleet.run()) == [("codex", None)]


def test_in_a_container_codex_needs_no_user_namespaces_and_a_read_only_job_keeps_no_change(fleet):
    repo = make_repo(fleet.folder / "repo", {"calc.py": "x = 1\n"})
    with codex.MockOpenAI([codex.shell("echo 'x = 2' > calc.py"), codex.say("Done.")] * 2) as openai:
        backends = {"codex": without_user_namespaces(codex_backend(openai, fleet.folder))}
        fleet.configure(backends=backends, repos={"calc": {"url": str(repo)}})
        fleet.worker(env={"SHUNTER_SANDBOX__MODE": "container"})
        edited, read = (fleet.run(repo="calc", access=access) for access in ("edit", "read-only"))

    assert "+x = 2" in edited.result.patch
    assert (read.state, read.result.changed_files, bool(read.result.patch)) == ("succeeded", (), False)
    assert any("discarded" in warning for warning in read.result.warnings)


class Finding(BaseModel):
    line: int = 1
    note: str | None = None


class Review(BaseModel):
    findings: list[Finding] = Field(default_factory=list)
    score: int


def test_an_ordinary_model_is_native_on_codex(fleet):
    with codex.MockOpenAI([codex.say('{"findings": [{"line": null, "note": null}], "score": 3}')]) as openai:
        fleet.start(backends={"codex": codex_backend(openai, fleet.folder)})
        job = fleet.run(schema=Review)
    assert openai.requests[-1]["body"]["text"]["format"]["schema"]["additionalProperties"] is False
    assert job.result.parse(Review) == Review(findings=[Finding()], score=3)


def test_the_clis_home_is_inherited_and_other_variables_are_warned_of(fleet):
    with codex.MockOpenAI([codex.say("Hi.")]) as openai:
        backend = codex_backend(openai, fleet.folder)
        del backend["env"]["HOME"]
        exported = {"CODEX_HOME": backend["env"].pop("CODEX_HOME"), "OPENAI_BASE_URL": openai.base_url}
        Path(exported["CODEX_HOME"], "auth.json").write_text("{}")
        worker = fleet.configure(backends={"codex": backend}).worker(env=exported)
        assert fleet.run().result.text == "Hi."

    checks = {
        check["name"]: check for check in json.loads(fleet.cli("doctor", "--json", env=exported).stdout)["checks"]
    }
    assert checks["codex environment"]["status"] == "warning"
    assert "OPENAI_BASE_URL" in checks["codex environment"]["detail"]
    assert "OPENAI_BASE_URL" in worker.text
