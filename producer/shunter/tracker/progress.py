"""What a tracker that is not valid still tells: which PRD it is for, and whether work is recorded in it. Pure.

Agents add keys, invent statuses, and leave trailing commas or conflict markers. So this reads keys and values out of
the text, whatever its structure. In doubt there is progress: `--force` costs less than lost work.
"""

import re
from collections.abc import Iterator

_STRING = r""" "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' """
_EMPTY_COLLECTION = r"\[\s*+\] | \{\s*+\}"
# A key with the start of its value, or else a string or a word by itself.
_ENTRY = re.compile(
    rf"""
    (?P<first> {_STRING} | \w++ )
    (?: \s*+:\s*+ (?P<value> {_STRING} | {_EMPTY_COLLECTION} | [\w.:-]++ | [\[{{] ) )?
    """,
    re.VERBOSE,
)

_HASH = re.compile(r"(?:sha-?256[:-] ?)?([0-9a-f]{7,64})")
_NOTHING_YET = re.compile(r"|null|none|false|no|0(\.0)?%?|\[\s*\]|\{\s*\}|pending|to.?do|not.?started|planned")
_PROGRESS_KEY = re.compile(
    r"status|state$|progress|complet|done|finish|started|pass|verified|implemented|checked|^met$|percent"
    r"|commit|blocker|actual|result|screenshot|logs?$|history|^evidence|^notes?$"
)
_PROGRESS_VALUE = re.compile(r"^(done|completed?|finished|verified|passed|in.progress)$|^\[x\]|[✅✓✔]|[(\[]done[)\]]")


def holds_progress_on(text: str, prd_hash: str) -> bool:
    """Whether work is recorded in the text, and nothing in it shows that it is for another PRD."""
    entries = list(_entries(text))
    return not _is_for_another_prd(entries, prd_hash) and any(_is_progress(key, value) for key, value in entries)


def _entries(text: str) -> Iterator[tuple[str, str]]:
    """Keys and their values, in lower case and without quotes. An item of a list has an empty key."""
    for match in _ENTRY.finditer(text.lower()):
        first = match["first"].strip("\"' ")
        if match["value"] is None:
            yield "", first
        else:
            yield first, match["value"].strip("\"' ")


def _is_for_another_prd(entries: list[tuple[str, str]], prd_hash: str) -> bool:
    digits = prd_hash.removeprefix("sha256:")
    stated = [_HASH.fullmatch(value) for key, value in entries if "prd" in key and "hash" in key]
    hashes = [match[1] for match in stated if match]
    return bool(hashes) and not any(digits.startswith(each[: len(digits)]) for each in hashes)


def _is_progress(key: str, value: str) -> bool:
    if _PROGRESS_KEY.search(key) and not _NOTHING_YET.fullmatch(value):
        return True
    return bool(_PROGRESS_VALUE.search(value))
