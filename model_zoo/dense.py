"""A dense layer of plain variables, for the scripts that build their graphs by hand."""

from __future__ import annotations

import tensorflow as tf
from tensorflow.compat import v1


def dense(inputs: tf.Tensor, units: int, name: str) -> tf.Tensor:
    """A second call with the same name shares the weights."""
    with v1.variable_scope(name, reuse=v1.AUTO_REUSE):
        kernel = v1.get_variable("kernel", [inputs.shape[-1], units])
        bias = v1.get_variable("bias", [units], initializer=v1.zeros_initializer())
    return tf.nn.bias_add(inputs @ kernel, bias)
