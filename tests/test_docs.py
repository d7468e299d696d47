"""What the pages link to, and the commands that they show, exist."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from tendril.cli.main import build

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
COMMAND = re.compile(r"(?:^|[(=/] ?|\S=\S+ )tendril ((?:[^\n#|>)\"]|\"[^\"\n]*\")*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return [
        part for block in MarkdownIt().enable("table").parse(page.read_text()) for part in block.children or [block]
    ]


def anchors(page):
    blocks = MarkdownIt().parse(page.read_text())
    titles = (blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / address.path if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


def is_a_command(line, top):
    command, words = top, re.sub(r'"[^"]*"', "TEXT", line).split()
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if not (command := command.commands.get(words.pop(0))):
            return False
    options = {name for parameter in command.params for name in parameter.opts} | {"--help"}
    return options.issuperset(word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word))


@each_page
def test_relative_links_lead_to_a_file_and_a_heading(page):
    links = [link for token in tokens(page) if (link := token.attrs.get("href") or token.attrs.get("src"))]
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {token.attrs.get("href") for token in tokens(ROOT / "README.md")}
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} - listed == set()


def test_the_tendril_commands_and_options_that_are_shown_exist():
    top = typer.main.get_command(build())
    code = [token.content for page in PAGES for token in tokens(page) if token.type in ("fence", "code_inline")]
    shown = {line for text in code for line in COMMAND.findall(text)}
    assert "plans merge" in shown
    assert [line for line in shown if not is_a_command(line, top)] == []
