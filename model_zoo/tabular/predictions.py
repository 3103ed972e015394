"""Writes rows and their predictions as a CSV file that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from model_zoo.tabular import cells, feeding
from model_zoo.tabular.examples import Example, Reader
from model_zoo.tabular.schema import Schema

# A formula, or what a spreadsheet would turn into a number, a date or a time: 007, 1E5, 3-4.
_NOT_KEPT = re.compile(
    r"[=+\-@\t\r\uff1d\uff0b\uff0d\uff20].*|\d+([-/:]\d+)+|[\d.]+e\d+", re.I | re.S
)


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run or change."""
    changes = _NOT_KEPT.fullmatch(cell) or cells.is_code(cell)
    meant = cells.is_plain_number(cell) or cells.is_date(cell)
    return f"'{cell}" if changes and not meant else cell


def write(
    path: str,
    predict: Callable[[dict[str, Any]], dict[str, np.ndarray]],
    schema: Schema,
    reader: Reader,
    examples: Iterable[Example],
) -> None:
    """Writes the named columns of each example, and then its prediction."""
    names, classes = reader.table.names, schema.label.vocabulary
    shown = [index for index, name in enumerate(names) if name]
    added = ["prediction", "probability"] if classes else ["prediction"]
    while set(added) & set(names):
        added = [f"model_{name}" for name in added]
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    # Excel reads UTF-8 only after a byte-order mark.
    with open(f"{path}.partial", "w", encoding="utf-8-sig", newline="") as file:
        # Quotes keep a cell whole where the spreadsheet's own delimiter is a semicolon.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*(as_text(names[index]) for index in shown), *added])
        for chunk, arrays in feeding.batches(examples, schema.features):
            found = predict(dict(zip(schema.input_names(), arrays, strict=True)))
            for example, answer in zip(chunk, _answers(found, classes), strict=True):
                read = dict(zip(reader.indices, example.values, strict=True))
                row = [_cell(read.get(index, example.cells[index])) for index in shown]
                writer.writerow([*row, *answer])
    os.replace(f"{path}.partial", path)


def _answers(found: dict[str, np.ndarray], classes: list[str] | None) -> list[list[Any]]:
    if classes is None:
        return [[float(f"{value:.7g}")] for value in found["predictions"][:, 0]]
    return [
        [as_text(classes[p.argmax()]), round(float(p.max()), 6)] for p in found["probabilities"]
    ]


def _cell(value: float | str) -> Any:
    if isinstance(value, str):
        return as_text(value)
    return "" if math.isnan(value) else int(value) if value.is_integer() else value
