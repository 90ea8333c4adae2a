import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input

from shunter.cli.team_prompt import NameCompleter, open_prompt

NAMES = NameCompleter(["ba", "builder-1", "pm"], ["/agents", "/quit"])


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("@b", ["@ba", "@builder-1"]),
        ("@pm,builder-", ["@pm,builder-1"]),
        ("@ba go -> @p", ["@ba go -> @pm"]),
        ("@ba use $p", ["@ba use $pm"]),
        ("/a", ["/agents"]),
        (r"@ba say \$p", []),
        ("@ba mail me@p", []),
        ("", []),
    ],
)
def test_names_are_completed_only_where_the_grammar_takes_one(typed, completed):
    found = NAMES.get_completions(Document(typed), CompleteEvent())
    assert [typed[: len(typed) + choice.start_position] + choice.text for choice in found] == completed


def test_history_outlives_the_prompt_and_is_private(tmp_path):
    path = tmp_path / "home" / "team-history"
    with create_pipe_input() as keys, create_app_session(input=keys):
        keys.send_text("@pm plan\r")
        assert open_prompt("default", NAMES, path).prompt() == "@pm plan"
        assert list(open_prompt("default", NAMES, path).history.load_history_strings()) == ["@pm plan"]
    assert path.stat().st_mode & 0o777 == 0o600
