"""Opens what ``ros2 topic echo --csv`` prints of joint states: no header, and names in each row."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nextstate.logs.limits import MAX_TITLE_ROWS
from nextstate.logs.tables.cells import to_number
from nextstate.logs.tables.sheet import Cells, Sheet
from nextstate.logs.tables.text_file import text_encoding

_ROW = re.compile(r"\d+,\d{1,9},[^,]*,[A-Za-z_][^,]*,.*\d")  # stamp, frame, the first name
_FIELDS = ("position", "velocity", "effort")
_BLOCK = 10_000  # rows


def open_echo(path: Path) -> Sheet | None:
    """None if it is another kind of table. The joints are those of its first message."""
    encoding = text_encoding(path)
    with path.open(encoding=encoding, errors="replace") as stream:
        lines = [_cells(stream.readline(1 << 16)) for _ in range(MAX_TITLE_ROWS)]
    # Titles and the tool's warnings may come first, but no header.
    first = next((cells for cells in lines if sum(map(bool, cells)) > 4), [])
    if not _ROW.match(",".join(first)):
        return None
    names, fields = _split(first)
    if not fields:
        return None
    header = [
        "time [s]",
        *(f"{name}.{field}" for field in _FIELDS[: len(fields)] for name in names),
    ]
    notes: list[str] = []
    return Sheet(path, header, [], _blocks(path, encoding, names, len(fields), notes), notes=notes)


def _cells(line: str) -> list[str]:
    """Also as a spreadsheet has saved it again. No name or number holds a separator."""
    return [
        cell.strip(' "')
        for cell in re.split("[;\t]" if re.search("[;\t]", line) else ",", line.strip("\r\n"))
    ]


def _split(cells: list[str]) -> tuple[list[str], list[list[str]]]:
    """The names, and the values of each field. An empty field is one empty cell."""
    count = next(
        (i for i, cell in enumerate(cells[3:]) if not cell or to_number(cell) is not None), 0
    )
    names, rest = cells[3 : 3 + count], cells[3 + count :]
    fields: list[list[str]] = []
    while count and rest and len(fields) < len(_FIELDS):
        if rest[0] and len(rest) < count:
            return names, []  # it was cut off
        fields.append(rest[:count] if rest[0] else [""] * count)
        rest = rest[count if rest[0] else 1 :]
    while fields and not fields[-1][0]:
        fields.pop()
    return names, fields


def _blocks(
    path: Path, encoding: str, joints: list[str], count: int, notes: list[str]
) -> Iterator[Cells]:
    skipped = 0
    with path.open(encoding=encoding, errors="replace") as stream:
        lines = enumerate(stream, 1)
        while block := list(islice(lines, _BLOCK)):
            places, rows = [], []
            for place, line in block:
                cells = _cells(line)
                names, fields = _split(cells) if _ROW.match(",".join(cells)) else ([], [])
                if len(fields) >= count and set(joints) <= set(names):
                    order = [names.index(joint) for joint in joints]
                    values = (field[index] for field in fields[:count] for index in order)
                    rows.append([f"{cells[0]}.{cells[1]:0>9}", *values])
                    places.append(place)
                else:
                    skipped += any(cells)
            yield Cells(places, rows)
    if skipped:
        notes.append(f"{skipped} lines are no whole message of these joints, and were left out")
