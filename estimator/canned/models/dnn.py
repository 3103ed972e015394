"""The feed-forward network of the DNN estimators, and their model_fns."""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator.canned import legacy_keras, optimizers
from estimator.canned.models import columns, finishing
from estimator.spec import ModeKeys
from hooks.tf_private import canned as tf_private

V1_LEARNING_RATE = 0.05
_MOMENTUM, _EPSILON = 0.999, 1e-3
_INPUT_SCOPE = "input_from_feature_columns"


def add_hidden_layer_summary(value: tf.Tensor, tag: str) -> None:
    v1.summary.scalar(f"{tag}/fraction_of_zero_values", tf.nn.zero_fraction(value))
    v1.summary.histogram(f"{tag}/activation", value)


@dataclasses.dataclass
class _Layers:
    """Dense layers. The two generations differ only in how they make and name variables."""

    make_variable: columns.MakeVariable
    scope: Callable[[str], Any]  # Opens a layer's scope, and gives the tag of its summaries.
    training: bool
    variables: list[Any] = dataclasses.field(default_factory=list)
    updates: list[Any] = dataclasses.field(default_factory=list)

    def run(
        self,
        net: tf.Tensor,
        units: int,
        hidden_units: Iterable[int],
        activation_fn: Any,
        dropout: float | None,
        batch_norm: bool,
    ) -> tf.Tensor:
        if isinstance(activation_fn, str):
            activation_fn = legacy_keras.load().activations.get(activation_fn)
        for index, width in enumerate(hidden_units):
            with self.scope(f"hiddenlayer_{index}") as tag:
                net = self._dense(net, width)
                net = net if activation_fn is None else activation_fn(net)
                if dropout is not None and self.training:
                    net = tf.nn.dropout(net, rate=dropout)
                net = self._normalized(net, f"batchnorm_{index}") if batch_norm else net
            add_hidden_layer_summary(net, tag)
        with self.scope("logits") as tag:
            logits = self._dense(net, units)
        add_hidden_layer_summary(logits, tag)
        return logits

    def _weight(self, name: str, shape: list[int], initializer: Any) -> Any:
        self.variables.append(self.make_variable(name, shape=shape, initializer=initializer))
        return self.variables[-1]

    def _dense(self, net: tf.Tensor, width: int) -> tf.Tensor:
        if int(width) < 1:
            raise ValueError(f"A layer needs at least one unit; got {width!r} in hidden_units.")
        shape = [int(net.shape[-1]), int(width)]
        kernel = self._weight("kernel", shape, v1.glorot_uniform_initializer())
        bias = self._weight("bias", shape[1:], v1.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(net, kernel), bias)

    def _normalized(self, net: tf.Tensor, name: str) -> tf.Tensor:
        shape, zeros, ones = [int(net.shape[-1])], v1.zeros_initializer(), v1.ones_initializer()
        gamma = self._weight(f"{name}/gamma", shape, ones)
        beta = self._weight(f"{name}/beta", shape, zeros)
        with _unpartitioned():
            statistics = moving = [
                self.make_variable(
                    f"{name}/moving_{kind}",
                    shape=shape,
                    initializer=start,
                    trainable=False,
                    synchronization=tf.VariableSynchronization.ON_READ,
                    aggregation=tf.VariableAggregation.MEAN,
                )
                for kind, start in (("mean", zeros), ("variance", ones))
            ]
        if self.training:
            statistics = tf.nn.moments(net, [0])
            for average, value in zip(moving, statistics, strict=True):
                self.updates.append(v1.assign_sub(average, (average - value) * (1 - _MOMENTUM)))
        mean, variance, beta, gamma = map(tf.convert_to_tensor, (*statistics, beta, gamma))
        return tf.nn.batch_normalization(net, mean, variance, beta, gamma, _EPSILON)


@contextlib.contextmanager
def _unpartitioned() -> Iterator[None]:
    scope = v1.get_variable_scope()
    partitioner = scope.partitioner
    scope.set_partitioner(None)
    try:
        yield
    finally:
        scope.set_partitioner(partitioner)


