import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter import InvalidInput, Settings
from shunter.submission.known_names import known_names_of
from shunter.team.grammar import LINE_ERRORS, Line, Stage, parse
from tests.support.tools import corpus

CATALOG = known_names_of(Settings())
WITH_DEFAULT = known_names_of(Settings(default_agent="project_manager"))
VALID = "Valid agents: ba, builder-1, builder-2, pm, reviewer, writer"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def refusal(line, catalog=CATALOG):
    with pytest.raises(InvalidInput) as caught:
        parse(line, catalog)
    return caught.value


@pytest.mark.parametrize(
    ("line", "tasks"),
    [
        ("  @pm  keep   inner\n spaces ", ["keep   inner\n spaces"]),
        ("@pm a->@ba b ->\n@writer c", ["a", "b", "c"]),
        ("@pm input -> output & more", ["input -> output & more"]),
        ("@pm a -> @ba", ["a", ""]),
        ('@pm say "x -> @ba y" -> @writer z', ['say "x -> @ba y"', "z"]),
        ("@pm say 'x -> @ba y", ["say 'x -> @ba y"]),
        ("@pm don't stop -> @ba it's fine", ["don't stop", "it's fine"]),
        ("@pm the users' view -> @ba go", ["the users' view", "go"]),
        ("@pm say 'it's -> @ba' -> @writer go", ["say 'it's -> @ba'", "go"]),
        ('@pm say "it\'s" -> @ba go', ['say "it\'s"', "go"]),
        ("@pm run python -m pytest --model x", ["run python -m pytest --model x"]),
        ("@pm --models are listed", ["--models are listed"]),
        (r"@pm \$HOME costs $5, or \$6", [r"$HOME costs $5, or \$6"]),
    ],
)
def test_tasks_are_split_only_at_an_unquoted_arrow_before_a_name(line, tasks):
    assert [stage.task for stage in parse(line, CATALOG).stages] == tasks


def test_aliases_are_resolved_before_repeats_are_dropped():
    line = parse("@ba,project_manager,pm use $technical_writer, '$reviewer' and $writer. &", CATALOG)
    task = "use $technical_writer, '$reviewer' and $writer."
    assert line == Line((Stage(("ba", "pm"), task, ("writer", "reviewer")),), background=True)


@pytest.mark.parametrize("option", ["--model big-1.5", "-m  big-1.5", "--model=big-1.5", "-m 'big-1.5'"])
def test_a_model_belongs_to_its_stage_and_leaves_the_task(option):
    stages = parse(f"@pm plan -> @ba,writer {option} go", CATALOG).stages
    assert [(stage.model, stage.task) for stage in stages] == [(None, "plan"), ("big-1.5", "go")]


@pytest.mark.parametrize(
    ("code", "lines"),
    {
        "unknown_agent": ["@PM go", "@bañana go", "@pm -> @nobody go", "@pm $HOME -> @x", "@pm a -> @ -> @x b"],
        "unknown_ref": ["@pm echo $HOME", "@pm a $ba-based plan", "@pm a -> @ba '$x'"],
        "missing_task": ["@pm &", "@pm,ba", "@pm -> @ba go", "@pm a -> @ba -> @writer b", "@pm -m big"],
        "missing_model": ["@pm -m", "@pm --model &", "@pm --model= go", "@pm -m --fast go", "@pm -m -> @ba go"],
        "bad_stage": ["@pm a -> @", "@pm a -> @ ba b", "@pm, @ba go", "@pm,@ba go", "@pm, ba go", "@pm ,ba go"],
        "not_agent_command": ["", "&", "@", "@1 go", "@ pm go", "ask @pm", "go -> @pm go"],
    }.items(),
)
def test_a_bad_line_is_refused_by_kind(code, lines):
    assert {line: refusal(line).code for line in lines} == dict.fromkeys(lines, code)


def test_the_first_unknown_name_is_reported_as_typed_with_the_guess_in_the_hint():
    error = refusal("@pm,Reveiwer,other go")
    assert (error.message, error.hint) == (f"Unknown agent: 'Reveiwer'. {VALID}", "Did you mean 'reviewer'?")


def test_an_unknown_reference_says_how_to_write_it_as_text():
    error = refusal("@pm print $PATH")
    assert error.message == f"Unknown agent reference: $PATH. {VALID}"
    assert r"\$PATH" in error.hint


def test_a_line_with_no_name_goes_to_the_default_agent():
    assert parse("plan it -> @ba", WITH_DEFAULT).stages == (Stage(("pm",), "plan it"), Stage(("ba",), ""))
    assert refusal("@nobody plan", WITH_DEFAULT).code == "unknown_agent"
    assert refusal(" ", WITH_DEFAULT).code == "missing_task"


@pytest.mark.parametrize("filler", ["'", '"', "-> ", " ", "a'", "$pm ", "\\"])
def test_a_megabyte_of_awkward_text_is_one_task(filler):
    task = f"x{filler * (1_000_000 // len(filler))}x"
    assert parse(f"@pm {task}", CATALOG).stages[0].task == task


agents = st.sampled_from(sorted(CATALOG.agents))
words = st.sampled_from(["plan", "don't", "-> x", "a & b", "$9", "é🚀", '"-> @no"', "'-> @no'", "a\nb", "me@x.org"])


@st.composite
def stages(draw):
    references = draw(st.lists(agents, unique=True, max_size=2))
    task = " ".join([*draw(st.lists(words, min_size=1, max_size=4)), *(f"${name}" for name in references)])
    names = draw(st.lists(agents, unique=True, min_size=1, max_size=3))
    return Stage(tuple(names), task, tuple(references), draw(st.sampled_from([None, "m-1.5"])))


@seeded
@given(st.lists(stages(), min_size=1, max_size=4), st.sampled_from(["->", " -> ", "\n->\t"]), st.booleans())
def test_a_line_that_is_written_out_parses_back_to_itself(written, arrow, background):
    text = arrow.join(f"@{','.join(s.agents)} {f'-m {s.model} ' if s.model else ''}{s.task}" for s in written)
    assert parse(text + " &" * background, CATALOG) == Line(tuple(written), background)


@seeded
@given(st.lists(st.sampled_from([*"@$,&'\"\\ \n", "->", "@pm ", "ba", "-m"]) | st.text(max_size=2), max_size=12))
def test_any_text_gives_runnable_stages_or_a_one_line_refusal(pieces):
    try:
        outcome = parse("".join(pieces), WITH_DEFAULT)
    except InvalidInput as error:
        outcome = error
    if isinstance(outcome, InvalidInput):
        assert outcome.code in LINE_ERRORS
        assert "\n" not in outcome.message
    else:
        assert all(stage.agents and {*stage.agents, *stage.references} <= {*CATALOG.agents} for stage in outcome.stages)
        assert all(stage.task for stage in outcome.stages[:-1] or outcome.stages)


def test_every_line_of_the_corpus_parses_as_given():
    rows = [json.loads(row) for row in (corpus() / "commands.jsonl").read_text().splitlines()]
    assert rows
    for row in rows:
        if "error" in row:
            assert refusal(row["line"]).code == row["error"], row
            continue
        line = parse(row["line"], CATALOG)
        assert [{"agents": [*s.agents], "refs": [*s.references]} for s in line.stages] == row["stages"], row
        assert (line.background, line.stages[0].model) == (row["background"], row.get("model")), row
