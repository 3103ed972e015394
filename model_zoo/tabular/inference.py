"""Decides what each column of a training table is, and measures the numeric ones."""

from __future__ import annotations

import dataclasses
import math
import random
import statistics

from absl import logging

from model_zoo.tabular import cells, survey
from model_zoo.tabular.examples import Reader, labelled
from model_zoo.tabular.schema import Column, Options, Schema
from model_zoo.tabular.survey import MOST_VALUES, Survey
from model_zoo.tabular.table import Table

_MOST_NUMBERED_CLASSES = 20
_SAMPLE = 1000
_FEW_ROWS = 20  # Too few to tell an identifier from a category or a quantity.


def infer(table: Table, label: str, options: Options) -> tuple[Schema, Reader]:
    """Returns the schema of `table`, and the reader of its examples."""
    target = table.index(label)
    ignored = {table.index(name) for name in options.ignore}
    forced = {table.index(name) for name in options.categorical}
    surveys = survey.survey(table, labelled(table, label, warn=True), options.missing_cells)
    if not surveys[target].values:
        raise ValueError(f"{table.path} has no row with a value in {label!r} to learn from.")
    features = []
    for index, found in enumerate(surveys):
        if index != target and index not in ignored:
            features += _feature(table, found, index in forced)
    features.sort(key=lambda column: column.name)  # So that the columns' order changes nothing.
    draft = _label(table, surveys[target], options, target in forced)

    measures = [_Measure() for _ in range(len(features) + 1)]
    for example in Reader(table, features, draft, options, surveys):
        for measure, value in zip(measures, example.values, strict=True):
            measure.add(value)
    kept = []
    for column, measure in zip(features, measures, strict=False):
        if column.is_number and measure.counts_rows and measure.count >= _FEW_ROWS:
            logging.info("Column %r numbers the rows, so it is left out.", column.name)
        else:
            kept.append(measure.describe(column))
    if not kept:
        raise ValueError(f"{table.path} has no column to predict {label!r} from. Add one.")
    final = _numeric_label(table, draft, measures[-1], options) if draft.is_number else draft
    if len(final.vocabulary or measures[-1].distinct) < 2:
        raise ValueError(f"{label!r} is the same in every row of {table.path}: nothing to learn.")
    schema = Schema(final, kept, measures[-1].rows)
    return schema, Reader(table, kept, final, options, surveys)


def _is_numeric(table: Table, found: Survey) -> bool:
    if found.has_codes or not found.numbers or found.numbers < 3 * found.texts:
        return False
    if found.first_text:
        line, cell = found.first_text
        raise ValueError(
            f"{table.at(line)}: {cell!r} is not a number, unlike {found.numbers} other cells of "
            f"{found.name!r}. Correct it, pass --missing={cell!r} if it stands for no value, or "
            f"pass --categorical={found.name!r} if the column holds codes."
        )
    return True


def _feature(table: Table, found: Survey, forced: bool) -> list[Column]:
    """Returns the column, or nothing if it is of no use."""
    if not found.values:
        return []
    if not found.name:
        reason = "has no name in the header"
    elif not forced and _is_numeric(table, found):
        return [Column(found.name, True)]
    elif not forced and found.dates > (found.texts + found.numbers) / 2:
        reason = "holds dates (add the parts that matter, such as the month, as columns)"
    elif not forced and not found.repeats and len(found.values) >= _FEW_ROWS:
        reason = "never repeats a value, like an identifier (--categorical keeps it)"
    else:
        if not forced and found.numbers and found.first_text:
            line, cell = found.first_text
            logging.warning(
                "%s: %r has both numbers and text, such as %r, so it is read as categories. If "
                "that text stands for no value, pass it in --missing.",
                *(table.at(line), found.name, cell),
            )
        listed = sorted(found.values) if len(found.values) <= MOST_VALUES else None
        return [Column(found.name, False, listed)]
    logging.warning("Column %r %s, so it is left out.", found.name, reason)
    return []


def _label(table: Table, found: Survey, options: Options, forced: bool) -> Column:
    if options.task == "regression" or (not forced and _is_numeric(table, found)):
        return Column(found.name, True)
    if len(found.values) > MOST_VALUES or (not found.repeats and len(found.values) >= _FEW_ROWS):
        line, cell = found.first_text or (min(found.values.values()), next(iter(found.values)))
        raise ValueError(
            f"{table.at(line)}: the label {found.name!r} holds text, such as {cell!r}, with too "
            "many different values to be classes. Choose another --label, or write it as numbers."
        )
    spellings: dict[str, str] = {}
    for value, line in found.values.items():
        if (other := spellings.setdefault(value.casefold(), value)) != value and not forced:
            raise ValueError(
                f"{table.at(line)} has the class {value!r}, and line {found.values[other]} has "
                f"{other!r}. Spell them alike, or pass --categorical={found.name!r} if they differ."
            )
    return Column(found.name, False, sorted(found.values))


def _numeric_label(table: Table, draft: Column, measure: _Measure, options: Options) -> Column:
    values = sorted(measure.distinct)
    few = len(values) <= min(_MOST_NUMBERED_CLASSES, measure.count / 3)
    like_classes = len(values) == 2 or (few and all(value.is_integer() for value in values))
    if options.task is None and len(values) > 2 and like_classes:
        logging.warning(
            "%r holds %d different whole numbers, which are taken as classes. If it is a quantity, "
            "pass --task=regression.",
            *(draft.name, len(values)),
        )
    if options.task == "regression" or (options.task is None and not like_classes):
        return measure.describe(draft)
    if len(values) > MOST_VALUES:
        raise ValueError(
            f"{draft.name!r} has over {MOST_VALUES} different values in {table.path}, too many "
            "for classes. Pass --task=regression."
        )
    return dataclasses.replace(draft, vocabulary=[cells.class_name(value) for value in values])


class _Measure:
    """A column's running mean and variance, and a uniform sample of its values."""

    def __init__(self) -> None:
        self.rows = self.count = 0
        self.counts_rows = True
        self.distinct: set[float] = set()
        self._mean = self._squares = self._last = 0.0
        self._sample: list[float] = []
        self._random = random.Random(0)

    def add(self, value: float | str) -> None:
        self.rows += 1
        if isinstance(value, str) or math.isnan(value):
            return
        self.counts_rows = self.counts_rows and (not self.count or value == self._last + 1)
        self.count, self._last = self.count + 1, value
        change = value - self._mean
        self._mean += change / self.count
        self._squares += change * (value - self._mean)
        if len(self.distinct) <= MOST_VALUES:
            self.distinct.add(value)
        if len(self._sample) < _SAMPLE:
            self._sample.append(value)
        elif (slot := int(self._random.random() * self.count)) < _SAMPLE:
            self._sample[slot] = value

    def describe(self, column: Column) -> Column:
        if not self.count:
            return column
        cuts = statistics.quantiles(self._sample * 2, n=10, method="inclusive")
        return dataclasses.replace(
            column,
            mean=self._mean,
            deviation=math.sqrt(self._squares / self.count) or 1.0,
            deciles=sorted(set(cuts)),
            has_gaps=self.count < self.rows,
        )
