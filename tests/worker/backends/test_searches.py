"""The reducer from a run's events to its searches."""

from functools import reduce

import pytest

from shunter_worker.backends.events import Searched, SearchesCounted, SourceFound
from shunter_worker.backends.searches import MOST_SOURCES, SearchTally


def tally(*events):
    return reduce(SearchTally.after, events, SearchTally())


@pytest.mark.parametrize(
    ("events", "worked", "failed"),
    [
        ([], None, 0),
        ([Searched(), Searched(error=""), Searched()], 2, 1),
        ([Searched(), SearchesCounted(worked=None, failed=3)], None, 3),
    ],
)
def test_searches_are_counted(events, worked, failed):
    assert (tally(*events).worked, tally(*events).failed) == (worked, failed)


def test_a_source_is_a_web_address_and_keeps_its_first_title():
    found = [("", "https://a.example"), ("Again", "https://a.example"), ("Script", "javascript:go()"), ("None", "")]
    [source] = tally(*(SourceFound(title, url) for title, url in found)).sources
    assert (source.title, source.url) == ("https://a.example", "https://a.example")


def test_sources_are_bounded():
    found = [SourceFound("Page", f"https://example.com/{number}") for number in range(MOST_SOURCES + 5)]
    assert len(tally(*found).sources) == MOST_SOURCES


def test_failures_are_a_loop_only_if_no_search_worked():
    failures = [Searched(error="no quota")] * 5
    assert "after 5 failures: NO QUOTA" in tally(*failures).looping(str.upper).message
    assert tally(Searched(), *failures).looping(str.upper) is None
