import pytest

from shunter.settings.sections import Settings
from shunter_worker import environment
from shunter_worker.backends import adapter_for

HOMES = [
    ("codex", "CODEX_HOME", "auth.json"),
    ("claude", "CLAUDE_CONFIG_DIR", ".credentials.json"),
]


@pytest.mark.parametrize(("name", "variable", "login"), HOMES)
def test_the_login_that_is_judged_is_in_the_exported_home(tmp_path, name, variable, login):
    (tmp_path / login).write_text("{}")
    backend = Settings().backends[name]
    env = environment.for_backend(backend, {"HOME": "/nonexistent", variable: str(tmp_path)})
    assert str(tmp_path / login) in adapter_for(name).credential(backend, env).description


def test_a_backend_inherits_only_its_own_clis_home_and_not_over_a_home_of_its_own():
    backends = Settings(backends={"codex": {"env": {"HOME": "/second"}}}).backends
    exported = {"CODEX_HOME": "/codex", "GEMINI_CLI_HOME": "/gemini"}
    assert environment.for_backend(backends["gemini"], exported) == {"GEMINI_CLI_HOME": "/gemini"}
    assert environment.for_backend(backends["codex"], exported) == {"HOME": "/second"}


def test_variables_that_would_steer_a_cli_and_do_not_reach_it_are_named():
    settings = Settings(backends={"paid": {"type": "claude", "pass_env": ["ANTHROPIC_API_KEY"]}})
    names = ["CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "CLAUDE_CONFIG_DIR", "EDITOR"]
    exported = dict.fromkeys(names, "value")
    assert environment.dropped(settings, "claude", exported).endswith(": ANTHROPIC_BASE_URL, CLAUDE_CODE_USE_BEDROCK.")
    assert environment.dropped(settings, "codex", exported) is None
