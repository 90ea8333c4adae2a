import re
from html.parser import HTMLParser

import pytest

from shunter.http.dashboard.results.markdown import to_html


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(to_html(text))

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))

    def links(self):
        return [attributes["href"] for tag, attributes in self.found if tag == "a"]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)> <!-- b -->",
        "[a](javascript:alert(1)) [b](JaVaScRiPt:x) [c](&#x6a;avascript:x) <javascript:x> [d]( java\tscript:x)",
        "[a](data:text/html,x) [b](//example.com) [c](/jobs/1/cancel) [d](file:///etc/passwd) [e](#main) [f](http:x)",
        "![a](data:image/png;base64,AAAA) ![<b>](x)",
        '[a](x"onclick="y "t\\" onclick=\\"z")',
        '```"><script>\n</pre><script>\n```',
        "| a |\n| :-: |\n| <b> |",
    ],
)
def test_nothing_runs_loads_or_leads_anywhere_unsafe(text):
    for tag, attributes in Elements(text).found:
        assert tag in {"p", "span", "pre", "div", "table", "thead", "tbody", "tr", "th", "td"}
        assert attributes.keys() <= {"class", "title", "tabindex"}


@pytest.mark.parametrize(
    ("text", "links"),
    [
        (
            "[a](https://example.com/?a=1&b) <mailto:a@example.com>",
            ["https://example.com/?a=1&b", "mailto:a@example.com"],
        ),
        (
            "See https://example.com/a_(b), (https://example.com/c).",
            ["https://example.com/a_(b)", "https://example.com/c"],
        ),
        ("![chart](https://example.com/a.png)", ["https://example.com/a.png"]),
        ("[![a](https://example.com/a.png) https://example.com/b](https://example.com/c)", ["https://example.com/c"]),
        ("[<https://example.com/a>](https://example.com/b)", ["https://example.com/b"]),
        ("`https://example.com` and [calc.py](/workspace/calc.py:3)", []),
    ],
)
def test_web_addresses_are_links_and_an_image_is_only_a_link(text, links):
    elements = Elements(text)
    assert (elements.links(), "img" in dict(elements.found)) == (links, False)


def test_headings_stand_below_the_cards_and_skip_no_level():
    html = to_html("#### a\n# b\n### c\n###### d\n## e\nf\n===")
    assert re.findall(r"<h(\d)>\w</h\1>", html) == ["3", "3", "4", "5", "4", "3"]


def test_tables_code_and_line_breaks_are_kept():
    html = to_html("one\ntwo\n\n| a |\n| --: |\n| 1 |\n\n```py title\nreturn 1\n```\n\n```klingon\nreturn <\n```")
    for expected in ("one<br>", '<td class="right">1', '<span class="tk">return</span>', "return &lt;</pre>"):
        assert expected in html


def test_control_characters_are_spelled_out_also_as_entities():
    assert to_html("a\u202eb &#x202e; \x1b \ud800") == "<p>a\\u202eb \\u202e \\x1b \\ud800</p>\n"


@pytest.mark.parametrize(
    "text",
    [
        ">" * 50 + " lost",
        "- " * 30 + "lost",
        "*a* " * 6000,
        f"[a]: https://example.com/{'x' * 20_000}\n\n" + "[a] " * 50,
        ("|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 100 + "\n") * 90,
    ],
    ids=["quotes", "lists", "elements", "references", "tables"],
)
def test_text_that_would_lose_words_or_swell_is_left_plain(text):
    assert to_html(text) is None
