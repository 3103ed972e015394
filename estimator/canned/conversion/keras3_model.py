"""Rebuilds a Keras 3 model in the default graph."""

from __future__ import annotations

import copy
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compat import v1

from estimator import keras_objects
from estimator.canned import optimizers
from estimator.canned.conversion import matching
from estimator.canned.conversion.rebuilt import Rebuilt
from estimator.spec import ModeKeys


class Keras3Rebuilder:
    def __init__(self, model: Any, custom_objects: Any) -> None:
        self._model = model
        self._custom_objects = custom_objects or {}
        self._config = model.get_config()
        self._compile_config = model.get_compile_config()
        self._inputs = getattr(model, "inputs", None)  # Only a graph of layers has them.

    @property
    def knows_inputs(self) -> bool:
        return bool(self._inputs)

    def rebuild(self, features: Any, labels: Any, mode: str) -> Rebuilt:
        features, weights = matching.split_weights(features)
        training = mode == ModeKeys.TRAIN
        with keras.saving.custom_object_scope(self._custom_objects):
            clone = type(self._model).from_config(copy.deepcopy(self._config))
            if self._inputs and not clone.built:  # Else a Sequential fixes the first batch's size.
                clone.build(self._inputs[0].shape)
            inputs = self._matched(features, clone)
            outputs = clone(inputs, training=training)
            names = self._output_names(outputs)
            variables = [keras_objects.unwrap(weight) for weight in clone.weights]
            built = Rebuilt(variables, dict(zip(names, tf.nest.flatten(outputs), strict=True)))
            if mode == ModeKeys.PREDICT:
                return built
            clone.compile_from_config(self._compile_config)
        targets = _shaped_like(outputs, matching.in_order("labels", labels, names))
        weights = _shaped_like(outputs, matching.in_order("sample_weights", weights, names))
        built.loss = clone.compute_loss(inputs, targets, outputs, weights, training=training)
        if training:
            built.train_op = optimizers.minimize(
                clone.optimizer, built.loss, clone.trainable_variables
            )
        else:
            results = clone.compute_metrics(inputs, targets, outputs, weights)
            built.metrics = {key: (value, None) for key, value in results.items() if key != "loss"}
        return built

    def _matched(self, features: Any, clone: Any) -> Any:
        if not self._inputs:
            return features
        names = [wanted.name for wanted in self._inputs]
        if features is None:
            values = [v1.placeholder(wanted.dtype, wanted.shape) for wanted in self._inputs]
        else:
            pairs = zip(matching.in_order("features", features, names), self._inputs, strict=True)
            values = [matching.cast(value, wanted.dtype) for value, wanted in pairs]
        return _shaped_like(None if isinstance(clone, keras.Sequential) else clone.input, values)

    def _output_names(self, outputs: Any) -> list[str]:
        if isinstance(outputs, dict):
            return sorted(outputs)
        if isinstance(self._model, keras.Sequential):
            return [self._model.layers[-1].name]
        numbered = [f"output_{n + 1}" for n in range(len(tf.nest.flatten(outputs)))]
        return list(getattr(self._model, "output_names", None) or numbered)


def _shaped_like(structure: Any, values: Any) -> Any:
    return None if values is None else tf.nest.pack_sequence_as(structure, values)
