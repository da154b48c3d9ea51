"""Every link in the docs, and every mention of a page in the code, leads somewhere."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links_in(page):
    parts = [part for token in tokens_of(page) for part in token.children or ()]
    targets = [part.attrs.get("href") or part.attrs.get("src") for part in parts]
    return [target for target in targets if target and "://" not in target]


def anchors_in(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in links_in(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors_in(target), link


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links_in(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - listed == set()


def test_pages_that_the_code_names_exist():
    folders = ("zsl_edge", "export", "runtime", "benchmarks", "scripts")
    code = "".join(file.read_text("utf-8") for name in folders for file in (ROOT / name).rglob("*.py"))
    named = set(re.findall(r"docs/[\w/-]+\.md", code))
    assert named
    assert {name for name in named if not (ROOT / name).is_file()} == set()
