"""What an agent did, in words that are the same for every CLI. Readers emit these, and reducers sum them up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Searched:
    """One web search ended."""

    error: str | None = None
    """What the search tool said, if the search failed."""


@dataclass(frozen=True)
class SearchesCounted:
    """The totals of a whole run, from a CLI that does not report each search."""

    worked: int | None
    """None if the report leaves the count out."""
    failed: int


@dataclass(frozen=True)
class SourceFound:
    """A web search returned a page. Both fields are as the CLI gave them, and may be empty."""

    title: str
    url: str


AgentEvent = Searched | SearchesCounted | SourceFound
