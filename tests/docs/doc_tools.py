"""Reading the Markdown pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def prose(path):
    """A page without its code blocks."""
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def section(page, title):
    """From a heading to the next one of any level."""
    found = re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", prose(DOCS / page), re.DOTALL | re.MULTILINE)
    assert found, f"docs/{page}: add the heading '{title}', or change the test that reads it"
    return found[1]


def rows(text):
    """The cells of the first table's rows, without its header."""
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def code_spans(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def first_column(page, title):
    return {name for row in rows(section(page, title)) for name in code_spans(row[0])}


def assert_in_step(documented, actual, place):
    to_add, to_remove = sorted(set(actual) - set(documented)), sorted(set(documented) - set(actual))
    steps = [*(f"add:    {each}" for each in to_add), *(f"remove: {each}" for each in to_remove)]
    assert not steps, "\n".join([f"In docs/{place}", *steps])
