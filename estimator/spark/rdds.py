"""Turns an RDD of examples into a DataFrame, with a column for each part of an example."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator.graph_optimizer.datasets import map_parts, spec_of
from estimator.spark import sessions

_SQL_TYPES = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "float", "U": "string"}


def as_frame(rdd: Any, title: str) -> tuple[Any, Any, list[tf.DType]]:
    """Returns the DataFrame, its columns' names laid out as an example is, and their types."""
    sessions.require_extra()
    from pyspark import RDD
    from pyspark.sql import SparkSession

    if not isinstance(rdd, RDD):
        raise TypeError(f"{title} must be a pyspark RDD; got {rdd!r:.100}.")
    examples = [map_parts(_as_array, example) for example in rdd.take(1)]
    if not examples:
        raise ValueError(f"{title} has no examples. Check its source and its filters.")
    parts = tf.nest.flatten(examples[0])
    names = [f"part {number}" for number in range(len(parts))]
    fields, dtypes = [], []
    for name, part in zip(names, parts, strict=True):
        is_bytes = part.dtype == object and all(isinstance(item, bytes) for item in part.flat)
        kind = "binary" if is_bytes else _SQL_TYPES.get(part.dtype.kind)
        if kind is None:
            raise TypeError(
                f"{title} has {part!r:.100} as {name} of an example. Give numbers, strings or "
                "arrays of them, and no nulls."
            )
        fields.append(f"`{name}` " + "array<" * part.ndim + kind + ">" * part.ndim)
        dtypes.append(tf.float32 if kind == "float" else spec_of(part[None]).dtype)
    rows = rdd.map(_row_maker([dtype.is_floating for dtype in dtypes]))
    frame = SparkSession.builder.getOrCreate().createDataFrame(rows, ", ".join(fields))
    return frame, tf.nest.pack_sequence_as(examples[0], names), dtypes


def _as_array(value: Any) -> np.ndarray:
    array = np.asarray(value.toArray() if hasattr(value, "toArray") else value)
    return np.asarray(value, object) if array.dtype.kind == "S" else array


def _row_maker(floating: list[bool]) -> Callable[[Any], list[Any]]:
    """Its functions name nothing of ours, so the workers that run them load no TensorFlow."""

    def flatten(example: Any) -> list[Any]:
        if hasattr(example, "keys"):
            example = tuple(example[key] for key in sorted(example))
        if isinstance(example, tuple):
            return [leaf for part in example for leaf in flatten(part)]
        return [example.toArray() if hasattr(example, "toArray") else example]

    def plain(value: Any, is_float: bool) -> Any:
        array = np.asarray(value)
        if array.dtype.kind in "OS":  # Fixed-width strings drop trailing zero bytes.
            return np.asarray(value, object).tolist()
        # Spark refuses a whole number in a column of floats.
        return (array.astype(float) if is_float else array).tolist()

    return lambda example: [plain(*pair) for pair in zip(flatten(example), floating, strict=True)]
