import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.acceptance.spec import Scenario, read_scenarios
from shunter.text import decode, read_text
from tests.support.tools import ROOT, corpus

SECTION = "## Acceptance Test Scenarios\n"
EXAMPLE = (ROOT / "examples" / "release-notes.spec.md").read_text()
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def only(body):
    [scenario] = read_scenarios(f"{SECTION}### AT-1: One\n{body}")
    return scenario


def test_fields_are_read_from_their_line_or_the_list_below():
    scenario = only(
        "**Description**: About it\n**Preconditions**: \n- one\n- two\n**Steps**:\n1. Enter `@pm go`\n"
        "**Expected Result:** It works\n**Verification**: `x` is shown\n---\n"
    )
    steps = "1. Enter `@pm go`"
    assert scenario == Scenario(
        "AT-1", "One", ("@pm go",), "About it", "- one\n- two", steps, "It works", "`x` is shown"
    )


@pytest.mark.parametrize(
    "body",
    [
        "- Given: `@ba old task` has run\n- When: I enter `@pm a`\n- And: I enter `@pm b`\n- Then: it works",
        "- **When** I enter `@pm a`\n- **When** I enter `@pm b`\n- **Then** it works",
        "#### Steps\n1. `@pm a`\n2. `@pm b`\n#### Expected Result\nit works",
        "**Steps**: Run `@pm a`, then `@pm b`\n\n**Expected Results**: it works",
        "**Steps**:\n\n    1. Run `@pm a`\n    2. Run `@pm b`\n\n**Expected**: it works",
    ],
)
def test_other_layouts_give_the_same_scenario(body):
    scenario = only(body)
    assert (scenario.commands, scenario.expected) == (("@pm a", "@pm b"), "it works")


@pytest.mark.parametrize(
    ("step", "commands"),
    [
        ("User types: `@pm,business_analyst go &` (background)", ["@pm,business_analyst go &"]),
        ("Wait for it, then enter `@pm go`", ["@pm go"]),
        ("Enter ``@pm explain `ls` `` now", ["@pm explain `ls`"]),
        (r"Enter `@pm say \$ba *twice*`", [r"@pm say \$ba *twice*"]),
        ("Enter `@pm go` and check that it shows `@pm: running now`", ["@pm go"]),
        ("Verify that the status is `@ba waiting for @pm`", []),
        ("Run `/status`, `make test` and `@pm`", []),
        ("Enter:\n   ```\n   @pm one\n   two\n   @ba three\n   ```", ["@pm one\ntwo", "@ba three"]),
        ("Run this:\n   ```python\n   @cache # `@pm no`\n   ```", []),
        ("Save:\n   ```\n   ## Not a heading\n   **Expected Result**: no\n   ```\n2. Run `@pm go`", ["@pm go"]),
    ],
)
def test_a_command_is_what_a_step_enters(step, commands):
    assert list(only(f"**Steps**:\n1. {step}\n**Expected Result**: `@ba not this`").commands) == commands


def test_only_scenarios_of_the_section_are_read():
    text = (
        "## Acceptance Criteria\n### AT-1: No\n## Acceptance Tests\n### AT-2: No\n"
        "```\n## Acceptance Test Scenarios\n### AT-3: No\n```\n"
        "## 14. Acceptance Test Scenarios\nSome prose.\n---\n### AT-MS-004: The `x` flag\n**Verification**: y\n---\n"
        "<!--\n### AT-5: No\n**Steps**: `@pm no`\n-->\n### Notes\n**Steps**: `@pm no`\n"
        "### Errors\n#### Scenario AT-006b - Deeper\n### **AT-7**\n## Next\n### AT-8: No\n"
    )
    found = [(scenario.id, scenario.title, scenario.commands) for scenario in read_scenarios(text)]
    assert found == [("AT-MS-004", "The `x` flag", ()), ("AT-006b", "Deeper", ()), ("AT-7", "", ())]


@pytest.mark.parametrize("heading", ["###AT-2: Two", "###\u00a0AT-2: Two", "\x1b[1m### AT-2: Two\x1b[0m"])
def test_a_slip_in_a_heading_does_not_merge_two_scenarios(heading):
    found = read_scenarios(f"{SECTION}### AT-1: One\n**Steps**: `@pm a`\n{heading}\n**Steps**: `@pm b`")
    assert [(scenario.title, scenario.commands) for scenario in found] == [("One", ("@pm a",)), ("Two", ("@pm b",))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_spec_saved_on_windows_reads_the_same(encoding):
    saved = EXAMPLE.replace("\n", "\r\n").encode(encoding)
    assert read_scenarios(decode(saved, "spec")) == read_scenarios(EXAMPLE)
    assert [len(scenario.commands) for scenario in read_scenarios(EXAMPLE)] == [1, 1, 1]


phrases = st.lists(st.sampled_from(["plan", "it's", "a -> b", "é🚀", '"x"', "$pm", "#1"]), min_size=1, max_size=3).map(
    " ".join
)
scenarios = st.builds(
    Scenario,
    id=st.sampled_from(["AT-1", "AT-002", "AT-UI-030", "AT-V2-001"]),
    title=phrases,
    commands=st.lists(phrases.map("@pm,ba {}".format), max_size=3).map(tuple),
    expected=phrases,
)


@seeded
@given(
    st.lists(scenarios, max_size=4),
    st.sampled_from(["**{}**:", "**{}:**", "**{}**: ", "{}:"]),
    st.sampled_from(["\n", "\n\n"]),
    st.sampled_from(["", "---"]),
)
def test_scenarios_that_are_written_out_read_back(written, label, gap, rule):
    lines = [SECTION]
    for scenario in written:
        lines += [f"### {scenario.id}: {scenario.title}", label.format("Steps"), "1. Start"]
        lines += [f"2. Enter `{command}`" for command in scenario.commands]
        lines += [f"{label.format('Expected Result')} {scenario.expected}", rule]
    assert [replace(scenario, steps="") for scenario in read_scenarios(gap.join(lines))] == written


@seeded
@given(st.lists(st.sampled_from([*EXAMPLE.split("\n"), "```", "<!--", "-->", "#", ">"]) | st.text(max_size=4)))
def test_no_text_breaks_the_reader_or_makes_it_invent_a_scenario(lines):
    text = decode("\n".join([SECTION, *lines]).encode(), "spec")
    for scenario in read_scenarios(text):
        assert f"### {scenario.id}" in text
        assert all(command.startswith("@") for command in scenario.commands)


def test_every_scenario_of_the_corpus_is_found_with_all_of_its_fields():
    paths = sorted((corpus() / "specs").glob("*.md"))
    assert paths
    for path in paths:
        found = read_scenarios(text := read_text(path))
        assert [scenario.id for scenario in found] == re.findall(r"^### (AT-\S+):", text, re.MULTILINE)
        assert all(s.description and s.preconditions and s.steps and s.expected and s.verification for s in found)
