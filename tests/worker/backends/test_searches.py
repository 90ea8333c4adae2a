"""The reducer from a run's steps to its searches."""

from functools import reduce

import pytest

from shunter.model.job import Source
from shunter_worker.backends.searches import MOST_SOURCES, SearchTally
from shunter_worker.backends.steps import Step


def searched(error=None):
    return Step("searched", "a query", error=error)


def found_at(title, url):
    return Step("searched", "a query", sources=(Source(title=title, url=url),))


def tally(*steps):
    return reduce(SearchTally.after, steps, SearchTally())


@pytest.mark.parametrize(
    ("steps", "worked", "failed"),
    [
        ([], None, 0),
        ([searched(), searched(error=""), searched()], 2, 1),
        ([Step("searched", "a query", "started"), Step("read", "a.py")], None, 0),
    ],
)
def test_searches_are_counted(steps, worked, failed):
    assert (tally(*steps).worked, tally(*steps).failed) == (worked, failed)


def test_a_source_is_a_web_address_and_keeps_its_first_title():
    found = [("", "https://a.example"), ("Again", "https://a.example"), ("Script", "javascript:go()"), ("None", "")]
    [source] = tally(*(found_at(title, url) for title, url in found)).sources
    assert (source.title, source.url) == ("https://a.example", "https://a.example")


def test_sources_are_bounded():
    found = [found_at("Page", f"https://example.com/{number}") for number in range(MOST_SOURCES + 5)]
    assert len(tally(*found).sources) == MOST_SOURCES


def test_failures_are_a_loop_only_if_no_search_worked():
    failures = [searched(error="no quota")] * 5
    assert "after 5 failures: NO QUOTA" in tally(*failures).looping(str.upper).message
    assert tally(searched(), *failures).looping(str.upper) is None
