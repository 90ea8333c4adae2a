from datetime import timedelta

import pytest
import typer
from typer.testing import CliRunner

from shunter.cli.job_flags import job_options
from shunter.cli.options import including


def options_from(line, **choice):
    """What a command with the chosen flags is given, or None if it refuses the line."""
    received = {}
    app = typer.Typer()

    @app.command()
    @including(job_options, **choice)
    def command(*, options):
        received["options"] = options

    CliRunner().invoke(app, line, catch_exceptions=False)
    return received.get("options")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--priority 0 --max-cost-usd 1.5", {"priority": 0, "max_cost_usd": 1.5}),
        ("--require-changes --chain a,b", {"require_changes": True, "chain": "a,b"}),
        ("--tag a --tag b", {"tags": ["a", "b"]}),
        ("--timeout 1h30m --deadline 90", {"timeout": 5400, "deadline": timedelta(seconds=90)}),
        ("--model claude=big --model small", {"model": "small", "models": {"claude": "big"}}),
    ],
)
def test_flags_become_the_arguments_of_submit(line, options):
    assert options_from(line) == options


def test_a_command_can_choose_among_the_flags():
    assert options_from("--tag a", only=["tag"]) == {"tags": ["a"]}
    assert options_from("--queue q", only=["tag"]) is None
    assert options_from("--agent pm", without=["agent"]) is None
    with pytest.raises(TypeError, match="no such flags: tags"):
        including(job_options, only=["tags"])
