import re

import pytest
from markdown_it import MarkdownIt

from shunter_worker.publishing import inert

JOINER = "\u2060"


@pytest.mark.parametrize(
    ("text", "active"),
    [
        ("cc @alice", "@alice"),
        ("(@acme/everyone)", "@acme"),
        ("@\x1b[0malice", "@alice"),
        ("Fixes #12", "#12"),
        ("closes acme/billing#12", "#12"),
        ("Resolves !7", "!7"),
        ("fixes GH-12, gh-13", "-1"),
        ("Closes PAY-12", "PAY-12"),
        ("Fixes https://git.example.com/acme/billing/issues/12", "issues/12"),
        ("Closes https://git.example.com/acme/billing/-/work_items/12", "work_items/12"),
        ("Closes [issue:12]", "[issue:"),
        ("done\n/merge\n  /close", "/merge"),
        ("done\r\n/approve", "/approve"),
        ("tidy [skip ci]", "[skip ci]"),
        ("tidy [CI SKIP]", "[CI SKIP]"),
        ("Signed-off-by: Alice", "-by:"),
    ],
)
def test_what_a_forge_would_act_on_is_broken_up_and_looks_the_same(text, active):
    defused = inert.defused(text)

    assert active not in defused
    assert defused.replace(JOINER, "") == text.replace("\x1b[0m", "").replace("\r", "")


def test_ordinary_text_is_untouched():
    text = "# Title\n\nUse src/a.py, a != b, and x[0] - 1.\nÉcrit 道"

    assert inert.defused(text) == text


@pytest.mark.parametrize(
    "text", ["```\n![x](https://example.com/x)", "a\n``````\n<img>", "a\r```\r# b", "`" * 500, "@a" * 500]
)
def test_nothing_gets_out_of_a_code_block(text):
    block = inert.code_block(text, 100)

    assert [token.type for token in MarkdownIt().parse(f"{block}\n\n---")] == ["fence", "hr"]
    assert len(block) < 250
    assert ("cut short" in block) == (len(text) > 100)


def test_a_title_is_one_short_line():
    assert re.fullmatch(rf"Fix #{JOINER}1 now x+…", inert.one_line("Fix #1\n\tnow " + "x" * 100, 40))
