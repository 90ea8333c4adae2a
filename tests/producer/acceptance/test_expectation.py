import pytest

from shunter import InvalidInput, Settings
from shunter.acceptance.expectation import expected_error, mismatch, placeholder
from shunter.acceptance.spec import Scenario
from shunter.submission.known_names import known_names_of
from shunter.team.grammar import parse

CATALOG = known_names_of(Settings())


@pytest.mark.parametrize(
    ("expected", "is_error"),
    [
        ("An `error` message appears", True),
        ("The line is REJECTED", True),
        ("Nothing runs; the parser rejects it", True),
        ("No task runs and an error message says why", True),
        ("- No job\n- A clear error is shown", True),
        ("Error: `No such thing`", True),
        ("The plan is produced", False),
        ("The agent explains error handling", False),
        ("It runs with no error message", False),
        ("The alias is not rejected", False),
        ('No "Unknown agent" error is shown', False),
    ],
)
def test_a_scenario_expects_an_error_if_it_says_so_and_does_not_deny_it(expected, is_error):
    assert (expected_error(Scenario("AT-1", expected=expected)) is not None) == is_error


@pytest.mark.parametrize(
    ("line", "expected", "verification", "cause"),
    [
        ("@ghost go", "Error message: `Unknown agent: 'ghost'. Valid agents: ba, builder-1`", "", None),
        ("@ghost go", "Error message: “Error: unknown agent: 'ghost'. Valid agents: ...”", "", None),
        ("@ghost go", "Error message: `Unknown agent: '<name>'`", "", None),
        ("@ghost go", "Error message: `Unknown agent: 'other'`", "", "wording"),
        ("@ghost go", 'Error message:\n- "No such agent"', "", "wording"),
        ("@ghost go", "An error message", "Error shows: `Agent ghost was not found`", "wording"),
        ("@ghost go", "An error message", 'Status does not show "ghost is busy"; `/status` shows `all idle`', None),
        ("@ghost go", 'Error identifying "ghost"; `pm` stays idle', "", None),
        ("@pm,ghost go", "Rejected, so `pm` does not run", "", None),
        ("@ghost go", "`@ghost go` is rejected", "", None),
        ("@ghost go", 'Error message identifying "pm" as unknown', "", "wrong_error"),
        ("@ghost go", "Error message identifying host as unknown", "", "wrong_error"),
        ("@ghost go", "Error listing `pm` and `ba`", "", None),
        ("@ghost go", "Error listing `pm` and `designer`", "", "wording"),
        ("@pm use $ghost", "Error message listing valid agents", "", None),
        ("@pm -> @ba go", "Error message listing valid agents", "", "wrong_error"),
        ("@ghost go", "Rejected as circular", "", "wrong_error"),
        ("@pm -> @ba go", "Rejected because a task is required", "", None),
    ],
)
def test_a_refusal_must_be_the_error_that_the_scenario_means(line, expected, verification, cause):
    with pytest.raises(InvalidInput) as refused:
        parse(line, CATALOG)
    found = mismatch(expected_error(Scenario("AT-1", expected=expected, verification=verification)), [refused.value])
    assert (found and found.cause) == cause


@pytest.mark.parametrize(
    ("command", "expected", "is_placeholder"),
    [
        ("@agent do it", "It is rejected", True),
        ("@pm,agent2 do it", "", True),
        ("@pm <some task> &", "", True),
        ("@pm ...", "", True),
        ("@agent do it", "Error message: `Unknown agent: 'agent'`", False),
        ("@agent-1 is on this roster", "", False),
        ("@fake-agent do it", "", False),
        ("@pm explain <html>", "", False),
    ],
)
def test_a_placeholder_is_told_from_a_command(command, expected, is_placeholder):
    found = placeholder(Scenario("AT-1", commands=(command,), expected=expected), ["pm", "agent-1"])
    assert found == (command if is_placeholder else None)
