"""Puts the exchange among synchronous workers into a step, between gradients and updates."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from estimator.distributed.towers import aggregated_writes
from estimator.graphs import gradients
from estimator.speed import gradient_parts
from hooks import tf_private
from hooks.protocol import StepGraph
from hooks.support import graph_walk


def install(
    step: StepGraph, average: Callable[..., list[np.ndarray]], *, has_strategy: bool, optimize: bool
) -> int:
    """`average(number, dense, rows, *tensors)` makes the nth exchange, with dense tensors first.

    With `optimize`, a large set of gradients goes in parts. Returns how many parts that is.
    """
    in_step = graph_walk.ancestors([step.train_op])
    all_found = gradients.find(step.train_op.graph)
    if has_strategy:
        _refuse_aggregation(in_step, all_found)
    may_split = optimize and len(all_found) == 1
    chain, count = list[tf.Operation](), 1
    for number, found in enumerate(all_found):
        rows = gradients.rows_behind(found, step.inputs) if step.rows is None else step.rows
        parts = gradient_parts.split(found.dense) if may_split else [found.dense]
        chained, count = all(tensor.op in in_step for tensor in found.tensors()), len(parts)
        # Run side by side, two exchanges could come in another order on each worker.
        with tf.control_dependencies(chain[-1:] if chained else []):
            if count > 1:
                means, last = _exchange_in_parts(average, rows, parts, found.sparse)
            else:
                whole = functools.partial(average, number)
                means = _exchange(whole, rows, found.dense, found.sparse)
                last = means[0].op
        found.replace(means)
        chain += [last] * chained
    if chain:  # A step that another worker calls off must change nothing.
        for op in in_step - graph_walk.ancestors(chain[:1]):
            if graph_walk.variables_written(op) and not tf_private.in_v1_control_flow(op):
                tf_private.run_after(op, chain[:1])
    return count


def _exchange_in_parts(
    average: Callable[..., list[np.ndarray]],
    rows: tf.Tensor,
    parts: list[list[tf.Tensor]],
    sparse: list[tuple[tf.Tensor, tf.Tensor]],
) -> tuple[list[tf.Tensor], tf.Operation]:
    """Returns the means, and the last exchange."""
    means: list[tf.Tensor] = []
    # Parts count from 1, so that a worker that does not split is seen to be out of step.
    for number, dense in enumerate(parts, 1):
        with tf.control_dependencies([mean.op for mean in means[-1:]]):
            own_sparse = sparse if number == len(parts) else []
            means += _exchange(functools.partial(average, number), rows, dense, own_sparse)
    # A worker that found a NaN in one part would leave the others waiting for the next.
    with tf.control_dependencies([means[-1].op]):
        return [tf.identity(mean) for mean in means], means[-1].op


def _exchange(
    average: Callable[..., list[np.ndarray]],
    rows: tf.Tensor,
    dense: list[tf.Tensor],
    sparse: list[tuple[tf.Tensor, tf.Tensor]],
) -> list[tf.Tensor]:
    own, joined = [*dense, *tf.nest.flatten(sparse)], functools.partial(average, len(dense))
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
