"""Computes the two gradients of a convolution with the kernel of the convolution itself.

Without oneDNN that kernel is up to twice as fast as theirs, for the shapes that are taken here.
"""

from __future__ import annotations

import collections
import contextlib
import math
from typing import Any

import tensorflow as tf

from estimator.speed import report
from estimator.speed.patterns import Mismatch, constant, require, sizes
from estimator.speed.rewiring import Rewiring, await_instead
from hooks import tf_private
from hooks.support import graph_walk
from hooks.tf_private import rewrites

NAME = "Gradients of convolutions"
_FEWEST_CHANNELS, _FEWEST_ROWS, _LEAST_WINDOW, _MOST_EXTRA_WORK = 16, 4, 9, 1.5

_Pads = list[tuple[int, int]]  # Before and after, for the height and the width.


def speed_up(step: set[tf.Operation], rewiring: Rewiring) -> None:
    """Edits the ops of `step`. Raises StandAside."""
    forms = {"Conv2DBackpropInput": _of_input, "Conv2DBackpropFilter": _of_filter}
    gradients = graph_walk.in_creation_order({op for op in step if op.type in forms})
    if not gradients:
        raise report.StandAside("the step has none")
    if rewrites.uses_onednn():
        raise report.StandAside("oneDNN computes them")
    waiters, count = collections.defaultdict(list), 0
    for op in step:
        for earlier in op.control_inputs:
            waiters[earlier].append(op)
    for op in gradients:
        with contextlib.suppress(Mismatch), tf.name_scope("as_convolution"), tf.device(op.device):
            require(_is_plain(op) and all(each.type == "NoOp" for each in waiters[op]))
            with tf.control_dependencies(op.control_inputs):
                new = rewiring.swap(op.outputs[0], forms[op.type](op))
            for gate in waiters[op]:  # Or the old op would still run.
                await_instead(gate, {op}, new.op)
            count += 1
    if not count:
        raise report.StandAside("none has shapes that are known to gain")
    detail = f"{count} of {len(gradients)} are computed as convolutions"
    report.record(gradients[0].graph, NAME, detail, acted=True)


def _is_plain(op: tf.Operation) -> bool:
    return (
        op.outputs[0].dtype == tf.float32
        and op.get_attr("data_format") == b"NHWC"
        and op.get_attr("padding") != b"EXPLICIT"
        and set(op.get_attr("dilations")) == {1}
        and not tf_private.in_v1_control_flow(op)
    )


def _held_by(shape: tf.Tensor) -> list[Any]:
    """Returns what is known of the sizes in `shape`."""
    if shape.op.type in ("Shape", "ShapeN"):
        return sizes(shape.op.inputs[shape.value_index].shape)
    return constant(shape) or []


def _errors_and_pads(
    op: tf.Operation, images: list[Any], filters: list[Any]
) -> tuple[tf.Tensor, _Pads]:
    """Returns the gradient of the convolution's result, and its padding. Raises Mismatch."""
    require(len(images) == len(filters) == 4 and all(images[1:]) and all(filters))
    require(images[3] == filters[2])  # Else it has groups.
    require(images[0] is None or images[0] >= _FEWEST_ROWS)
    lengths, pads = [], []
    for axis in (1, 2):
        size, window, stride = images[axis], filters[axis - 1], op.get_attr("strides")[axis]
        places = size if op.get_attr("padding") == b"SAME" else size - window + 1
        lengths.append(math.ceil(places / stride))
        total = max(0, (lengths[-1] - 1) * stride + window - size)
        pads.append((total // 2, total - total // 2))
    require(min(lengths) > 0)
    return tf.ensure_shape(op.inputs[2], [images[0], *lengths, filters[3]]), pads


def _convolve(x: tf.Tensor, filters: tf.Tensor, pads: _Pads, dilations: list[int]) -> tf.Tensor:
    return tf.nn.conv2d(x, filters, 1, [(0, 0), *pads, (0, 0)], dilations=dilations)


def _of_input(op: tf.Operation) -> tf.Tensor:
    """The errors, convolved with the filters turned around. Raises Mismatch."""
    shape, filters = _held_by(op.inputs[0]), op.inputs[1]
    errors, pads = _errors_and_pads(op, shape, sizes(filters.shape))
    window = sizes(filters.shape)[:2]
    require(set(op.get_attr("strides")) == {1} and min(window) > 1 and shape[3] >= _FEWEST_CHANNELS)
    require(math.prod(shape[1:3]) <= _MOST_EXTRA_WORK * math.prod(sizes(errors.shape)[1:3]))
    turned = tf.transpose(tf.reverse(filters, [0, 1]), [0, 1, 3, 2])
    rest = [(size - 1 - a, size - 1 - b) for size, (a, b) in zip(window, pads, strict=True)]
    return _convolve(errors, turned, rest, [1, 1, 1, 1])


def _of_filter(op: tf.Operation) -> tf.Tensor:
    """The images, convolved with the errors, with rows for channels. Raises Mismatch."""
    images, shape, strides = op.inputs[0], _held_by(op.inputs[1]), op.get_attr("strides")
    errors, pads = _errors_and_pads(op, sizes(images.shape), shape)
    height, width = shape[:2]
    require(height * width >= _LEAST_WINDOW * strides[1] * strides[2])
    if sizes(images.shape)[0] is None:
        # The kernel refuses no channels, so no rows become one of zeros.
        rows = [[0, 1 - tf.minimum(tf.shape(images)[0], 1)], [0, 0], [0, 0], [0, 0]]
        images, errors = tf.pad(images, rows), tf.pad(errors, rows)
    images, errors = tf.transpose(images, [3, 1, 2, 0]), tf.transpose(errors, [1, 2, 0, 3])
    return tf.transpose(_convolve(images, errors, pads, strides)[:, :height, :width], [1, 2, 0, 3])
