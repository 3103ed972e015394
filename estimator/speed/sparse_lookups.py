"""Finds the sparse lookups of feature columns in a step, with their gradients.

Embedding columns and linear models all come down to `safe_embedding_lookup_sparse`, which drops
negative ids, gives each empty row the id 0, reads the distinct ids' vectors, combines them by row
and zeroes the rows that were empty.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import NamedTuple

import tensorflow as tf

from estimator.speed.patterns import (
    Mismatch,
    constant,
    made_by,
    require,
    sizes,
    slice_of,
    source,
    unreshaped,
    users,
)
from hooks import tf_private

COMBINERS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
# These turn each value into another, whatever it is. The number is that of their input.
_CONVERSIONS = {"StringToHashBucketFast": 0, "LookupTableFindV2": 1, "AsString": 0, "Cast": 0}


class Ids(NamedTuple):
    """The parts of a sparse matrix."""

    indices: tf.Tensor
    values: tf.Tensor
    shape: tf.Tensor


class Cells(NamedTuple):
    """A feature with one value a row. Those that are not `blank` become `ids` by the `steps`."""

    column: tf.Tensor
    blank: tf.Tensor
    filled: tf.Tensor  # What the steps begin with.
    steps: list[tf.Operation]
    ids: tf.Tensor


class Gradient(NamedTuple):
    of_result: tf.Tensor
    of_vectors: tf.Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Lookup:
    ids: Ids  # Negative ones included.
    distinct: tf.Tensor
    vectors: tf.Tensor  # One for each of `distinct`, however the table is kept.
    combiner: str
    result: tf.Tensor
    gradient: Gradient | None


def match(fill: tf.Operation, step: set[tf.Operation]) -> Lookup:
    """Returns the lookup around a SparseFillEmptyRows. Raises Mismatch."""
    require(constant(fill.inputs[3]) == 0 and not tf_private.in_v1_control_flow(fill))
    require(fill.outputs[1].dtype in (tf.int32, tf.int64) and not fill.control_inputs)
    unique = _only(users(fill.outputs[1], "Unique"), step)
    combine = _only(users(unique.outputs[1], *COMBINERS), step)
    vectors, places, rows = combine.inputs
    matrix, key = slice_of(_uncast(rows))
    require(places is unique.outputs[1] and matrix is fill.outputs[0] and key == [":", 0])
    require(vectors.shape.rank == 2 and vectors.shape[1] and vectors.dtype == tf.float32)

    select = _only(users(combine.outputs[0], "Select"), step)
    is_empty, zeros, combined = select.inputs
    column = made_by(made_by(is_empty, "Tile").inputs[0], "Reshape")
    require(column.inputs[0] is fill.outputs[2] and constant(column.inputs[1]) == [-1, 1])
    require(combined is combine.outputs[0] and _is_zeros(zeros))

    gradient = None
    with contextlib.suppress(Mismatch):
        gradient = _gradient(combine, is_empty, step)
    ids = _unpruned(Ids(*fill.inputs[:3]))
    return Lookup(ids, unique.outputs[0], vectors, combine.type, select.outputs[0], gradient)


def cells_behind(ids: Ids) -> Cells:
    """Returns the dense column that `ids` were made from. Raises Mismatch."""
    test = made_by(made_by(ids.indices, "Where").inputs[0], "NotEqual")
    column, blank = test.inputs
    require(sizes(column.shape)[1:] == [1] and blank.shape.rank == 0)
    if constant(ids.shape) != sizes(column.shape):
        require(made_by(ids.shape, "Shape").inputs[0] is column)
    steps, values = [], ids.values
    while (op := values.op).type in _CONVERSIONS and not op.control_inputs:
        values = op.inputs[_CONVERSIONS[op.type]]
        require(all(each is values or each.shape.rank == 0 for each in op.inputs))
        steps.append(op)
    taken_from, places = made_by(values, "GatherNd").inputs
    require(taken_from is column and places is ids.indices)
    return Cells(column, blank, values, steps, ids.values)


def _only(ops: list[tf.Operation], step: set[tf.Operation]) -> tf.Operation:
    ops = [op for op in ops if op in step]
    require(len(ops) == 1 and not ops[0].control_inputs)
    return ops[0]


def _uncast(tensor: tf.Tensor) -> tf.Tensor:
    while tensor.op.type == "Cast" and tensor.dtype in (tf.int32, tf.int64):
        tensor = tensor.op.inputs[0]
    return tensor


def _is_zeros(tensor: tf.Tensor) -> bool:
    if tensor.op.type == "Fill":
        return constant(tensor.op.inputs[1]) == 0
    return tensor.op.type == "ZerosLike" or (
        tensor.op.type == "Const" and not tf.get_static_value(tensor).any()
    )


def _gradient(combine: tf.Operation, is_empty: tf.Tensor, step: set[tf.Operation]) -> Gradient:
    vectors, places, rows = combine.inputs
    op = _only(users(places, f"{combine.type}Grad"), step)
    require(op.inputs[1] is places and op.inputs[2] is rows)
    shape, key = slice_of(op.inputs[3])
    require(key == [0] and made_by(shape, "Shape").inputs[0] is vectors)
    masked = op.inputs[0]
    if masked.op.type == "Identity":  # An optimizer makes it wait for the Select's other gradient.
        waited = [earlier for gate in masked.op.control_inputs for earlier in gate.control_inputs]
        require(all(each.type == "Select" and each.inputs[0] is is_empty for each in waited))
        require(all(gate.type == "NoOp" for gate in masked.op.control_inputs))
        masked = masked.op.inputs[0]
    mask, zeros, of_result = made_by(masked, "Select").inputs
    require(mask is is_empty and _is_zeros(zeros))
    return Gradient(unreshaped(of_result), op.outputs[0])


def _unpruned(ids: Ids) -> Ids:
    """Goes back to before the negative ids were dropped, and before reshapes that keep the rows."""
    indices, values = (made_by(part, "GatherV2") for part in ids[:2])
    kept = made_by(values.inputs[1], "Reshape")
    require(indices.inputs[1] is values.inputs[1] and constant(kept.inputs[1]) == [-1])
    require(constant(indices.inputs[2]) == constant(values.inputs[2]) == 0)
    test = made_by(made_by(kept.inputs[0], "Where").inputs[0], "GreaterEqual")
    require(test.inputs[0] is values.inputs[0] and constant(test.inputs[1]) == 0)
    ids = Ids(*map(source, (indices.inputs[0], values.inputs[0], ids.shape)))
    require(ids.shape.shape.as_list() == [2] if ids.shape.shape.rank else False)
    with contextlib.suppress(Mismatch):
        while True:
            reshape = made_by(ids.indices, "SparseReshape")
            indices, shape, wanted = reshape.inputs
            require(ids.shape is reshape.outputs[1] and shape.shape.rank and shape.shape[0] == 2)
            require(_first_of(wanted) == _first_of(shape))
            ids = Ids(source(indices), ids.values, source(shape))
    return ids


def _first_of(vector: tf.Tensor) -> str | int:
    """Returns a vector's first number, or the name of the vector that it is taken from."""
    vector = source(_uncast(source(vector)))
    if values := constant(vector):
        return values[0]
    if vector.op.type != "Pack":
        return vector.name
    first = _uncast(vector.op.inputs[0])
    if first.op.type == "Prod":
        whole, begin, size = made_by(first.op.inputs[0], "Slice").inputs
        require(constant(begin) == [0] and constant(size) == [1])
    else:
        whole, key = slice_of(first)
        require(key == [0])
    return _first_of(whole)
