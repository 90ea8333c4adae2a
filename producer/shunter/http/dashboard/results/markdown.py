"""An agent's Markdown as HTML that runs nothing, loads nothing, and fits under a card's heading."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup

from shunter.http.dashboard.formats import is_web_address
from shunter.http.dashboard.results.highlighting import Highlighter, language_named
from shunter.text import printable

_DEEPEST = 20
_MOST_TOKENS = 20_000
_MOST_ADDRESS_CHARS = 200_000  # a long address can be defined once, and used thousands of times
_TOP_HEADING = 3
_BARE_ADDRESS = re.compile(r"(https?://(?:[^\s<>\"()]|\([^\s<>\"()]*+\))*[^\s<>\"(.,;:!?'*)\]](?:\([^\s<>\"()]*+\))?)")


def to_html(text: str) -> Markup | None:
    """None if the text is too intricate to be shown as anything but plain text."""
    try:
        tokens = _PARSER.parse(printable(text))
    except _TooManyBlocks:
        return None
    if _is_too_intricate(tokens):
        return None
    _fit_headings(tokens)
    html = _PARSER.renderer.render(tokens, _PARSER.options, {"highlighter": Highlighter(), "link_ends": []})
    return Markup(printable(html))  # an entity can spell a control character


class _TooManyBlocks(Exception):
    pass


def _stop_if_swollen(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Runs before each block. Short rows are filled up, so a few kilobytes of tables can be millions of cells."""
    if len(state.tokens) > _MOST_TOKENS:
        raise _TooManyBlocks
    return False


def _with_children(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _with_children(token.children or ())


def _is_too_intricate(tokens: Sequence[Token]) -> bool:
    every_token = list(_with_children(tokens))
    address_chars = sum(len(str(value)) for token in every_token for value in token.attrs.values())
    deepest = max((token.level for token in every_token), default=0)
    # The parser leaves out whatever is nested deeper than its limit.
    return len(every_token) > _MOST_TOKENS or address_chars > _MOST_ADDRESS_CHARS or deepest >= _DEEPEST - 1


def _fit_headings(tokens: Sequence[Token]) -> None:
    """Puts the headings below the page's own, with no level skipped."""
    above: list[str] = []
    for token in tokens:
        if token.type == "heading_open":
            above = [tag for tag in above if tag < token.tag] + [token.tag]
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, _TOP_HEADING + len(above) - 1)}"


def _opening_and_end(address: str) -> tuple[str, str]:
    """The tags around a link's text. A path on the worker, or any other scheme, is named and leads nowhere."""
    if is_web_address(address) or address.startswith("mailto:"):
        return f'<a href="{escape(address)}" rel="noreferrer nofollow" title="{escape(address)}">', "</a>"
    return f'<span class="unlinked" title="{escape(address[:200])}">', "</span>"


class _Renderer(RendererHTML):
    """Each method draws the tokens of its name."""

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        opening, end = _opening_and_end(str(tokens[idx].attrs["href"]))
        if env["link_ends"]:  # `<https://…>` within a link's text, which HTML cannot nest
            opening, end = "", ""
        env["link_ends"].append(end)
        return opening

    def link_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        end: str = env["link_ends"].pop()
        return end

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """A link to it: loading it would tell its host whatever the agent put in the address."""
        label = escape(f"[image: {tokens[idx].content}]" if tokens[idx].content else "[image]")
        if env["link_ends"]:
            return label
        opening, end = _opening_and_end(str(tokens[idx].attrs["src"]))
        return opening + label + end

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        if env["link_ends"]:
            return escape(tokens[idx].content)
        html = []
        for piece in _BARE_ADDRESS.split(tokens[idx].content):
            opening, end = _opening_and_end(piece) if is_web_address(piece) else ("", "")
            html.append(opening + escape(piece) + end)
        return "".join(html)

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        name, _, _ = tokens[idx].info.strip().partition(" ")
        return f'<pre tabindex="0">{env["highlighter"].block(tokens[idx].content, language_named(name))}</pre>\n'

    code_block = fence

    def table_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return '<div class="sideways" tabindex="0"><table>\n'

    def table_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return "</table></div>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Its alignment as a class, since the page's policy forbids a `style`."""
        cell = tokens[idx]
        alignment = str(cell.attrs.get("style", "left")).removeprefix("text-align:")
        return f'<{cell.tag} class="{alignment}">'

    th_open = td_open


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Every link is parsed. The renderer decides which of them lead anywhere."""
        return True


_PARSER = _Parser("js-default", {"html": False, "breaks": True, "maxNesting": _DEEPEST}, renderer_cls=_Renderer)
_PARSER.block.ruler.before("table", "stop_if_swollen", _stop_if_swollen)
