"""The sequence functions of tf.contrib's `layers`, `rnn` and `seq2seq`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_slim
from tensorflow.compat import v1


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> tf.Tensor:
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError(
            f"embed_sequence needs vocab_size and embed_dim, or reuse=True; got {vocab_size!r} "
            f"and {embed_dim!r}."
        )
    with v1.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = tf_slim.model_variable(
            "embeddings",
            shape=[vocab_size, embed_dim] if vocab_size and embed_dim else None,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
        )
        return tf.nn.embedding_lookup(table, ids)


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Weighted cross-entropy. An average divides by the weights, a "sum" by how many are not 0."""
    averaged = [
        axis for axis, on in enumerate([average_across_batch, average_across_timesteps]) if on
    ]
    summed = [axis for axis, on in enumerate([sum_over_batch, sum_over_timesteps]) if on]
    if averaged and summed:
        raise ValueError("With a sum_over_ option, set both average_across_ options to False.")
    with v1.name_scope(name, "sequence_loss"):
        losses = (softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits)(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]])
        )
        losses = tf.reshape(losses, tf.shape(targets)) * weights
        counts = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        if axes := averaged or summed:
            return tf.math.divide_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(counts, axes))
        return losses


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[tf.Tensor, tuple[Any, ...], tuple[Any, ...]]:
    """Each layer reads both directions of the one below."""
    if not cells_fw or len(cells_fw) != len(cells_bw):
        raise ValueError(
            f"Give as many forward cells as backward; got {len(cells_fw)} and {len(cells_bw)}."
        )
    states = []
    with v1.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, cells in enumerate(zip(cells_fw, cells_bw, strict=True)):
            with v1.variable_scope(f"cell_{index}"):
                outputs, state = v1.nn.bidirectional_dynamic_rnn(
                    *cells,
                    inputs,
                    sequence_length,
                    initial_states_fw[index] if initial_states_fw else None,
                    initial_states_bw[index] if initial_states_bw else None,
                    dtype,
                    parallel_iterations,
                    swap_memory,
                    time_major,
                )
                inputs = tf.concat(outputs, 2)
            states.append(state)
    forward, backward = zip(*states, strict=True)
    return inputs, forward, backward
