"""The pages' links lead somewhere, and so do the paths that they and the code name."""

import re

import pytest
from doc_tools import DOCS, ROOT, prose

PAGES = [*ROOT.glob("README.md"), *sorted(DOCS.glob("*.md"))]
FOLDERS = "benchmarks|bootstrap|config|docker|docs|examples|requirements|tests"
PATH = re.compile(rf"(?<![\w/.-])((?:{FOLDERS})/[\w/.-]*\w)")


def anchors(page):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    links = re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page))
    broken = [link for link in links if not leads_somewhere(link, page)]
    broken += [path for path in PATH.findall(page.read_text()) if not (ROOT / path).exists()]
    assert not broken, f"{page.relative_to(ROOT)} names what does not exist: {broken}"


def test_the_pages_that_the_code_names_exist():
    text = "".join(file.read_text() for file in ROOT.glob("src/*/nextstate*/**/*.py"))
    assert not [page for page in re.findall(r"docs/[\w-]+\.md", text) if not (ROOT / page).exists()]
