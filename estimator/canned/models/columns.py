"""Runs feature columns: keeps their variables and tables, and joins their outputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import arguments
from hooks.tf_private import canned as tf_private

# Takes a name, a shape, an initializer and options, as tf.compat.v1.get_variable does.
MakeVariable = Callable[..., Any]


def check_features(features: Any) -> None:
    if not isinstance(features, Mapping):
        raise ValueError(
            f"features must be a dict of tensors, by the keys of the feature columns; got "
            f"{features!r:.200}. Return ({{'x': x}}, labels) from input_fn."
        )


def listed(feature_columns: Any) -> list[Any]:
    """Returns the columns in order of name, which fixes the order of weights and random seeds."""
    if hasattr(feature_columns, "name"):
        feature_columns = [feature_columns]
    if isinstance(feature_columns, Mapping | str) or not isinstance(feature_columns, Iterable):
        raise ValueError(f"feature_columns must be a list; got {feature_columns!r:.200}.")
    by_name: dict[str, Any] = {}
    for column in feature_columns:
        if not isinstance(getattr(column, "name", None), str):
            raise ValueError(f"{column!r:.200} is no feature column. Use tf.feature_column.")
        if column.name in by_name:
            raise ValueError(
                f"Two feature columns have the name {column.name!r}. Drop one, or give it another "
                "key among the features."
            )
        by_name[column.name] = column
    if not by_name:
        raise ValueError("feature_columns is empty. Give at least one.")
    return [by_name[name] for name in sorted(by_name)]


def require_v2(columns: list[Any]) -> None:
    for column in columns:
        if not tf_private.are_v2_columns([column]):
            raise ValueError(
                f"The feature column {column.name!r} is a TF1 one, which only the estimators under "
                "compat.v1 take. Use one of those, or build it from tf.feature_column's TF2 names."
            )


def scope_name(column: Any) -> str:
    return re.sub(r"[^A-Za-z0-9_.\-]", "_", column.name)


def named_by_name_scope(
    name: str, shape: Any, initializer: Any, dtype: Any = tf.float32, **options: Any
) -> tf.Variable:
    """Makes a variable as a Keras layer does, where variable scopes and partitioners do nothing."""
    start = initializer or v1.glorot_uniform_initializer()
    start = start() if isinstance(start, type) else start
    options["use_resource"] = True
    return v1.Variable(lambda: start(shape, dtype=dtype), name=name, dtype=dtype, **options)


def parts(variable: Any) -> list[tf.Variable]:
    """Returns a partitioned variable's parts, or a plain one alone."""
    return [variable] if isinstance(variable, tf.Variable) else list(variable)


class ColumnState:
    """The state manager that columns ask for their variables and resources."""

    def __init__(self, make_variable: MakeVariable, trainable: bool = True) -> None:
        self._make_variable = make_variable
        self._trainable = trainable
        self._variables: dict[tuple[str, str], Any] = {}
        self._resources: dict[tuple[str, str], Any] = {}

    @property
    def variables(self) -> list[tf.Variable]:
        return [part for variable in self._variables.values() for part in parts(variable)]

    def create_variable(
        self,
        feature_column: Any,
        name: str,
        shape: Any,
        dtype: Any = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
    ) -> Any:
        self._variables[feature_column.name, name] = self._make_variable(
            name,
            shape=shape,
            dtype=dtype or tf.float32,
            initializer=initializer,
            trainable=trainable and self._trainable,
            use_resource=use_resource,
        )
        return self.get_variable(feature_column, name)

    def add_variable(self, feature_column: Any, var: tf.Variable) -> None:
        self._variables[feature_column.name, var.name] = var

    def get_variable(self, feature_column: Any, name: str) -> Any:
        return _find(self._variables, feature_column, name)

    def add_resource(self, feature_column: Any, resource_name: str, resource: Any) -> None:
        self._resources[feature_column.name, resource_name] = resource

    def has_resource(self, feature_column: Any, resource_name: str) -> bool:
        return (feature_column.name, resource_name) in self._resources

    def get_resource(self, feature_column: Any, resource_name: str) -> Any:
        return _find(self._resources, feature_column, resource_name)


def _find(kept: dict[tuple[str, str], Any], column: Any, name: str) -> Any:
    if (column.name, name) not in kept:
        raise ValueError(f"The column {column.name!r} made no {name!r} in its create_state.")
    return kept[column.name, name]


def flat_dense(column: Any, cache: Any, state: ColumnState, **options: Any) -> tf.Tensor:
    """Returns a dense column's values with shape [batch, its size]."""
    values = column.get_dense_tensor(cache, state, **options)
    return tf.reshape(values, [tf.shape(values)[0], column.variable_shape.num_elements()])


def dense_input(
    features: Any,
    columns: list[Any],
    state: ColumnState,
    scope: Callable[[str], Any],
    training: bool,
) -> tf.Tensor:
    """Returns the columns side by side. `scope` opens the scope that names a column's variables."""
    for column in columns:
        if not hasattr(column, "get_dense_tensor"):
            raise ValueError(
                f"The column {column.name!r} is categorical, and a network needs dense ones. Wrap "
                "it in embedding_column or indicator_column."
            )
        with scope(scope_name(column)):
            column.create_state(state)
    cache, outputs = tf_private.transformation_cache(features), []
    for column in columns:
        takes_mode = "training" in arguments.declared(column.get_dense_tensor)
        with v1.name_scope(scope_name(column)):
            options = {"training": training} if takes_mode else {}
            outputs.append(flat_dense(column, cache, state, **options))
    return tf.concat(outputs, -1)
