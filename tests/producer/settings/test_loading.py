import pytest

from shunter import InvalidInput, load_settings
from shunter.settings.sections import Settings
from shunter.store.connection import address, make_pool
from tests.support.tools import ROOT

CLEAN = 'chain = ["claude", "mine"]\n[retry]\nattempts = 2\n[backends.mine]\ntype = "codex"\nmodel = "é"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content=None, **variables):
        if content is not None:
            (tmp_path / "shunter.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        for name, value in variables.items():
            monkeypatch.setenv(f"SHUNTER_{name}", value)
        return load_settings()

    return load


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("TOKEN", "SHUNTER_TOKEN is not a setting"),
        ("REDIS_URI", "Did you mean SHUNTER_REDIS_URL?"),
        ("BACKENDS__CODEX__MODLE", "SHUNTER_BACKENDS__CODEX__MODLE is not a setting"),
    ],
)
def test_an_unknown_variable_is_one_warning_that_leaves_out_its_value(load, caplog, name, warning):
    assert load(**{name: "s3cret"}) == load()
    [logged] = caplog.messages
    assert warning in logged
    assert "s3cret" not in logged


def test_no_file_is_needed(load):
    assert (load().chain, list(load().backends)) == (("codex", "claude"), ["codex", "claude", "gemini"])


def test_a_backend_takes_its_command_from_its_type(load):
    assert load(CLEAN).backends["mine"].command == ("codex",)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n").encode(),
        ("\n\n" + CLEAN.replace("\n", "\n\n")).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_variables_override_the_file(load):
    settings = load(
        CLEAN,
        CHAIN="gemini, codex",
        RETRY__BACKOFF_SECONDS="0.5",
        BACKENDS__MINE__COMMAND='["x", "-y"]',
        BACKENDS__MINE__ENV__Mixed_Case="v",
    )
    assert (settings.chain, settings.retry.attempts, settings.retry.backoff_seconds) == (("gemini", "codex"), 2, 0.5)
    assert (settings.backends["mine"].command, settings.backends["mine"].env) == (("x", "-y"), {"Mixed_Case": "v"})


@pytest.mark.parametrize(
    ("content", "variables", "cause"),
    [
        ("chian = []", {}, "Unknown setting 'chian' in shunter.toml. Did you mean 'chain'?"),
        ("[backends.codex]\nmodle = 'x'", {}, "'backends.codex.modle' in shunter.toml. Did you mean 'model'?"),
        ("[[rules]]\npattern='x'\ncategory='auth'\nzzz=1", {}, "Valid here: backend, category, hint, pattern"),
        ("[backends.mine]\ncommand = ['x']", {}, "backends.mine.type: Field required"),
        ("max_access = 'root'", {}, "'read-only', 'edit' or 'unsafe'"),
        ("[policy.qouta]", {}, "'quota'"),
        ("[[rules]]\npattern='('\ncategory='auth'", {}, "not a regular expression"),
        ("chain = [", {}, "shunter.toml is not valid TOML"),
        (b"chain = '\xff'", {}, "shunter.toml is not UTF-8"),
        (None, {"RETRY__ATTEMPTS": "many"}, "retry.attempts"),
        (None, {"CONFIG": "absent.toml"}, "Cannot read absent.toml"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(load, content, variables, cause):
    with pytest.raises(InvalidInput) as raised:
        load(content, **variables)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


def test_variables_that_other_programs_set_are_left_alone(load):
    assert load(API_SERVICE_HOST="x", REDIS_PORT="tcp://x", API_PORT="tcp://y") == Settings()


def test_settings_do_not_show_their_secrets(load):
    settings = load("[backends.codex.env]\nKEY = 'hunter2'", REDIS_URL="redis://:hunter2@host", API_TOKEN="hunter2")
    assert "hunter2" not in repr(settings)


def test_every_setting_is_in_the_docs():
    docs = (ROOT / "docs" / "settings.md").read_text()
    schema = Settings.model_json_schema()
    names = {name for section in (schema, *schema["$defs"].values()) for name in section.get("properties", ())}
    assert sorted(name for name in names if name not in docs) == []


@pytest.mark.parametrize(
    "url",
    [
        "sentinel://:p%40ss@one:1,two/main/3",
        "sentinel://:p%40ss@one:1;sentinel://two/3?master_name=main",
    ],
)
def test_a_sentinel_url_names_hosts_master_and_database(url):
    pool = make_pool(url)
    hosts = [sentinel.connection_pool.connection_kwargs for sentinel in pool.sentinel_manager.sentinels]
    assert [(host["host"], host["port"]) for host in hosts] == [("one", 1), ("two", 26379)]
    assert (pool.service_name, pool.connection_kwargs["db"], pool.connection_kwargs["password"]) == ("main", 3, "p@ss")
    assert "p%40ss" not in address(url)


@pytest.mark.parametrize("url", ["http://host", "host:6379", "redis://:hun/ter2@host:x", "redis://host?nope=1"])
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput, match="Redis URL") as raised:
        make_pool(url)
    assert "hun" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "search", "others"),
    [("", 1, 10), ("[retry]\nbackoff_seconds = 4", 4, 4), ("[retry.search]\nbackoff_seconds = 2", 2, 10)],
)
def test_a_kind_s_backoff_comes_from_the_most_specific_setting(load, content, search, others):
    retry = load(content).retry
    pauses = [retry.for_kind(kind).backoff_seconds for kind in ("search", "prompt", "of-a-later-release")]
    assert pauses == [search, others, others]
