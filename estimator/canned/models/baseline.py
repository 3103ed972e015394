"""The model_fns of the baseline: one bias for each logit, whatever the features are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator.canned import optimizers
from estimator.canned.heads import options, shapes
from estimator.canned.models import columns, finishing

LEARNING_RATE = 0.3


def _batch_size(features: Any, weight_column: Any) -> tf.Tensor:
    columns.check_features(features)
    weights = shapes.weight_key(weight_column)  # They may be left out when predicting.
    keys = [key for key in features if key != weights] or list(features)
    if not keys:
        raise ValueError("features is empty. A baseline needs one, to know the size of the batch.")
    size = tf.shape(features[keys[0]])[0]
    for key in keys[1:]:
        other = tf.shape(features[key])[0]
        message = (f"The feature {keys[0]!r} has", size, f"examples, but {key!r} has", other)
        size = shapes.guarded(size, tf.equal(size, other), *message)
    return size


def _logits(make: columns.MakeVariable, size: tf.Tensor, width: int) -> tuple[tf.Tensor, Any]:
    with v1.variable_scope("baseline"):
        bias = make("bias", shape=[width], initializer=v1.zeros_initializer())
        return tf.multiply(bias, tf.ones([size, width])), bias


def baseline_logit_fn_builder(
    num_outputs: int, weight_column: Any = None
) -> Callable[[Any], tf.Tensor]:
    def baseline_logit_fn(features: Any) -> tf.Tensor:
        return _logits(v1.get_variable, _batch_size(features, weight_column), num_outputs)[0]

    return baseline_logit_fn


def baseline_model_fn(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    optimizer: Any,
    weight_column: Any = None,
    config: Any = None,
) -> Any:
    def train_op_fn(loss: tf.Tensor) -> Any:
        made = optimizers.get_optimizer_instance(optimizer, LEARNING_RATE)
        return made.minimize(loss, global_step=v1.train.get_global_step())

    logits = baseline_logit_fn_builder(head.logits_dimension, weight_column)(features)
    return head.create_estimator_spec(
        features=features, mode=mode, labels=labels, logits=logits, train_op_fn=train_op_fn
    )


def baseline_model_fn_v2(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    optimizer: Any,
    weight_column: Any = None,
    config: Any = None,
    loss_reduction: str = options.MEAN,
) -> Any:
    size = _batch_size(features, weight_column)
    logits, bias = _logits(columns.named_by_name_scope, size, head.logits_dimension)
    return head.create_estimator_spec(
        features=features,
        mode=mode,
        labels=labels,
        logits=logits,
        optimizer=finishing.optimizer_in(mode, optimizer, LEARNING_RATE),
        trainable_variables=[bias],
    )
