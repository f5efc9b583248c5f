"""XML as description files come: any encoding, undeclared prefixes, and errors with a line."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nextstate.core.errors import InputError
from nextstate.core.files import read_text

MAX_BYTES = 20_000_000
MAX_ELEMENTS = 200_000
MAX_DEPTH = 200

_DECLARATION = re.compile(r"<\?xml\s[^>]*\?>")


class SourceElement(Element):
    """An element that remembers its line in the file."""

    line: int | None = None


def read_xml(path: Path) -> Element:
    """Parse a file. Prefixed names stay as written, such as ``xacro:macro``."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {problem}. Accepted: a URDF, xacro or MJCF file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: too large. Accepted: up to {MAX_BYTES // 1_000_000} MB")
    return parse_xml(read_text(path), path)


def parse_xml(text: str, source: object, lines: bool = True) -> Element:
    """Parse text. ``lines`` is off for generated text, whose lines no user can look up."""
    # ROS accepts a licence comment or a blank line above the declaration, and a C string's
    # closing zero at the end. Expat does not.
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text, count=1)
    try:
        return _Reader(source, lines).read(text.rstrip("\0"))
    except expat.ExpatError as error:
        raise InputError(
            f"{source}, line {error.lineno}: not valid XML: {expat.ErrorString(error.code)}. "
            "Accepted: a URDF, xacro or MJCF file"
        ) from error


def declare_prefixes(root: Element) -> None:
    """Make a tree readable by parsers that insist on namespaces, under its plain names."""
    names = {name for element in root.iter() for name in (element.tag, *element.attrib)}
    prefixes = {name.partition(":")[0] for name in names if ":" in name} - {"xml", "xmlns"}
    for prefix in sorted(prefixes):
        root.attrib.setdefault(f"xmlns:{prefix}", f"urn:{prefix}")
    for element in root.iter():
        element.attrib.pop("xmlns", None)


class _Reader:
    """Builds a tree, and stops as soon as it passes a limit."""

    def __init__(self, source: object, lines: bool) -> None:
        self._source = source
        self._lines = lines
        self._builder = TreeBuilder(element_factory=SourceElement)
        self._parser = expat.ParserCreate()
        self._depth = 0
        self._count = 0

    def read(self, text: str) -> Element:
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._builder.data
        self._parser.EntityDeclHandler = self._entity
        self._parser.Parse(text, True)
        return self._builder.close()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._count += 1
        if self._depth > MAX_DEPTH:
            raise self._refusal(f"nested too deeply. Accepted: up to {MAX_DEPTH} levels")
        if self._count > MAX_ELEMENTS:
            raise self._refusal(f"too many elements. Accepted: up to {MAX_ELEMENTS}")
        element = self._builder.start(tag, attributes)
        if self._lines and isinstance(element, SourceElement):
            element.line = self._parser.CurrentLineNumber

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag)

    def _entity(self, name: str, *_: object) -> None:
        raise self._refusal(f"the XML entity '{name}' is not read. Accepted: xacro properties")

    def _refusal(self, message: str) -> InputError:
        line = f", line {self._parser.CurrentLineNumber}" if self._lines else ""
        return InputError(f"{self._source}{line}: {message}")
