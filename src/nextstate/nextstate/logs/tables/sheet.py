"""A header and rows of cells, whatever file they came from, and the numbers in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.blocks import Blocks, Budget
from nextstate.logs.tables.cells import BadCellError, NumberColumn, TimeColumn


@dataclass(frozen=True)
class Cells:
    """Rows as text, each at least as long as the header."""

    places: Sequence[int]  # the line or record that each came from
    rows: Sequence[Sequence[str]]


@dataclass
class Sheet:
    """A table whose rows can be read once."""

    path: Path
    header: list[str]
    first_rows: list[list[str]]  # a sample
    blocks: Iterator[Array | Cells]  # an array where every cell was a plain number
    place: str = "line"  # what ``Cells.places`` count
    decimal_mark: str = "."
    notes: list[str] = field(default_factory=list)
    in_torque: set[str] = field(default_factory=set)  # signals whose header made them torques
    joint_names: list[str] = field(default_factory=list)  # of its matrices' columns, if it says
    dated: bool = False  # whether the time column proved to hold dates or times of day

    def read(self, groups: Mapping[str, Sequence[int | None]]) -> dict[str, Array]:
        """An array for each group of columns; None gives NaN. The group "time" may hold dates."""
        parsers = {
            column: NumberColumn(self.decimal_mark)
            for columns in groups.values()
            for column in columns
            if column is not None
        }
        clock = TimeColumn(self.decimal_mark)
        parsers |= {column: clock for column in groups.get("time", ()) if column is not None}
        budget = Budget(self.path)
        piles = {name: Blocks(budget) for name in groups}
        count = 0
        for block in self.blocks:
            values = block if isinstance(block, np.ndarray) else self._parse(block, parsers)
            for name, columns in groups.items():
                chosen = values[:, [column or 0 for column in columns]]
                chosen[:, [column is None for column in columns]] = np.nan
                piles[name].put(count, chosen)
            count += len(values)
        if not count:
            raise InputError(f"{self.path}: has a header but no rows")
        self.dated = clock.dated
        rows = np.arange(count)
        return {name: piles[name].drain(rows, list(range(len(groups[name])))) for name in groups}

    def _parse(self, block: Cells, parsers: Mapping[int, NumberColumn]) -> Array:
        values = np.empty((len(block.rows), len(self.header)), order="F")
        columns = list(zip(*block.rows, strict=False))
        for column, parser in parsers.items() if block.rows else ():
            try:
                values[:, column] = parser.parse(columns[column])
            except BadCellError as error:
                raise InputError(
                    f"{self.path}, {self.place} {block.places[error.row]}, column "
                    f"{self.header[column]!r}: {columns[column][error.row][:60]!r} is not "
                    f"{parser.accepted}"
                ) from error
        return values
