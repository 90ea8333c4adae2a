"""What every adapter must do. A new one is tested here once it is in `answering` and `failing` in replay.py."""

import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.model.backend_types import BACKEND_TYPES
from shunter.settings.backends import Rule
from shunter_worker.backends import adapter_for, key_variables
from shunter_worker.backends.base import InstalledBackend
from shunter_worker.process.types import Ending, Exit
from shunter_worker.redaction import Redactor
from tests.worker.backends.replay import answering, category, failing, fed, lines, read, request_for

TYPES = tuple(BACKEND_TYPES)
CLIS = tuple(name for name, info in BACKEND_TYPES.items() if info.program)
every_type = pytest.mark.parametrize("type", TYPES)
every_cli = pytest.mark.parametrize("type", CLIS)


@every_type
@pytest.mark.parametrize("piece_bytes", [1, 7, 65536])
def test_the_answer_is_whole_however_the_output_is_cut(type, piece_bytes):
    answer = "one\u2028two\x85three 😀\nError: 429 rate limit; 401 unauthorized"
    reading = read(type, answering(type, answer), "warning: rate limit is near", piece_bytes=piece_bytes)
    assert (reading.text, reading.failure) == (answer, None)


@every_cli
def test_usage_and_session_are_read_amid_banners_and_without_a_last_newline(type):
    reading = read(type, "Update available!\r\n" + answering(type, "Hi").replace("\n", "\r\n").rstrip())
    assert (reading.text, reading.session_id) == ("Hi", "session-1")
    assert (reading.usage.input_tokens, reading.usage.cached_tokens, reading.usage.output_tokens) == (9, 4, 2)


@every_type
def test_broken_text_becomes_storable(type):
    output = answering(type, "a#b" if type == "command" else "a#b\ud83d").encode().replace(b"#", b"\xff")
    assert read(type, output).text.encode().startswith("a\ufffdb".encode())


@every_type
@pytest.mark.parametrize("printed", [False, True])
def test_a_blank_answer_is_empty_output_unless_stderr_names_a_cause(type, printed):
    stdout = answering(type, " \n") if printed else ""
    failure = read(type, stdout, "Loaded cached credentials.\nusing config from home").failure
    assert (failure.category, "Empty response" in failure.message) == ("empty_output", True)
    assert category(read(type, stdout, "429 Too Many Requests")) == "rate_limit"


@every_type
@pytest.mark.parametrize(
    ("ending", "code", "expected", "retryable", "words"),
    [
        (Ending.NOT_STARTED, None, "config", False, "Cannot start"),
        (Ending.SILENT, -15, "timeout", True, "silence"),
        (Ending.TIMED_OUT, -15, "timeout", False, "Timed out"),
        (Ending.FLOODED, -15, "limit", False, "output_bytes"),
        (Ending.STOPPED, -15, "interrupted", True, "Stopped"),
        (Ending.ABANDONED, -9, "interrupted", True, "Stopped"),
        (Ending.EXITED, -9, "crashed", True, "SIGKILL"),
        (Ending.EXITED, 139, "crashed", True, "SIGSEGV"),
        (Ending.EXITED, 127, "config", False, "127"),
        (Ending.EXITED, 3, "unknown", True, "Exit code 3"),
    ],
)
def test_each_ending_has_its_failure(type, ending, code, expected, retryable, words):
    failure = read(type, code=code, ending=ending).failure
    assert (failure.category, failure.retryable) == (expected, retryable)
    assert words in failure.message


@every_type
def test_a_missing_program_is_named_with_a_way_forward(type):
    failure = read(type, code=None, ending=Ending.NOT_STARTED).failure
    assert f"'{type}'" in failure.message
    assert "shunter doctor" in failure.hint
    assert "shunter demo" in failure.hint


@every_cli
def test_an_answer_is_kept_when_the_cli_lingers(type):
    reader = fed(type, answering(type, "Hi"))
    assert reader.answered
    assert reader.finish(Exit(Ending.LINGERED, -15)).text == "Hi"


@every_cli
def test_a_run_without_its_terminal_event_is_no_answer(type):
    output = answering(type, "Hi")
    assert category(read(type, "".join(output.splitlines(keepends=True)[:-1]))) == "crashed"
    assert category(read(type, output[:-20])) == "truncated_output"
    assert read(type, output[:-20]).session_id == "session-1"


@every_type
@pytest.mark.parametrize("size", [1003, 3_000_000])
def test_an_answer_over_the_limit_names_it(type, size):
    assert read(type, answering(type, "x" * 1000), answer_bytes=1000).failure is None
    failure = read(type, answering(type, "x" * size), answer_bytes=1000).failure
    assert (failure.category, "answer_bytes" in failure.message) == ("limit", True)


