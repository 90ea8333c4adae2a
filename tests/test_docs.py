"""The manual's links lead somewhere, and so do the links to it from source and deployment files."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.tools import ROOT

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL, ROOT / "producer/README.md", *sorted((ROOT / "examples").glob("*/README.md"))]
MENTION = re.compile(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [child.attrGet("href") or child.attrGet("src") for child in inline]
    return [target for target in targets if target and not urlsplit(target).scheme]


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    headings = [parsed[place + 1].content for place, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in links(README)}
    assert [page.name for page in MANUAL if page not in linked] == []


def test_every_page_that_source_or_a_deployment_file_names_is_there():
    found = [path for folder in ("producer", "worker", "deploy") for path in (ROOT / folder).rglob("*")]
    files = [path for path in found if path.suffix in (".py", ".html", ".md", ".toml", ".yml", ".yaml")]
    mentions = {link for path in (*files, ROOT / "compose.yaml") for link in MENTION.findall(path.read_text())}
    assert "docs/redis.md" in mentions
    assert sorted(link for link in mentions if not leads_somewhere(link, README)) == []