def _check_units(units: Any) -> None:
    if not isinstance(units, numbers.Integral):
        raise ValueError(
            f"units must be a whole number, the head's logits_dimension; got {units!r}."
        )


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Any,
    activation_fn: Any,
    dropout: float | None,
    input_layer_partitioner: Any,
    batch_norm: bool,
) -> Callable[[Any, str], tf.Tensor]:
    """Returns a function from features and a mode to logits, which uses variable scopes."""
    _check_units(units)

    def dnn_logit_fn(features: Any, mode: str) -> tf.Tensor:
        prefix = "" if v1.get_default_graph().get_name_scope() else "dnn/"

        @contextlib.contextmanager
        def scope(name: str) -> Iterator[str]:
            with v1.variable_scope(name) as opened:
                yield prefix + opened.name

        listed, training = columns.listed(feature_columns), mode == ModeKeys.TRAIN
        with v1.variable_scope(_INPUT_SCOPE, partitioner=input_layer_partitioner):
            if tf_private.are_v2_columns(listed):
                state = columns.ColumnState(v1.get_variable)
                with v1.variable_scope("input_layer"):
                    net = columns.dense_input(features, listed, state, v1.variable_scope, training)
            else:
                net = v1.feature_column.input_layer(features, listed)
        layers = _Layers(v1.get_variable, scope, training)
        logits = layers.run(net, units, hidden_units, activation_fn, dropout, batch_norm)
        for update in layers.updates:
            v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
        return logits

    return dnn_logit_fn


def dnn_model_fn_builder_v2(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Any,
    activation_fn: Any,
    dropout: float | None,
    batch_norm: bool,
    features: Any,
    mode: str,
) -> tuple[tf.Tensor, list[Any], list[Any]]:
    """Returns the logits, the variables to train, and the updates to run with each step."""
    _check_units(units)
    listed, training = columns.listed(feature_columns), mode == ModeKeys.TRAIN
    columns.require_v2(listed)
    # tf.estimator repeats the caller's scope in each name, and checkpoints have those names.
    outer = v1.get_default_graph().get_name_scope()
    prefix = f"{outer}/" if outer else ""

    @contextlib.contextmanager
    def scope(name: str) -> Iterator[str]:
        with v1.name_scope(prefix + name):
            yield prefix + name

    state = columns.ColumnState(columns.named_by_name_scope)
    layers = _Layers(columns.named_by_name_scope, scope, training)
    with v1.name_scope("dnn"):
        with scope(f"{_INPUT_SCOPE}/input_layer"):
            net = columns.dense_input(features, listed, state, v1.name_scope, training)
        logits = layers.run(net, units, hidden_units, activation_fn, dropout, batch_norm)
    own = getattr(activation_fn, "trainable_variables", ())  # A Keras layer, such as PReLU.
    variables = [v for v in (*state.variables, *layers.variables, *own) if v.trainable]
    return logits, variables, layers.updates


def dnn_logit_fn_builder_v2(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Any,
    activation_fn: Any,
    dropout: float | None,
    batch_norm: bool,
) -> Callable[[Any, str], tf.Tensor]:
    """Returns a function from features and a mode to logits."""
    _check_units(units)
    settings = (units, hidden_units, feature_columns, activation_fn, dropout, batch_norm)

    def dnn_logit_fn(features: Any, mode: str) -> tf.Tensor:
        return dnn_model_fn_builder_v2(*settings, features, mode)[0]

    return dnn_logit_fn


def dnn_model_fn_v2(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    hidden_units: Iterable[int],
    feature_columns: Any,
    optimizer: Any = "Adagrad",
    activation_fn: Any = tf.nn.relu,
    dropout: float | None = None,
    config: Any = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> Any:
    columns.check_features(features)
    logits, variables, updates = dnn_model_fn_builder_v2(
        head.logits_dimension,
        hidden_units,
        feature_columns,
        activation_fn,
        dropout,
        batch_norm,
        features,
        mode,
    )
    return finishing.spec_maker(head, use_tpu)(
        features=features,
        mode=mode,
        labels=labels,
        logits=logits,
        optimizer=finishing.optimizer_in(mode, optimizer),
        trainable_variables=variables,
        update_ops=updates,
    )


def dnn_model_fn(
    features: Any,
    labels: Any,
    mode: str,
    head: Any,
    hidden_units: Iterable[int],
    feature_columns: Any,
    optimizer: Any = "Adagrad",
    activation_fn: Any = tf.nn.relu,
    dropout: float | None = None,
    input_layer_partitioner: Any = None,
    config: Any = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> Any:
    columns.check_features(features)
    optimizer = optimizers.get_optimizer_instance(optimizer, V1_LEARNING_RATE)
    if not use_tpu:
        input_layer_partitioner = input_layer_partitioner or finishing.input_partitioner(config)
    partitioner = None if use_tpu else finishing.layer_partitioner(config)
    with v1.variable_scope("dnn", partitioner=partitioner):
        logits = dnn_logit_fn_builder(
            head.logits_dimension,
            hidden_units,
            feature_columns,
            activation_fn,
            dropout,
            input_layer_partitioner,
            batch_norm,
        )(features, mode)
        return finishing.spec_maker(head, use_tpu)(
            features=features, mode=mode, labels=labels, optimizer=optimizer, logits=logits
        )