@every_type
@pytest.mark.parametrize("piece", [b"x" * 65536, b"y\n" * 32768], ids=["one line", "many lines"])
def test_a_flood_takes_bounded_memory(type, piece):
    reader = fed(type, answer_bytes=1000)
    tracemalloc.start()
    for _ in range(400):
        reader.feed("stdout", piece)
        reader.feed("stderr", piece)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5_000_000
    assert category(reader.finish(Exit(Ending.FLOODED, -15))) == "limit"


@every_type
def test_a_message_previews_little_and_holds_no_key(type):
    env = {"HOME": "/nonexistent", "SOME_API_KEY": "sk-made-up-secret"}
    for stderr in ("Invalid API key sk-made-up-secret " + "z" * 5000, "z" * 5000 + "sk-made-up-secret" + "z" * 190):
        message = read(type, "", stderr, 1, env=env, redactor=Redactor([env["SOME_API_KEY"]])).failure.message
        assert message.count("z") <= 200
        assert "secret" not in message


@every_type
def test_a_rule_from_settings_applies_to_its_own_backend_only(type):
    mine, other = (Rule(pattern="E17", category="quota", backend=name) for name in (type, "other"))
    assert category(read(type, "", "E17: unauthorized", 1, rules=[mine])) == "quota"
    assert category(read(type, "", "E17: unauthorized", 1, rules=[other])) == "auth"


@every_cli
def test_an_error_event_is_a_failure_even_on_exit_0(type):
    assert category(read(type, failing(type, "Overloaded"))) == "overloaded"


TRANSCRIPTS = [json.loads(line) for line in Path(__file__).with_name("transcripts.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("row", TRANSCRIPTS, ids=lambda row: row["id"])
def test_a_recorded_run_is_read_as_labelled(row):
    reading = read(row["backend"], row["stdout"], row["stderr"], row["exit_code"])
    assert (category(reading) or reading.text) == row["expect"]
    assert bool(reading.warnings) == row["warns"]


def spoiled(value, random):
    """The same JSON with some parts replaced by values of the wrong shape."""
    if random.random() < 0.12:
        return random.choice([None, True, -1, 1e308, float("nan"), 10**30, "", "\ud800", [], [[]], {}, {"type": []}])
    if isinstance(value, dict):
        return {key: spoiled(part, random) for key, part in value.items()}
    return [spoiled(part, random) for part in value] if isinstance(value, list) else value


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(TRANSCRIPTS), st.randoms(use_true_random=True), st.sampled_from(Ending))
def test_oddly_shaped_events_give_an_answer_or_a_failure_and_never_raise(row, random, ending):
    events = [json.loads(line) for line in row["stdout"].split("\n") if line.startswith('{"') and line.endswith("}")]
    stdout = lines(*(spoiled(event, random) for event in events))
    reading = read(row["backend"], stdout, row["stderr"], row["exit_code"], ending, max_tokens=1)
    assert bool(reading.text.strip()) != bool(reading.failure)
    (reading.text + "".join(reading.warnings) + (reading.failure.message if reading.failure else "")).encode()


@every_type
def test_the_prompt_goes_on_stdin_and_a_schema_that_no_cli_takes_goes_with_it(type, tmp_path):
    schema = {"type": "array", "items": {"not": {"type": "null"}}}
    command = adapter_for(type).command(request_for(type, tmp_path, prompt="--fix é\n", schema=schema, model="m-1"))
    assert command.stdin.decode().startswith("--fix é\n")
    assert json.dumps(schema) in command.stdin.decode()
    assert not any("fix é" in argument or "schema" in argument.split("/")[-1] for argument in command.argv)
    assert "m-1" in (*command.argv, command.env.get("AGENT_MODEL"))
    assert (command.argv[0], command.cwd, command.env["HOME"]) == (type, tmp_path / "work", str(tmp_path / "home"))
    assert not (tmp_path / "home").exists()


@every_cli
def test_the_credential_is_named_and_never_shown(type, tmp_path):
    request, variable = request_for(type, tmp_path), key_variables(type)[0]
    assert not adapter_for(type).credential(request.backend, request.env).found
    login = {"codex": ".codex/auth.json", "claude": ".claude/.credentials.json", "gemini": ".gemini/oauth_creds.json"}
    (tmp_path / "home" / login[type]).parent.mkdir(parents=True)
    (tmp_path / "home" / login[type]).write_text("made-up-secret")
    credential = adapter_for(type).credential(request.backend, {**request.env, variable: "made-up-secret"})
    assert credential.found
    assert variable in credential.description
    assert login[type] in credential.warning
    assert "made-up-secret" not in repr(credential)


@every_type
def test_the_first_check_is_named_for_the_backend_and_a_cli_says_how_to_install_it(type, tmp_path):
    backend = request_for(type).backend.model_copy(update={"command": ("/bin/echo",)})
    first, *rest = adapter_for(type).checks(InstalledBackend("mine", backend, {"HOME": str(tmp_path)}, "/bin/echo"))
    assert (first.name, first.status) == ("mine", "ok")
    assert all(check.name.startswith("mine ") for check in rest)
    assert bool(adapter_for(type).install_hint) == (type in CLIS)
