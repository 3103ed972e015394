"""The (value, update) metrics of the TF1 heads."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

Pair = tuple[tf.Tensor, tf.Tensor]


def _spread(weights: Any, values: tf.Tensor) -> tf.Tensor | None:
    return None if weights is None else tf.cast(weights, tf.float32) * tf.ones_like(values)


def predictions_mean(predictions: Any, weights: Any = None, name: str | None = None) -> Pair:
    values = tf.cast(predictions, tf.float32)
    return v1.metrics.mean(values, _spread(weights, values), name=name)


def indicator_labels_mean(labels: Any, weights: Any = None, name: str | None = None) -> Pair:
    return predictions_mean(labels, weights, name)


def accuracy_baseline(labels_mean: Pair) -> Pair:
    """Returns the accuracy of always answering the commoner class."""
    value, update = labels_mean
    return tf.maximum(value, 1 - value), tf.maximum(update, 1 - update)


def auc(
    labels: Any, predictions: Any, weights: Any = None, curve: str = "ROC", name: str | None = None
) -> Pair:
    scores = tf.cast(predictions, tf.float32)
    return v1.metrics.auc(labels, scores, _spread(weights, scores), curve=curve, name=name)


def accuracy_at_threshold(
    labels: Any, predictions: Any, weights: Any, threshold: float, name: str | None = None
) -> Pair:
    decided = tf.cast(tf.greater_equal(predictions, threshold), tf.float32)
    return v1.metrics.accuracy(labels, decided, weights, name=name)


def precision_at_threshold(
    labels: Any, predictions: Any, weights: Any, threshold: float, name: str | None = None
) -> Pair:
    pair = v1.metrics.precision_at_thresholds(labels, predictions, [threshold], weights, name=name)
    return tf.squeeze(pair[0]), tf.squeeze(pair[1])


def recall_at_threshold(
    labels: Any, predictions: Any, weights: Any, threshold: float, name: str | None = None
) -> Pair:
    pair = v1.metrics.recall_at_thresholds(labels, predictions, [threshold], weights, name=name)
    return tf.squeeze(pair[0]), tf.squeeze(pair[1])
