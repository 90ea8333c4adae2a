"""Code as coloured HTML, in which nothing is invisible."""

import fnmatch
import functools
import re
import time
from collections.abc import Sequence
from html import escape
from typing import Any

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token

# A lexer is a set of regular expressions, and one that backtracks cannot be interrupted. So only these are used, on
# short pieces. Where two claim a file's name, the earlier has it.
LANGUAGES = (
    *("python", "pycon", "pytb", "javascript", "jsx", "typescript", "tsx", "json", "yaml", "toml", "ini", "markdown"),
    *("bash", "console", "powershell", "docker", "make", "terraform", "nix", "diff", "sql", "graphql", "protobuf"),
    *("html", "xml", "css", "scss", "c", "cpp", "csharp", "go", "rust", "zig", "java", "kotlin", "scala", "swift"),
    *("dart", "ruby", "php", "lua", "elixir", "haskell"),
)
_LONGEST_LINE = 400
_PIECE_CHARS = 12_000
_CPU_SECONDS = 1.5
_MOST_RUNS = 30_000  # of one colour each, and every other one is an element
_DOCSTRING = '"""'
_BEFORE_STRING = re.compile(r"[:=(\[,]\s*[rfb]{0,2}$|return$")

# Each class of token, and its CSS class. The first match counts.
_COLOURS = (
    (Token.Comment.Preproc, "tk"),
    (Token.Comment, "tc"),
    (Token.Keyword, "tk"),
    (Token.Operator.Word, "tk"),
    (Token.String, "ts"),
    (Token.Number, "tn"),
    (Token.Name.Builtin, "tn"),
    (Token.Name.Attribute, "tn"),
    (Token.Name.Function, "tf"),
    (Token.Name.Class, "tf"),
    (Token.Name.Decorator, "tf"),
    (Token.Name.Tag, "tf"),
    (Token.Generic.Heading, "tf"),
    (Token.Generic.Subheading, "tf"),
    (Token.Generic.Prompt, "tc"),
    (Token.Generic.Inserted, "ti"),
    (Token.Generic.Deleted, "td"),
)
# Control characters but tab, marks that set the direction of text, characters of no width, and lone surrogates.
_UNSEEN = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]+"
)


class Highlighter:
    """Colours the code of one page. Once its share of time or of elements is spent, the rest is plain."""

    def __init__(self) -> None:
        self._give_up_at = time.thread_time() + _CPU_SECONDS
        self._runs_left = _MOST_RUNS

    def lines(self, lines: Sequence[str], language: str | None) -> list[Markup]:
        """One piece of HTML for each of these consecutive lines."""
        if not language:
            return [visible(line) for line in lines]
        coloured: list[Markup] = []
        for piece in _pieces(lines):
            opening = [_DOCSTRING] if language == "python" and _starts_in_docstring(piece) else []
            html = self._coloured([*opening, *piece], _lexer(language))
            coloured += html[len(opening) :] if html else map(visible, piece)
        return coloured

    def block(self, code: str, language: str | None) -> Markup:
        """The code, for a `pre` element."""
        return Markup("\n").join(self.lines(code.removesuffix("\n").split("\n"), language))

    def _coloured(self, lines: Sequence[str], lexer: Lexer) -> list[Markup] | None:
        if self._runs_left <= 0 or max(map(len, lines)) > _LONGEST_LINE:
            return None
        code = "\n".join(lines) + "\n"
        runs: list[tuple[str, str]] = []
        # The lexer's usual entry would change line ends, and drop blank lines.
        for _offset, token, text in lexer.get_tokens_unprocessed(code):
            if time.thread_time() > self._give_up_at:
                return None
            colour = _colour_of(token)
            if runs and runs[-1][0] == colour:
                text = runs.pop()[1] + text
            runs.append((colour, text))
        if "".join(text for _, text in runs) != code:  # what is reviewed must be what was written
            return None
        self._runs_left -= len(runs)
        html = "".join("\n".join(_span(colour, part) for part in text.split("\n")) for colour, text in runs)
        return [Markup(line) for line in html.split("\n")[:-1]]


def visible(line: str) -> Markup:
    """The line as HTML, with whatever could hide or reorder text spelled out and marked."""
    return Markup(_UNSEEN.sub(lambda match: f"<mark>{ascii(match[0])[1:-1]}</mark>", escape(line)))


def language_named(name: str) -> str | None:
    """The language that a code fence means by this name, such as `py`."""
    return next((language for language, (names, _) in _known().items() if name.lower() in names), None)


def language_of(path: str) -> str | None:
    """The language that a file of this name is written in."""
    _, _, name = path.rpartition("/")
    return next((language for language, (_, files) in _known().items() if files.match(name)), None)


@functools.cache
def _known() -> dict[str, tuple[Sequence[str], re.Pattern[str]]]:
    """Each language's names, and a pattern for those of its files."""
    found = {}
    for _title, names, globs, _media_types in get_all_lexers(plugins=False):
        for language in set(names).intersection(LANGUAGES):
            found[language] = (names, re.compile("|".join(map(fnmatch.translate, globs or [""]))))
    return {language: found[language] for language in LANGUAGES if language in found}


@functools.cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, startinline=True)  # PHP's would wait for a `<?php` that a hunk lacks


@functools.cache
def _colour_of(token: Any) -> str:
    return next((colour for family, colour in _COLOURS if token in family), "")


def _span(colour: str, text: str) -> str:
    if colour and text.strip():
        return f'<span class="{colour}">{visible(text)}</span>'
    return str(visible(text))


def _starts_in_docstring(lines: Sequence[str]) -> bool:
    """Whether the first triple quote looks like an end. Taken for a start, it would swap code and text."""
    before, quote, after = "\n".join(lines).partition(_DOCSTRING)
    rest_of_line, _, _ = after.partition("\n")
    if not quote or not before.strip() or rest_of_line.strip():
        return False
    return not _BEFORE_STRING.search(before.rstrip()[-8:])


def _pieces(lines: Sequence[str]) -> list[list[str]]:
    """The lines in short runs. One that is too long to colour stands alone."""
    pieces: list[list[str]] = []
    room = 0
    for line in lines:
        chars = len(line) + 1 if len(line) <= _LONGEST_LINE else _PIECE_CHARS
        if chars > room:
            pieces.append([])
            room = _PIECE_CHARS
        pieces[-1].append(line)
        room -= chars
    return pieces
