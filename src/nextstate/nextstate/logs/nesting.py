"""Reads YAML only after a quick look at its size and depth."""

from pathlib import Path
from typing import Any

import yaml

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import read_text
from nextstate.logs.limits import MAX_NESTING

_MAX_NODES = 1_000_000  # with aliases written out


def check_size(path: Path, limit: int, advice: str = "") -> None:
    """Refuse a file of more than ``limit`` bytes."""
    if path.is_file() and path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the {limit >> 20} MB that are accepted{advice}")


def read_bounded_yaml(path: Path, max_bytes: int) -> Any:
    """Parse YAML, unless it is too large, too deep, or explodes through aliases."""
    check_size(path, max_bytes)
    nodes = 0
    sizes: dict[str | None, int] = {}  # nodes under each anchor
    opened: list[tuple[str | None, int]] = []
    try:
        for event in yaml.parse(read_text(path), yaml.SafeLoader):
            nodes += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, nodes))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = nodes - start
            if len(opened) > MAX_NESTING or nodes > _MAX_NODES:
                raise InputError(
                    f"{path}: up to {MAX_NESTING} levels and {_MAX_NODES:,} values are accepted"
                )
    except yaml.YAMLError:
        pass  # the parse below names the line
    return schema.read_yaml(path)
