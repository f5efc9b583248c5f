"""Opens a JSON log: a list of records, one record on each line, or a list for each column."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate.logs.limits import MAX_COLUMNS, MAX_JSON_BYTES, MAX_NESTING
from nextstate.logs.names import listed
from nextstate.logs.nesting import check_size
from nextstate.logs.tables.sheet import Cells, Sheet
from nextstate.logs.tables.text_file import text_encoding

_BLOCK_CELLS = 1 << 17


def is_json(path: Path) -> bool:
    """Whether a table is meant as JSON."""
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def open_json(path: Path, key: str | None) -> Sheet:
    """Nested values become the columns ``outer.inner`` and ``list[0]``."""
    check_size(path, MAX_JSON_BYTES, " of JSON. Save it as CSV, which may be larger.")
    notes: list[str] = []
    records = _records(path, _parse(path, notes), key)
    names: dict[str, None] = {}
    for record in records:
        names.update((name, None) for name, _ in _flatten(path, record))
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{path}: has more than the {MAX_COLUMNS} columns that are accepted")
    header = list(names)

    def cells(start: int, count: int) -> Cells:
        flat = [dict(_flatten(path, record)) for record in records[start : start + count]]
        rows = [[row.get(name, "") for name in header] for row in flat]
        return Cells(range(start + 1, start + count + 1), rows)

    size = _BLOCK_CELLS // max(len(header), 1)
    blocks = (cells(start, size) for start in range(0, len(records), size))
    return Sheet(path, header, [list(cells(0, 1).rows[0])], blocks, place="record", notes=notes)


def _parse(path: Path, notes: list[str]) -> Any:
    text = path.read_text(text_encoding(path), errors="replace").rstrip()
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    documents, at = [], 0
    try:
        while at < len(text):
            if text[at].isspace():
                at += 1
            else:
                document, at = decoder.raw_decode(text, at)
                documents.append(document)
    except RecursionError as error:
        raise _too_deep(path) from error
    except json.JSONDecodeError as error:
        if len(documents) < 2 or "\n" in text[at:]:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
        notes.append(f"the table ends in an incomplete row, line {error.lineno}")
    return documents[0] if len(documents) == 1 else documents


def _records(path: Path, data: Any, key: str | None) -> list[Any]:
    for part in key.split(".") if key else ():
        if not isinstance(data, dict) or part not in data:
            keys = listed(list(data)) if isinstance(data, dict) else "none"
            raise InputError(f"{path}: has no key {part!r} for the mapping's records. Keys: {keys}")
        data = data[part]
    if isinstance(data, dict):
        lists = {name: items for name, items in data.items() if isinstance(items, list) and items}
        tables = [name for name, items in lists.items() if isinstance(items[0], dict)]
        if len(tables) > 1:
            raise InputError(f"{path}: has the lists {listed(tables)}. Name one as 'records'.")
        if tables:
            return lists[tables[0]]
        longest = max(map(len, lists.values()), default=0)
        columns = {name: items for name, items in lists.items() if len(items) == longest}
        data = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not isinstance(data, list) or not data or not isinstance(data[0], dict):
        raise InputError(
            f"{path}: holds no records. Accepted: a list of objects, one for each sample, at the "
            "top or under the key that a mapping file gives as 'records'"
        )
    return data


def _flatten(path: Path, value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if depth > MAX_NESTING:
        raise _too_deep(path)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(path, inner, f"{name}.{key}" if name else key, depth + 1)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _flatten(path, inner, f"{name}[{index}]", depth + 1)
    else:
        yield name, str(value)


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path}: is nested deeper than the {MAX_NESTING} levels that are accepted")
