"""A run's web searches, reduced from its steps. The reader ends a looping search by this; the kind judges by it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from shunter.model.failures import Category, Failure
from shunter.model.job import Source
from shunter.text import preview
from shunter_worker.backends.steps import Step

MOST_SEARCHES = 50
"""A search job that makes more is taken to be looping."""
MOST_FAILED_SEARCHES = 5
"""So is one that has this many failures, and no search that worked."""
MOST_SOURCES = 100
"""Later sources are not kept."""

_WEB_ADDRESS = re.compile(r"https?://[!-~\xa1-\ud7ff]{1,4000}")


@dataclass(frozen=True)
class SearchTally:
    """The searches so far."""

    worked: int | None = None
    """How many gave results; None if this backend cannot tell."""
    failed: int = 0
    """How many ended in an error."""
    last_error: str = ""
    """What the last of those said."""
    sources: tuple[Source, ...] = ()
    """The pages found, each once, in order."""

    @property
    def total(self) -> int:
        """How many searches are known to have ended, well or not."""
        return (self.worked or 0) + self.failed

    def after(self, step: Step) -> Self:
        """The tally with one more step in it."""
        if step.type != "searched" or step.phase != "ended":
            return self
        if step.error is None:
            return replace(self, worked=(self.worked or 0) + 1).with_sources(step.sources)
        return replace(self, failed=self.failed + 1, last_error=step.error).with_sources(step.sources)

    def with_sources(self, found: Iterable[Source]) -> Self:
        """The tally with those of the pages that are new, and that have a web address."""
        tally = self
        for source in found:
            if tally._has_room_for(source.url):
                titled = Source(title=preview(source.title or source.url), url=source.url)
                tally = replace(tally, sources=(*tally.sources, titled))
        return tally

    def looping(self, quote: Callable[[str], str]) -> Failure | None:
        """Why a search job should be ended now, if it should. `quote` makes a CLI's words fit for a message."""
        if self.failed >= MOST_FAILED_SEARCHES and not self.worked:
            message = f"Ended a looping search after {self.failed} failures: {quote(self.last_error)}"
            return Failure.of(Category.UNKNOWN, message, hint="Check that this account and model can search.")
        if self.total > MOST_SEARCHES:
            message = f"Ended a looping search after {MOST_SEARCHES} searches"
            return Failure.of(Category.LIMIT, message, hint="Ask a narrower question.")
        return None

    def _has_room_for(self, url: str) -> bool:
        if len(self.sources) >= MOST_SOURCES or not _WEB_ADDRESS.fullmatch(url):
            return False
        return all(source.url != url for source in self.sources)
