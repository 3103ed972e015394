"""Reads the variables in a checkpoint, wherever it lies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator import files

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


@contextlib.contextmanager
def open_checkpoint(prefix: str) -> Iterator[Any]:
    """Yields a CheckpointReader. `tf.train.load_checkpoint` fails on "run[1]" and on ram://."""
    with files.glob_safe(prefix) as readable:
        yield tf.compat.v1.train.NewCheckpointReader(readable)


def variable_shapes(prefix: str) -> dict[str, list[int]]:
    with open_checkpoint(prefix) as reader:
        return dict(sorted(reader.get_variable_to_shape_map().items()))


def variable_value(prefix: str, name: str) -> Any:
    with open_checkpoint(prefix) as reader:
        return reader.get_tensor(name)
