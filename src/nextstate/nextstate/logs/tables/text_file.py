"""Opens a table of separated values: finds its encoding, separator and header."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.files import encoding_of
from nextstate.logs.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_TITLE_ROWS
from nextstate.logs.tables.cells import find_decimal_mark, plain_numbers, to_number
from nextstate.logs.tables.sheet import Cells, Sheet
from nextstate.logs.units import find_unit

if TYPE_CHECKING:
    from _csv import Reader

Recognizer = Callable[[str], bool]  # whether a cell names a column that is wanted

_SEPARATORS = (",", ";", "\t", "|", " ")
_BLOCK = 1 << 20  # characters parsed at once
_SAMPLE_ROWS = 50
_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
    b"#ROSBAG": "a ROS bag from before 2010",
    b"version https://git-lfs": "a Git LFS pointer in place of the data",
}


def text_encoding(path: Path) -> str:
    """The encoding of a file that must be text."""
    with path.open("rb") as stream:
        start = stream.read(1 << 16) + stream.readline(MAX_LINE_BYTES)
        start += stream.read(-len(start) % 4)  # whole characters, also in UTF-16 and UTF-32
    other = next((name for mark, name in _OTHER_FORMATS.items() if start.startswith(mark)), None)
    if other or (encoding := encoding_of(start)) is None:
        raise InputError(
            f"{path}: this is {other or 'not text'}. Accepted: a bag, or a table saved as CSV "
            "or JSON"
        )
    return encoding


def open_text(path: Path, wanted: Recognizer) -> Sheet:
    """The header is the line that names most of the wanted columns."""
    texts = _texts(path)
    start = next(texts, "")
    while start.count("\n") < 2 * MAX_TITLE_ROWS and len(start) < 4 * _BLOCK:
        if not (more := next(texts, "")):
            break
        start += more
    lines = start.split("\n")
    line, separator, header = _find_header(path, lines, wanted)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}: has {len(header)} columns; up to {MAX_COLUMNS} are accepted")
    body = _Body(path, separator, header)
    filled = (i for i in range(line + 1, len(lines)) if body.is_row(_split(lines[i], separator)))
    sample = {i: _split(lines[i], separator) for i in islice(filled, _SAMPLE_ROWS)}
    if sample and _is_units_row(units := sample[min(sample)]):
        line = min(sample)
        del sample[line]
        units = [unit.strip(" ()[]-") for unit in units + [""] * len(header)]
        header = [f"{name} [{u}]" if u else name for name, u in zip(header, units, strict=False)]
    rows = list(sample.values())
    # Spreadsheets separate by semicolons in the places where the comma is the decimal mark.
    guess = "," if separator == ";" and any("," in "".join(row) for row in rows) else "."
    body.decimal_mark = find_decimal_mark(chain.from_iterable(rows)) or guess
    blocks = body.blocks(chain(["\n".join(lines[line + 1 :])], texts), line + 2)
    return Sheet(path, header, rows, blocks, decimal_mark=body.decimal_mark, notes=body.notes)


def _texts(path: Path) -> Iterator[str]:
    """The file in pieces that end with a line, outside any quotes."""
    with path.open(encoding=text_encoding(path), errors="replace") as stream:
        while text := stream.read(_BLOCK):
            text += stream.readline(MAX_LINE_BYTES)
            if len(text) - text.rfind("\n") > MAX_LINE_BYTES:
                raise InputError(
                    f"{path}: has a line longer than the {MAX_LINE_BYTES >> 20} MB that are "
                    "accepted. A table has one row on each line."
                )
            quotes = text.count('"')
            for _ in range(20):
                if quotes % 2 == 0:
                    break
                line = stream.readline(MAX_LINE_BYTES)
                text, quotes = text + line, quotes + line.count('"')
            yield text.rstrip("\0\x1a")  # left by power loss, and by DOS


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(_reader(line, separator), [])
    except csv.Error:
        return []


def _reader(text: str, separator: str) -> "Reader":
    lines = map(str.strip, io.StringIO(text)) if separator == " " else io.StringIO(text)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _names(line: str, separator: str) -> list[str]:
    names = [name.strip() for name in _split(line.lstrip("#% \ufeff"), separator)]
    while names and not names[-1]:
        names.pop()
    return names


def _is_number(cell: str) -> bool:
    return any(c.isdigit() for c in cell) and to_number(cell.replace(",", ".")) is not None


def _find_header(path: Path, lines: list[str], wanted: Recognizer) -> tuple[int, str, list[str]]:
    filled = list(islice((i for i, line in enumerate(lines) if line.strip()), MAX_TITLE_ROWS + 1))
    if not filled:
        raise InputError(f"{path}: is empty. Accepted: a header row, then a row for each sample")
    best: tuple[int, int, str, list[str]] = (0, 0, "", [])
    for line in filled:
        for separator in _SEPARATORS:
            names = _names(lines[line], separator)[: MAX_COLUMNS + 1]
            score = sum(wanted(name) for name in names if not _is_number(name))
            if separator == " " and any(other in lines[line] for other in _SEPARATORS[:-1]):
                score = 0  # a title that mentions the columns
            if score and score >= best[0] and (score > best[0] or _under_title(best, lines, line)):
                best = (score, line, separator, names)
        if best[0] > 1 and line > best[1] + 3 and _is_data(_split(lines[line], best[2])):
            break
    return best[1:] if best[0] else _guess_header(lines, filled)


def _under_title(best: tuple[int, int, str, list[str]], lines: list[str], line: int) -> bool:
    """Whether the best header so far was a title, as no data came between it and this line."""
    between = lines[best[1] + 1 : line]
    return line > best[1] and not any(_is_data(_split(text, best[2])) for text in between)


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(_is_number, cells)) > sum(map(bool, cells))


def _guess_header(lines: list[str], filled: list[int]) -> tuple[int, str, list[str]]:
    """With no wanted name in sight: the line above the numbers, or else the columns' numbers."""
    last = lines[filled[-1]]
    separator = next((s for s in ";\t|, " if s in last.strip()), ",")
    first = next((i for i in filled if _is_data(_split(lines[i], separator))), None)
    if first is None:
        return filled[0], separator, _names(lines[filled[0]], separator)
    width = len(_names(lines[first], separator))
    for line in reversed(filled[: filled.index(first)]):
        if len(names := _names(lines[line], separator)) == width:
            return line, separator, names
    return first - 1, separator, [str(column + 1) for column in range(width)]


