"""What a search for text matches. Pure; `lua/lib/words.lua` applies it.

A job matches if each word is part of its prompt, its error, a tag or its repository, in any letter case, or is its id.
"""

import functools
import unicodedata
from typing import Any

from shunter.model.job_ids import id_in
from shunter.text import folded

KEPT_BYTES = 1200
"""How much of an archived prompt's words stays in Redis."""

_LAST_CASED_CHARACTER = 0x1E943


def prepared(text: str) -> dict[str, Any]:
    """A search as Lua takes it: its words, and each other spelling of their letters with what it stands for."""
    words = []
    for word in dict.fromkeys(folded(text).split()):
        job_id = id_in(word)
        words.append({"text": word, "id": job_id} if job_id else {"text": word})

    composed = set(folded(text))
    letters = composed | set(unicodedata.normalize("NFD", folded(text)))
    spellings = [(other, plain) for other, plain in _other_cases() if letters.issuperset(plain)]
    for letter in sorted(composed):
        in_parts = unicodedata.normalize("NFD", letter)
        if in_parts != letter:
            spellings.append((in_parts, letter))
    return {"words": words, "spellings": spellings}


@functools.cache
def _other_cases() -> list[tuple[str, str]]:
    """Every letter beyond ASCII that folding changes, with what it becomes."""
    letters = map(chr, range(0x80, _LAST_CASED_CHARACTER + 1))
    return [
        (letter, folded(letter)) for letter in letters if letter.upper() != letter.lower() and folded(letter) != letter
    ]


def kept_words(prompt: str) -> str:
    """The prompt's distinct words. If too many, the first and the last, as a task often follows a preamble."""
    words = " ".join(dict.fromkeys(folded(prompt).split())).encode()
    if len(words) <= KEPT_BYTES:
        return words.decode()
    half = KEPT_BYTES // 2
    return f"{words[:half].decode(errors='ignore')} {words[-half:].decode(errors='ignore')}"
