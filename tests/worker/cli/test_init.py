"""What `shunter init` suggests, and the file that it writes."""

import json
import shlex
import tomllib

import pytest

from shunter import Settings
from shunter_worker.cli.init.projects import Files, projects_in
from shunter_worker.cli.init.settings_file import Findings, render
from tests.support.agents import agent
from tests.support.fleet import Fleet
from tests.support.repos import make_repo

PYTEST = ".venv/bin/python -m pytest -q"
PIP = "python3 -m venv .venv && .venv/bin/python -m pip install"
TESTS = {"tests/test_a.py": ""}
PACKAGE = {"package.json": '{"scripts": {"test": "tap"}}'}
DJANGO = {"manage.py": "import django", "shop/tests.py": "", "requirements.txt": ""}
GROUPS = '[dependency-groups]\ntest = ["pytest", {include-group = "more"}]\nmore = ["a>1", {include-group = "test"}]'


def settings_for(files, **found):
    projects = projects_in(Files(files, lambda path: files.get(path, "")))
    usual = {"backends": [], "sandbox_problem": None, "mounts": [], "env": {}, "registry_variables": []}
    findings = Findings(
        **usual | found, archive_url="file:///a", repo_name="r", repo_path='/a "b"\\', projects=projects
    )
    return Settings.model_validate(tomllib.loads(render(findings)))


def with_scripts(**scripts):
    return {"package-lock.json": "", "package.json": json.dumps({"scripts": {"test": "tap", **scripts}})}


def line(argv):
    if argv and argv[0] == "sh":
        return argv[2]
    return argv and shlex.join(argv)