def _is_units_row(cells: list[str]) -> bool:
    return any(map(find_unit, cells)) and not any(map(_is_number, cells))


class _Body:
    """The rows under a header."""

    def __init__(self, path: Path, separator: str, header: list[str]) -> None:
        self.decimal_mark = "."
        self.notes: list[str] = []
        self._path = path
        self._separator = separator
        self._header = header
        self._short: tuple[int, int] | None = None  # line and length of a row that may be the last

    def is_row(self, cells: list[str]) -> bool:
        """Whether cells are data, and not blank, a comment, or the header again."""
        if not cells or cells[0].startswith("#"):
            return False
        again = self._header[-1:] == [name.strip() for name in cells[-1:]] and not _is_data(cells)
        return any(map(str.strip, cells)) and not again

    def blocks(self, texts: Iterator[str], line: int) -> Iterator[Array | Cells]:
        """The rows, starting at a line of the file."""
        for text in texts:
            values = None if self._short else self._plain(text)
            yield self._cells(text, line) if values is None else values
            line += text.count("\n")
        if self._short:
            self.notes.append(f"the table ends in an incomplete row, line {self._short[0]}")

    def _plain(self, text: str) -> Array | None:
        """The quick way, for rows of nothing but numbers."""
        if any(odd in text for odd in '"[') or self._separator == " ":
            return None
        if self._separator != ",":
            if ("." if self.decimal_mark == "," else ",") in text:
                return None
            text = text.replace(",", ".").replace(self._separator, ",")
        values = plain_numbers("[[" + text.strip("\n").replace("\n", "],[") + "]]")
        return values if values is not None and values.shape[1:] == (len(self._header),) else None

    def _cells(self, text: str, first_line: int) -> Cells:
        places, rows = [], []
        width = len(self._header)
        reader = _reader(text, self._separator)
        try:
            for cells in filter(self.is_row, reader):
                line = first_line + reader.line_num - 1
                if len(cells) < width:
                    # A kill cuts the last row, and people add remarks under a table.
                    if self._short and _is_data(cells):
                        raise self._ragged(*self._short)
                    self._short = self._short or (line, len(cells))
                elif self._short or any(map(str.strip, cells[width:])):
                    raise self._ragged(*(self._short or (line, len(cells))))
                else:
                    places.append(line)
                    rows.append(cells)
        except csv.Error as error:
            line = first_line + reader.line_num - 1
            raise InputError(f"{self._path}, line {line}: {error}; check the quotes") from error
        return Cells(places, rows)

    def _ragged(self, line: int, length: int) -> InputError:
        commas = self._separator == "," and length > len(self._header)
        return InputError(
            f"{self._path}, line {line}: {length} cells under a header of {len(self._header)}. "
            + ("Decimal commas need quotes, or semicolons between cells." if commas else "")
            + ("" if commas else "Every row needs a cell for each column, even an empty one.")
        )
