"""Heads that have a label for each step of a padded sequence."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator.canned.heads import shapes
from estimator.canned.heads.multi import MultiHead
from estimator.canned.heads.protocol import Head
from estimator.spec import EstimatorSpec, ModeKeys


class SequentialHead(Head):
    """Takes logits of shape [batch, steps, ...], and among the features a mask of real steps."""

    @property
    @abc.abstractmethod
    def input_sequence_mask_key(self) -> str:
        """The key of the mask, of shape [batch, steps], among the features."""


class SequentialHeadWrapper(SequentialHead):
    """Gives `static_head` each real step as an example.

    `feature_columns` has the keys of the other features that it reads at each step: its weights.
    """

    def __init__(
        self,
        static_head: Any,
        sequence_length_mask: str = "sequence_length_mask",
        feature_columns: Any = None,
    ) -> None:
        if isinstance(static_head, MultiHead):
            raise ValueError("static_head is a MultiHead. Wrap each of its heads instead.")
        many = isinstance(feature_columns, Iterable) and not isinstance(feature_columns, str)
        columns = list(feature_columns) if many else [feature_columns] if feature_columns else []
        for key in sequence_length_mask, *columns:
            if not isinstance(key, str):
                raise TypeError(
                    f"sequence_length_mask and feature_columns take features' keys; got {key!r}."
                )
        self._static_head = static_head
        self._sequence_length_mask = sequence_length_mask
        self._feature_columns = columns

    @property
    def static_head(self) -> Any:
        return self._static_head

    @property
    def input_sequence_mask_key(self) -> str:
        return self._sequence_length_mask

    @property
    def name(self) -> str | None:
        return self._static_head.name

    @property
    def logits_dimension(self) -> int:
        return self._static_head.logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._static_head.loss_reduction

    def _feature(self, features: Any, key: str) -> Any:
        if key not in (features or {}):
            raise ValueError(
                f"This head reads the feature {key!r}, but the features are {list(features or {})}."
            )
        return features[key]

    def _flatten(self, labels: Any, logits: Any, features: Any) -> tuple[Any, Any, dict[str, Any]]:
        """Returns the labels, logits and features of the real steps."""
        shapes.require_labels(labels)
        with v1.name_scope("flatten"):
            mask = tf.convert_to_tensor(self._feature(features, self.input_sequence_mask_key))
            if mask.shape.rank not in (None, 2):
                raise ValueError(f"The mask must have shape [batch, steps]; got {mask.shape}.")
            mask = tf.cast(tf.ensure_shape(mask, [None, None]), tf.bool)
            steps = tf.reduce_sum(tf.cast(mask, tf.int32))
            others = {key: self._feature(features, key) for key in self._feature_columns}
            return tf.nest.map_structure(
                lambda value: flatten_tensor(value, mask, steps),
                tuple(map(_as_tensors, (labels, logits, others))),
            )

    def loss(  # type: ignore[override]
        self,
        logits: Any,
        labels: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Any = None,
    ) -> tf.Tensor:
        labels, logits, features = self._flatten(labels, logits, features)
        return self._static_head.loss(
            logits=logits,
            labels=labels,
            features=features,
            mode=mode,
            regularization_losses=regularization_losses,
        )

    def predictions(self, logits: Any, keys: Any = None) -> dict[Any, Any]:
        return self._static_head.predictions(logits, keys=keys)

    def metrics(self, regularization_losses: Any = None) -> dict[str, Any]:
        return self._static_head.metrics(regularization_losses)

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Any = None,
    ) -> dict[str, Any]:
        labels, logits, features = self._flatten(labels, logits, features)
        return self._static_head.update_metrics(
            eval_metrics=eval_metrics,
            features=features,
            logits=logits,
            labels=labels,
            regularization_losses=regularization_losses,
        )

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        trainable_variables: Any = None,
        train_op_fn: Any = None,
        update_ops: Any = None,
        regularization_losses: Any = None,
    ) -> EstimatorSpec:
        if mode == ModeKeys.PREDICT:
            spec = self._static_head.create_estimator_spec(
                features=features, mode=mode, logits=logits
            )
            key = self.input_sequence_mask_key
            mask = tf.convert_to_tensor(self._feature(features, key))
            return spec._replace(predictions={**spec.predictions, key: mask})
        labels, logits, features = self._flatten(labels, logits, features)
        return self._static_head.create_estimator_spec(
            features=features,
            mode=mode,
            logits=logits,
            labels=labels,
            optimizer=optimizer,
            trainable_variables=trainable_variables,
            train_op_fn=train_op_fn,
            update_ops=update_ops,
            regularization_losses=regularization_losses,
        )


def _as_tensors(values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _as_tensors(value) for key, value in values.items()}
    return v1.convert_to_tensor_or_sparse_tensor(values)


def flatten_tensor(tensor: Any, sequence_mask: Any, expected_length: Any) -> tf.Tensor:
    """Returns [real steps, ...] from [batch, steps, ...]. A SparseTensor holds only real steps."""
    tensor = _as_tensors(tensor)
    rank = tensor.shape.rank
    if rank is not None and rank < 2:
        raise ValueError(f"A sequence must have shape [batch, steps, ...]; got {tensor.shape}.")
    if isinstance(tensor, tf.SparseTensor):
        shape = tf.concat([tf.constant([-1], tf.int64), tensor.dense_shape[2:]], 0)
        flat = tf.reshape(tensor.values, shape)
    else:
        flat = tf.boolean_mask(tensor, sequence_mask)
    flat = tf.expand_dims(flat, -1) if rank == 2 else flat
    rows = tf.shape(flat)[0]
    fits = tf.equal(rows, tf.cast(expected_length, rows.dtype))
    message = ("The mask marks", expected_length, "steps, but there are values for", rows)
    return shapes.guarded(flat, fits, *message)
