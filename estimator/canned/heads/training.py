"""A head's train_op and its summaries of the loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator.canned import optimizers
from estimator.canned.heads import options
from estimator.canned.keys import MetricKeys


def total(regularization_losses: Any) -> tf.Tensor | None:
    """Returns the sum of a list of losses, or None for no losses."""
    if regularization_losses is None or not len(regularization_losses):
        return None
    return tf.add_n([tf.convert_to_tensor(loss) for loss in regularization_losses])


def regularized(loss: tf.Tensor, regularization_losses: Any) -> tf.Tensor:
    extra = total(regularization_losses)
    return loss if extra is None else loss + extra


def replica_share(loss: tf.Tensor, loss_reduction: str) -> tf.Tensor:
    """Scales a mean loss, since the gradients of a strategy's replicas are summed."""
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return loss / replicas if replicas > 1 and loss_reduction == options.MEAN else loss


def create_estimator_spec_train_op(
    head_name: str | None,
    optimizer: Any = None,
    trainable_variables: Sequence[Any] | None = None,
    train_op_fn: Callable[[tf.Tensor], Any] | None = None,
    update_ops: Sequence[Any] | None = None,
    regularized_training_loss: Any = None,
    loss_reduction: str = options.MEAN,
) -> Any:
    """Returns the op that minimises the loss, by `optimizer` or `train_op_fn`, and `update_ops`."""
    options.check_one_way_to_train(optimizer, train_op_fn)
    options.validate_update_ops(update_ops)
    # An optimizer's variables are named after this scope, whichever one the head is called in.
    with v1.name_scope(""), v1.name_scope("training"):
        if train_op_fn is not None:
            train_op = train_op_fn(regularized_training_loss)
        else:
            optimizers.validate_v2_optimizer(optimizer)
            options.validate_trainable_variables(trainable_variables)
            loss = replica_share(regularized_training_loss, loss_reduction)
            train_op = optimizers.minimize(optimizer, loss, trainable_variables)
        return train_op if update_ops is None else tf.group(train_op, *update_ops)


def create_estimator_spec_summary(
    regularized_training_loss: Any,
    regularization_losses: Any = None,
    summary_key_fn: Callable[[str], str] | None = None,
) -> None:
    key = summary_key_fn or str
    with v1.name_scope(""):
        v1.summary.scalar(key(MetricKeys.LOSS), regularized_training_loss)
        if (extra := total(regularization_losses)) is not None:
            v1.summary.scalar(key(MetricKeys.LOSS_REGULARIZATION), extra)


def append_update_ops(train_op: Any) -> Any:
    """Returns `train_op` together with the graph's UPDATE_OPS."""
    updates = v1.get_collection(v1.GraphKeys.UPDATE_OPS)
    return tf.group(train_op, *updates) if updates else train_op
