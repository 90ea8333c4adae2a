"""The form in which the built-in rules are written.

Patterns see lower-case text without URLs, and match from the start of a word. In them a space stands for any break
between words, or none, so `rate limit` covers `rate_limit_error` and `rateLimitExceeded`; `~` stands for up to 60
characters of one line. Every repeat is bounded, which keeps matching linear.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from shunter.model.failures import Category


@dataclass(frozen=True)
class Cause:
    """One reason why a run fails, and the ways in which CLIs and providers say it."""

    category: Category
    """What the failure is classified as."""
    hint: str
    """What an operator can do about it."""
    phrases: tuple[str, ...]
    """Patterns, written as described above. Any one of them is enough."""
    statuses: tuple[int, ...] = ()
    """HTTP statuses that mean this cause even if no phrase matches."""
    ambiguous: bool = False
    """Providers use these words for a minute's limit and for a day's: a stated wait decides."""
    daily: bool = False
    """The limit lasts hours, whatever short wait comes with it."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """All the phrases as one regular expression. It is compiled on first use, which keeps the start quick."""
        source = "|".join(self.phrases)
        source = source.replace(" ", r"[\s_-]{0,4}+").replace("~", r"[^\n]{0,60}?")
        not_within_a_word = r"(?:(?<![a-z])|(?![a-z]))"
        return re.compile(f"{not_within_a_word}(?:{source})")
