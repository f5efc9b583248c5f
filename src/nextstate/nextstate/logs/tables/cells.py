"""Numbers and times from the text of a column, in any locale."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from pydantic_core import from_json

from nextstate.core.arrays import Array
from nextstate.logs.tables.dates import DateReader

_WORDS = dict.fromkeys(("", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--"), np.nan)
_WORDS |= {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "yes": 1.0, "no": 0.0}
_FRACTION = re.compile(r"[-+\u2212]?[\d.,]*([.,])\d+(?:[eE][-+]?\d+)?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_TIDY = str.maketrans({"\u2212": "-", "\xa0": None, "\u202f": None, "'": None, "\u2019": None})


class BadCellError(Exception):
    """A cell holds no number."""

    def __init__(self, row: int) -> None:
        self.row = row


def plain_numbers(text: str) -> Array | None:
    """The numbers in a JSON list, or None. Pydantic's parser is exact, and faster than NumPy's."""
    try:
        return np.array(from_json(text), dtype=float)
    except (ValueError, TypeError, OverflowError):
        return None


def find_decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell in which it cannot be a thousands separator."""
    for cell in map(str.strip, cells):
        if len(cell) < 64 and (found := _FRACTION.fullmatch(cell)):
            mark = found[1]
            if cell.count(mark) == 1 and not _GROUPED[mark].fullmatch(cell):
                return mark
    return None


def to_number(cell: str, mark: str = ".") -> float | None:
    """A cell's value: NaN where it says that there is none, and None where it is no number."""
    text = cell.strip().translate(_TIDY).lower()
    if text in _WORDS:
        return _WORDS[text]
    separator = "," if mark == "." else "."
    if separator in text:
        if not _GROUPED[separator].fullmatch(text):
            return None
        text = text.replace(separator, "")
    try:
        return None if "_" in text else float(text.replace(mark, "."))
    except ValueError:
        return None


class NumberColumn:
    """Parses one column block by block. Its own cells settle its decimal mark, if they can."""

    accepted = "a number. Accepted: numbers with one kind of decimal mark, or an empty cell"

    def __init__(self, usual_mark: str) -> None:
        self._usual_mark = usual_mark
        self._mark: str | None = None

    def parse(self, cells: Sequence[str]) -> Array:
        """Shape (N,)."""
        self._mark = self._mark or find_decimal_mark(cells[:200])
        mark = self._mark or self._usual_mark
        text = "\n".join(cell or "NaN" for cell in cells) if "" in cells else "\n".join(cells)
        if not any(odd in text for odd in ("," if mark == "." else ".", "_")):
            text = text.replace(",", ".")
            values = plain_numbers("[" + text.replace("\n", ",") + "]")
            if values is not None and values.shape == (len(cells),):
                return values
            with suppress(ValueError):
                return np.array(text.split("\n"), dtype=float).reshape(len(cells))
        self._mark = self._mark or find_decimal_mark(cells)
        numbers = [to_number(cell, self._mark or mark) for cell in cells]
        if None in numbers:
            raise BadCellError(numbers.index(None))
        return np.array(numbers, dtype=float)


class TimeColumn(NumberColumn):
    """A column of numbers, or of dates, which become seconds since the first."""

    accepted = "a time. Accepted: numbers, or dates such as 2026-01-31 12:00:00.010, or 12:00:00.01"

    def __init__(self, usual_mark: str) -> None:
        super().__init__(usual_mark)
        self.dated = False
        self._dates = DateReader()

    def parse(self, cells: Sequence[str]) -> Array:
        """Shape (N,)."""
        self.dated = self.dated or ":" in next(filter(str.strip, cells), "")
        if not self.dated:
            return super().parse(cells)
        seconds = [self._dates.seconds(cell) if cell.strip() else np.nan for cell in cells]
        if None in seconds:
            raise BadCellError(seconds.index(None))
        return np.array(seconds, dtype=float)
