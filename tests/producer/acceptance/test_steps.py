import pytest

from shunter.acceptance.spec import read_scenarios


def scenario(second_step, rest=""):
    steps = f"1. Enter `@writer start`\n2. {second_step}\n"
    [found] = read_scenarios(f"## Acceptance Test Scenarios\n### AT-1: One\n**Steps**:\n{steps}{rest}")
    return found


@pytest.mark.parametrize(
    "step",
    [
        "User enters: `@pm list, @nobody ping, @reviewer check`",
        "Enter `@pm list; @ba check`",
        "Enter `@pm list then @ba check`",
        "Enter @pm list, @nobody ping, @reviewer check",
        'User types "@nobody ping"',
        "@nobody ping now",
        "The help shows `@nobody ping it`",
        "Check the plan with `@reviewer check it`",
        "Do not enter `@pm go`",
        "Next:\n   ```\n   @nobody ping\n   ```",
        "Enter:\n   ```console\n   $ @nobody ping\n   ```",
        "Enter:\n   ```\n   hello\n   @pm go\n   ```",
        "Enter:\n   ```\n   @pm go\n   /status\n   ```",
        "User enters: `what is the plan`",
        "User types hello",
        "While it runs, the user presses Ctrl+C",
        "The user replies yes",
        "Run `/status`",
        "`/cancel`",
        "`yes`",
        "Enter `@pm go`, then `yes`",
        "Enter `@pm go` and then type yes",
        "Enter `@pm go` twice",
        "Enter `@pm go` followed by a second line",
        "Enter these:\n   - `@pm go`\n   - `hello`",
        "Enter `@pm`",
        "Repeat for the other agents",
        "Ctrl+C",
        "While it runs, cancel the task",
        "Restart the REPL",
        "When prompted, answer yes",
        "Message the PM with a greeting",
        "Call `teambot status`",
    ],
)
def test_input_that_would_not_run_as_written_is_named_by_its_step(step):
    [reason] = scenario(step).not_run
    assert reason.startswith(f'The step "2. {step.split()[0]}')


@pytest.mark.parametrize(
    "step",
    [
        "Observe REPL output",
        "Verify that the hint names Ctrl+C, and that no task was cancelled",
        "Wait for the run to end (status shows `completed`)",
        "Verify that it shows `@pm is busy`, `@pm: done` or `@ba waiting for @pm`",
        "Verify that both agents run in parallel",
        "@writer answers with a draft",
        "Type `@pm go` and press Enter",
        "While PM is running, user enters: `@ba go &` (background)",
        "Enter `@pm list`, `@ba ping` and `@reviewer check`",
        "Enter `@project_manager go` (an alias of `pm`)",
        "Enter `@pm, @ba go`",
        'Enter `@pm explain "a, @ba b" -> @ba go`',
        "Run the command `@pm go`",
    ],
)
def test_a_step_that_enters_commands_or_only_watches_can_be_run(step):
    assert scenario(step).not_run == ()


@pytest.mark.parametrize(
    ("step", "commands"),
    [
        ("Enter `@pm one\n   two`", ("@pm one\ntwo",)),
        ("Enter `@pm one\n   @nobody two`", ("@pm one", "@nobody two")),
        ("Enter:\n   ```\n   @pm one ->\n   @ba two\n   ```", ("@pm one ->\n@ba two",)),
        ("Enter:\n\n       @pm one\n       two", ("@pm one\ntwo",)),
    ],
)
def test_input_of_several_lines_is_run_with_its_line_breaks(step, commands):
    found = scenario(step)
    assert (found.commands[1:], found.not_run) == (commands, ())


def test_a_command_that_is_entered_outside_the_steps_is_named():
    found = scenario("Wait", "- Then: it answers\n- And I enter `@nobody ping`")
    assert found.not_run == ("`@nobody ping` is entered outside the scenario's steps",)
