"""Tables on an 80-column terminal."""

import sys

import pytest

from shunter.cli import output

HEADERS = ("backend", "state", "reopens", "reason")
REASON = "quota: You have hit your usage limit. Try again at 9:38 AM."


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(*rows):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("TTY_COMPATIBLE", "0")  # no colours
        output.table(HEADERS, rows)
        return capsys.readouterr().out.splitlines()

    return show


def test_a_last_column_with_room_stays_beside_the_others(shown):
    assert shown(("a", "closed", "in 2h", REASON)) == [
        "BACKEND  STATE   REOPENS  REASON",
        "a        closed  in 2h    quota: You have hit your usage limit. Try again at",
        "                          9:38 AM.",
    ]


@pytest.mark.parametrize("width", [45, 60, 100])
def test_a_last_column_with_no_room_goes_under_its_row_and_nothing_is_cut(shown, width):
    _, closed, reason, opened = shown(("a", "closed", "x" * width, REASON), ("b", "open", None, None))
    assert (closed.split(), reason, opened.split()) == (["a", "closed", "x" * width], f"  {REASON}", ["b", "open", "-"])
