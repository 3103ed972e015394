"""The canned networks that are tf-keras models. Importing this loads tf-keras."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator.canned import legacy_keras
from estimator.canned.models import columns, linear
from hooks.tf_private import canned as tf_private

keras = legacy_keras.load()


def _serialized(feature_columns: Any) -> list[Any]:
    return [tf_private.serialize_column(column) for column in feature_columns or ()]


def _deserialized(configs: Any, custom_objects: Any) -> list[Any]:
    seen: dict[str, Any] = {}
    return [tf_private.deserialize_column(one, custom_objects, seen) for one in configs or ()]


class LinearModel(keras.Model):  # type: ignore[name-defined]
    """The weighted sum of feature columns, as a model to call on a dict of features."""

    def __init__(
        self,
        feature_columns: Any,
        units: int = 1,
        sparse_combiner: str = "sum",
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, trainable=trainable, **kwargs)
        listed = columns.listed(feature_columns)
        columns.require_v2(listed)
        # A closure, since Keras would take the columns in an attribute for lists to track.
        self._make = lambda: linear.WeightedSum(listed, units, sparse_combiner, trainable)
        self._sum: Any = None

    @property
    def bias(self) -> Any:
        return self._sum.bias

    @tf.autograph.experimental.do_not_convert
    def call(self, features: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if self._sum is None:
            with tf.init_scope(), v1.variable_scope(self.name, auxiliary_name_scope=False):
                self._sum = self._make()
            self._own_weights = [*self._sum.state.variables, *columns.parts(self._sum.bias)]
        return self._sum(features)


class RNNModel(keras.Model):  # type: ignore[name-defined]
    """Sequence columns, with the context's repeated at each step, through an RNN to logits."""

    def __init__(
        self,
        rnn_layer: Any,
        units: int,
        sequence_feature_columns: Any,
        context_feature_columns: Any = None,
        activation: Any = None,
        return_sequences: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(units, int):
            raise ValueError(f"units must be a whole number; got {units!r}.")
        self._return_sequences = return_sequences
        self._sequence_feature_columns = sequence_feature_columns
        self._context_feature_columns = context_feature_columns
        self._sequences = keras.experimental.SequenceFeatures(sequence_feature_columns)
        self._context = None
        if context_feature_columns:
            self._context = tf_private.v1_dense_features(context_feature_columns)
        self._rnn_layer = rnn_layer
        self._logits_layer = keras.layers.Dense(units, activation, name="logits")

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        """Returns the logits. Those for each step carry the mask of real steps."""
        columns.check_features(inputs)
        with v1.name_scope("sequence_input_layer"):
            steps, lengths = self._sequences(inputs, training=training)
            v1.summary.histogram("sequence_length", lengths)
            if self._context is not None:
                context = self._context(inputs, training=training)[:, None]
                steps = tf.concat([steps, tf.tile(context, [1, tf.shape(steps)[1], 1])], 2)
        mask = tf.sequence_mask(lengths)
        logits = self._logits_layer(self._rnn_layer(steps, mask=mask, training=training))
        if self._return_sequences:
            tf_private.set_keras_mask(logits, mask)
        return logits

    def get_config(self) -> dict[str, Any]:
        layer = self._rnn_layer
        return {
            "name": self.name,
            "rnn_layer": {"class_name": type(layer).__name__, "config": layer.get_config()},
            "units": self._logits_layer.units,
            "activation": keras.activations.serialize(self._logits_layer.activation),
            "return_sequences": self._return_sequences,
            "sequence_feature_columns": _serialized(self._sequence_feature_columns),
            "context_feature_columns": _serialized(self._context_feature_columns) or None,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> RNNModel:
        made = {
            key: _deserialized(config[key], custom_objects)
            for key in ("sequence_feature_columns", "context_feature_columns")
        }
        made["rnn_layer"] = keras.layers.deserialize(config["rnn_layer"], custom_objects)
        return cls(**{**config, **made})
