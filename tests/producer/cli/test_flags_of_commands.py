"""A command has a flag for whatever it takes, and for nothing else."""

import inspect
import json

import pytest

from shunter.cli.commands.follow_up import follow_up
from shunter.cli.options import filter_options
from shunter.client.filters import Filters
from tests.support.agents import agent


def test_every_filter_has_a_flag():
    assert filter_options().keys() == Filters.__annotations__.keys()


def test_a_follow_up_has_no_flag_for_where_its_files_come_from():
    flags = inspect.signature(follow_up).parameters.keys()
    assert "chain" in flags
    assert not flags & {"repo", "ref", "after", "merge"}


def test_a_search_with_a_schema_prints_only_json(fleet):
    (fleet.folder / "gauge.json").write_text(json.dumps({"type": "object", "required": ["mm"]}))
    fleet.start(backends={"local": agent("""echo 'It is {"mm": 1600}'""")})
    done = fleet.cli("search", "Which gauge?", "--chain", "local", "--schema", "gauge.json")
    assert json.loads(done.stdout) == {"mm": 1600}


@pytest.mark.parametrize("command", ["", "list", "schedule", "schedule add"])
def test_help_shows_no_value_after_a_switch(fleet, command):
    shown = fleet.cli(*command.split(), "--help").stdout
    assert "--help" in shown
    assert "bool" not in shown
