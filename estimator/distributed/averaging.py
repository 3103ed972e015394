"""Puts the exchange among synchronous workers into a step, between gradients and updates."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from estimator.distributed.towers import aggregated_writes
from estimator.graphs import gradients
from hooks import tf_private
from hooks.protocol import StepGraph
from hooks.support import graph_walk

_MOST_PARTS, _LEAST_PART_BYTES, _MOST_PADDING = 4, 2 << 20, 1.1


def install(step: StepGraph, average: Callable[..., list[np.ndarray]], has_strategy: bool) -> int:
    """`average(number, dense, rows, *tensors)` makes the nth exchange, with dense tensors first.

    A large set of gradients goes in parts, each while the backward pass makes the next. Returns how
    many parts that is.
    """
    in_step = graph_walk.ancestors([step.train_op])
    all_found = gradients.find(step.train_op.graph)
    if has_strategy:
        _refuse_aggregation(in_step, all_found)
    numbers, chain, count = itertools.count(), list[tf.Operation](), 1
    for found in all_found:
        rows = gradients.rows_behind(found, step.inputs) if step.rows is None else step.rows
        parts = _parts(found.dense) if len(all_found) == 1 else [found.dense]
        chained, count = all(tensor.op in in_step for tensor in found.tensors()), len(parts)
        means, latest = [], chain[-1:] if chained else []
        for dense in parts:
            sparse = found.tensors()[len(found.dense) :] if dense is parts[-1] else []
            # Run side by side, two exchanges could come in another order on each worker.
            with tf.control_dependencies(latest):
                means += _exchange(functools.partial(average, next(numbers)), rows, dense, sparse)
            latest = [means[-1].op]
        # A worker that found a NaN in one part would leave the others waiting for the next.
        with tf.control_dependencies(latest):
            found.replace([tf.identity(mean) for mean in means] if count > 1 else means)
        chain += latest if chained else []
    if chain:  # A step that another worker calls off must change nothing.
        for op in in_step - graph_walk.ancestors(chain[:1]):
            if graph_walk.variables_written(op) and not tf_private.in_v1_control_flow(op):
                tf_private.run_after(op, chain[:1])
    return count


def _parts(dense: list[tf.Tensor]) -> list[list[tf.Tensor]]:
    """Every exchange is as long as the longest, so only parts of about one size will do."""
    sizes = [(tensor.shape.num_elements() or 0) * tensor.dtype.size for tensor in dense]
    if not all(tensor.shape.is_fully_defined() for tensor in dense):
        return [dense]
    for count in range(min(_MOST_PARTS, sum(sizes) // _LEAST_PART_BYTES), 1, -1):
        parts: list[list[tf.Tensor]] = []
        room, left = _MOST_PADDING * sum(sizes) / count, -1.0
        for tensor, size in zip(dense, sizes, strict=True):
            if size > left:
                parts.append([])
                left = room
            parts[-1].append(tensor)
            left -= size
        if len(parts) == count and max(sizes) <= room:
            return parts
    return [dense]


def _exchange(
    average: Callable[..., list[np.ndarray]],
    rows: tf.Tensor,
    dense: list[tf.Tensor],
    sparse: list[tf.Tensor],
) -> list[tf.Tensor]:
    own, joined = [*dense, *sparse], functools.partial(average, len(dense))
    types = [tensor.dtype for tensor in own]
    means = tf.nest.flatten(tf.numpy_function(joined, [rows, *own], types, name="all_reduce"))
    for index, (mean, tensor) in enumerate(zip(means, own, strict=True)):
        is_dense = index < len(dense) or not tensor.shape.rank
        mean.set_shape(tensor.shape if is_dense else [None, *tensor.shape[1:]])
    return means


def _refuse_aggregation(step: set[tf.Operation], found: list[gradients.Gradients]) -> None:
    """A variable that is joined on reading, like batch norm's, is each worker's own."""
    saved = {variable.op for variable in v1.global_variables()}
    for variable in aggregated_writes(step, found).values():
        if variable.op in saved and variable.synchronization != tf.VariableSynchronization.ON_READ:
            raise NotImplementedError(
                f"{variable.op.name} has aggregation={variable.aggregation.name}, but workers join "
                "only their gradients, so it would hold the chief's value alone. If that will do, "
                "give it aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA."
            )
