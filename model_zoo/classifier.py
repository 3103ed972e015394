"""The EstimatorSpec of a classifier, from its Keras network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compat import v1

import estimator


def classifier_spec(
    network: keras.Model, inputs: tf.Tensor, labels: Any, mode: str, params: Mapping[str, Any]
) -> estimator.EstimatorSpec:
    """Trains with Adam, whose `learning_rate` falls to zero at `max_steps`."""
    logits = network(inputs, training=mode == estimator.ModeKeys.TRAIN)
    classes = tf.argmax(logits, axis=1)
    if mode == estimator.ModeKeys.PREDICT:
        predictions = {"class": classes, "probabilities": tf.nn.softmax(logits)}
        return estimator.EstimatorSpec(mode, predictions)

    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == estimator.ModeKeys.EVAL:
        metrics = {"accuracy": v1.metrics.accuracy(labels, classes)}
        return estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    schedule = keras.optimizers.schedules.CosineDecay(params["learning_rate"], params["max_steps"])
    weights = network.trainable_variables
    keras.optimizers.Adam(schedule).apply(tf.gradients(loss, weights), weights)

    tf.summary.scalar("accuracy", tf.reduce_mean(tf.cast(tf.equal(classes, labels), tf.float32)))
    for weight in weights:
        tf.summary.histogram(weight.path, weight.value)
    return estimator.EstimatorSpec(
        mode, loss=loss, train_op=v1.train.get_global_step().assign_add(1)
    )
