"""MJCF files edited as text, since every XML writer changes what it was not asked to."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import unescape

_VALUE = r"""(?:"[^"]*"|'[^']*')"""
_TOKEN = re.compile(
    rf"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<(/?)([\w:.-]+)((?:\s+[^\s=]+\s*=\s*{_VALUE})*)\s*(/?)>", re.S
)
_ATTRIBUTE = re.compile(rf"\s+([^\s=]+)\s*=\s*({_VALUE})")
_BYTES = {"encoding": "utf-8", "errors": "surrogateescape"}  # so that any byte comes back as it was


@dataclass(eq=False)
class Tag:
    """An element's start tag. What an included file holds belongs to the including element."""

    name: str
    file: Path
    parent: "Tag | None"
    span: tuple[int, int]  # of its attributes in the file's text
    rest: str  # from there to its end
    indent: str
    attributes: str
    inserted: list[str] = field(default_factory=list)  # elements that come first within it

    def get(self, name: str) -> str | None:
        """An attribute's value."""
        found = self._find(name)
        return unescape(found[2][1:-1], {"&quot;": '"', "&apos;": "'"}) if found else None

    def set(self, name: str, value: str | None) -> None:
        """Change, add or with None remove an attribute. The value has nothing to escape."""
        text, found = self.attributes, self._find(name)
        if found is None:
            self.attributes += "" if value is None else f' {name}="{value}"'
        elif value is None:
            self.attributes = text[: found.start()] + text[found.end() :]
        else:
            self.attributes = text[: found.start(2) + 1] + value + text[found.end(2) - 1 :]

    def is_in(self, *names: str) -> bool:
        """Whether it lies within an element of one of these kinds."""
        return self.parent is not None and (self.parent.name in names or self.parent.is_in(*names))

    def _find(self, name: str) -> re.Match[str] | None:
        return next(
            (each for each in _ATTRIBUTE.finditer(self.attributes) if each[1] == name), None
        )


class MjcfText:
    """A file that has been read as a description, and so is well formed, with those it includes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tags: list[Tag] = []
        self._texts: dict[Path, str] = {}
        self._read(path, None)

    def all(self, name: str) -> list[Tag]:
        """The tags of one kind, outside default classes."""
        return [tag for tag in self.tags if tag.name == name and not tag.is_in("default")]

    def contents(self) -> dict[Path, bytes]:
        """Each file as it is now."""
        files = {}
        for file, text in self._texts.items():
            newline = "\r\n" if "\r\n" in text else "\n"
            for tag in reversed([tag for tag in self.tags if tag.file == file]):
                rest = tag.rest
                if inner := "".join(f"{newline}{tag.indent}  {line}" for line in tag.inserted):
                    closing = f"{newline}{tag.indent}</{tag.name}>" if rest.endswith("/>") else ""
                    rest = rest.replace("/", "") + inner + closing
                start, end = tag.span
                text = text[:start] + tag.attributes + rest + text[end + len(tag.rest) :]
            files[file] = text.encode(**_BYTES)
        return files

    def _read(self, file: Path, outer: Tag | None) -> None:
        text = self._texts[file] = file.read_bytes().decode(**_BYTES)
        stack: list[Tag] = []
        for token in _TOKEN.finditer(text):
            is_end, name, attributes, is_empty = token.groups()
            if name is None:
                continue
            if is_end:
                stack.pop()
                continue
            line = text[text.rfind("\n", 0, token.start()) + 1 : token.start()]
            indent, rest = line[: len(line) - len(line.lstrip())], text[token.end(3) : token.end()]
            parent = stack[-1] if stack else None
            tag = Tag(name, file, parent, token.span(3), rest, indent, attributes)
            if parent is None and outer is not None:  # an included file's root only wraps it
                tag = outer
            else:
                self.tags.append(tag)
            if name == "include":
                named = tag.get("file") or ""
                choices = [Path(os.path.normpath(f.parent / named)) for f in (self.path, file)]
                self._read(next(each for each in choices if each.is_file()), parent)
            if not is_empty:
                stack.append(tag)
