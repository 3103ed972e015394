"""One pass over a table that notes what each column's cells look like, in bounded memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable

from model_zoo.tabular import cells
from model_zoo.tabular.table import Row, Table

MOST_VALUES = 1000

Seen = tuple[int, str]  # A line and a cell.


@dataclasses.dataclass
class Survey:
    name: str
    numbers: int = 0
    texts: int = 0
    dates: int = 0
    has_codes: bool = False
    # The line on which each value first appears, for the first MOST_VALUES + 1 of them.
    values: dict[str, int] = dataclasses.field(default_factory=dict)
    repeats: int = 0  # Cells that held a known value, until `values` filled up.
    first_text: Seen | None = None
    # A number that only this decimal mark can read, and one that each mark reads differently.
    needs: dict[str, Seen] = dataclasses.field(default_factory=dict)
    ambiguous: Seen | None = None

    def add(self, line: int, cell: str, missing: Collection[str]) -> None:
        if cell and len(self.values) <= MOST_VALUES:
            self.repeats += cell in self.values
            self.values.setdefault(cell, line)
        if cell.lower() in missing:
            return
        if cell.isascii() and cell.isdigit():
            self.numbers += 1
            self.has_codes = self.has_codes or cells.is_code(cell)
            return
        point = cells.number(cell, ".")
        if point is not None and "." in self.needs:  # Nothing more to learn from this column.
            self.numbers += 1
            return
        comma = cells.number(cell, ",")
        if point is None and comma is None:
            self.texts += 1
            self.dates += cells.is_date(cell)
            self.first_text = self.first_text or (line, cell)
            return
        self.numbers += 1
        if point is None or comma is None:
            self.needs.setdefault("," if point is None else ".", (line, cell))
        elif point != comma:
            self.ambiguous = self.ambiguous or (line, cell)


def survey(table: Table, rows: Iterable[Row], missing: Collection[str]) -> list[Survey]:
    found = [Survey(name) for name in table.names]
    for line, row in rows:
        for column, cell in zip(found, row, strict=True):
            column.add(line, cell, missing)
    return found


def decimal_marks(table: Table, numeric: list[Survey], given: str | None) -> dict[str, str]:
    """Returns each column's decimal mark: the one it shows, or else the one its neighbours show."""
    shown = {mark for column in numeric for mark in column.needs}
    marks = {}
    for column in numeric:
        if given is None and len(column.needs) > 1:
            (line, cell), (other_line, other) = sorted(column.needs.values())
            raise ValueError(
                f"{table.at(other_line)}: {column.name!r} has {other!r}, but line {line} has "
                f"{cell!r}. Use one decimal mark in the whole column."
            )
        options = {given} if given else set(column.needs) or shown
        # A file with commas between its cells has points in its numbers, unless it shows otherwise.
        usual = table.delimiter != ";" and "," not in shown
        if (
            len(options) != 1
            and column.ambiguous
            and not (usual and "," not in column.ambiguous[1])
        ):
            line, cell = column.ambiguous
            readings = " or ".join(f"{cells.number(cell, mark):g}" for mark in cells.MARKS)
            raise ValueError(
                f"{table.at(line)}: {cell!r} in {column.name!r} could be {readings}. Say which "
                "mark starts the decimals, with --decimal=. or --decimal=,"
            )
        marks[column.name] = next(iter(options)) if len(options) == 1 else "."
    return marks