@pytest.mark.parametrize(
    ("files", "setup", "verify"),
    [
        ({"uv.lock": 'name = "pytest"', "pyproject.toml": GROUPS, **TESTS}, "uv sync --group test", PYTEST),
        ({"uv.lock": "", "pyproject.toml": "not [toml", **TESTS}, "uv sync && uv pip install pytest", PYTEST),
        ({"poetry.lock": "", "pyproject.toml": "# pytest", **TESTS}, "poetry install --no-interaction", PYTEST),
        ({"requirements.txt": "", "requirements-docs.txt": ""}, f"{PIP} -r requirements.txt", None),
        ({"setup.py": "", "pyproject.toml": GROUPS, **TESTS}, f"{PIP} pytest 'a>1' -e .", PYTEST),
        ({"pyproject.toml": "[project.optional-dependencies]\ndev = []", **TESTS}, f"{PIP} -e '.[dev]' pytest", PYTEST),
        ({"package-lock.json": "", **PACKAGE}, "npm ci", "npm test"),
        ({"pnpm-lock.yaml": "", **PACKAGE}, "pnpm install --frozen-lockfile", "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, "npm install --no-package-lock", None),
        ({"package.json": "[]", "package-lock.json": ""}, "npm ci", None),
        ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo fetch", "cargo test --offline"),
        (
            {"go.mod": "", "package-lock.json": "", **PACKAGE},
            "npm ci && go mod download",
            "npm test && go test ./...",
        ),
        ({"Cargo.toml": "[workspace]"}, "cargo fetch", "cargo test --offline --workspace"),
        ({"uv.lock": "", "pyproject.toml": "[tool.uv.workspace]\nmembers = []"}, "uv sync --all-packages", None),
        (DJANGO, f"{PIP} -r requirements.txt", ".venv/bin/python manage.py test"),
        ({**DJANGO, **TESTS, "requirements.txt": "pytest-django"}, f"{PIP} -r requirements.txt pytest", PYTEST),
        (with_scripts(prepare="tsc"), "npm ci", "npm run prepare && npm test"),
        (with_scripts(prepare="tsc", pretest="npm run prepare"), "npm ci", "npm test"),
        (with_scripts(prepare="husky"), "npm ci", "npm test"),
        ({"README.md": "", "docs/package.json": ""}, None, None),
    ],
)
def test_the_committed_files_decide_set_up_and_verify(files, setup, verify):
    repo = settings_for(files).repos["r"]
    assert (line(repo.setup), line(repo.verify), repo.url) == (setup, verify, '/a "b"\\')
    assert bool(repo.setup_inputs) == bool(setup)


def test_the_sources_of_a_compiled_extension_are_inputs_of_set_up():
    assert settings_for({"setup.py": "ext_modules=[]", "a/b.c": ""}).repos["r"].setup_inputs == ("setup.py", "*.c")
    assert settings_for({"setup.py": "", "a/b.c": ""}).repos["r"].setup_inputs == ("setup.py",)


def test_the_sandbox_is_on_only_if_it_works():
    assert settings_for({}).sandbox.mode == "bubblewrap"
    assert settings_for({}, sandbox_problem="bwrap is missing.\nInstall it.").sandbox.mode == "off"


def test_init_writes_settings_that_run_uses_and_never_overwrites_them(tmp_path):
    files = {"Cargo.toml": "", "src/a.rs": ""}
    source = make_repo(tmp_path / "my project", files)
    with Fleet(tmp_path / "fleet") as fleet:
        for name, script in {"cargo": 'echo "$1" >> made; cat made', "claude": "exit 1"}.items():
            (fleet.bin / name).write_text(f"#!/bin/sh\n{script}\n")
            (fleet.bin / name).chmod(0o755)
        first = fleet.cli("init", cwd=source / "src", env={"CARGO_REGISTRY_TOKEN": "made-up-token"})
        text = (source / "shunter.toml").read_text()
        again = fleet.cli("init", cwd=source)
        outside = fleet.cli("init", cwd=fleet.bin)
        env = {"SHUNTER_BACKENDS__A": json.dumps(agent("echo 1 > b; echo done")), "SHUNTER_CHAIN": "a"}
        ran = fleet.cli("run", "task", "--repo", ".", "--require-changes", "--json", cwd=source, env=env)

    assert first.stdout.splitlines()[-1].startswith("  shunter run ")
    written = tomllib.loads(text)
    assert (written["chain"], written["repos"]["my-project"]["setup_pass_env"]) == (
        ["claude"],
        ["CARGO_REGISTRY_TOKEN"],
    )
    assert "made-up-token" not in text
    assert (again.returncode, outside.returncode, (source / "shunter.toml").read_text()) == (2, 2, text)
    job = json.loads(ran.stdout)
    assert [check["output"] for check in job["attempts"][0]["checks"]] == ["fetch\n", "fetch\ntest\n"]
    assert job["result"]["changed_files"] == ["b"]
    assert "uncommitted" not in ran.stderr


@pytest.mark.parametrize("linked", [["bin"], ["bin", "uv"]])
def test_a_tool_starts_in_the_sandbox_though_it_is_a_relative_link_in_a_linked_folder(tmp_path, linked):
    source = make_repo(tmp_path / "project", {"uv.lock": "", "pyproject.toml": ""})
    for folder in ("real/bin", "real/uv", "tools"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "real/uv/uv").write_text("#!/bin/sh\necho synced\n")  # that it needs /bin adds no mount
    (tmp_path / "real/uv/uv").chmod(0o755)
    (tmp_path / "real/bin/uv").symlink_to("../uv/uv")
    for name in linked:
        (tmp_path / "tools" / name).symlink_to(tmp_path / "real" / name)

    with Fleet(tmp_path / "fleet", tools=["bwrap"]) as fleet:
        env = {"PATH": f"{tmp_path}/tools/bin:{fleet.bin}"}
        fleet.cli("init", cwd=source, env=env)
        env |= {"SHUNTER_BACKENDS__A": json.dumps(agent("echo done")), "SHUNTER_CHAIN": "a"}
        ran = fleet.cli("run", "task", "--repo", ".", "--sandbox", "--json", cwd=source, env=env)

    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["attempts"][0]["checks"][0]["output"] == "synced\n"
