"""Calls a model_fn so that Keras 3 works inside it, and checks what it returns."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import arguments, keras_objects
from estimator.config import RunConfig
from estimator.graphs import keras_updates, keras_variables
from estimator.spec import EstimatorSpec

MODEL_FN_ARGUMENTS = ("features", "labels", "mode", "params", "config")


@dataclasses.dataclass(frozen=True)
class Model:
    spec: EstimatorSpec
    updates: list[tf.Operation]  # Keras's assignments, to run with every step.


def check_model_fn(model_fn: Any, params: Any) -> None:
    """Raises ValueError for a model_fn that we could not call."""
    arguments.check_callable("model_fn", model_fn, ValueError)
    names = arguments.declared(model_fn)
    title = f"model_fn ({getattr(model_fn, '__name__', None) or model_fn!r:.100})"
    if "features" not in names:
        raise ValueError(f"{title} must have an argument named features; it has {list(names)}.")
    if unknown := [name for name in names if name not in (*MODEL_FN_ARGUMENTS, "self")]:
        raise ValueError(
            f"{title} has the arguments {unknown}, which we cannot supply. It may take "
            f"{', '.join(MODEL_FN_ARGUMENTS)}; pass others in params, or bind them with partial."
        )
    if params is not None and "params" not in names:
        raise ValueError(f"params were given, but {title} has no argument named params. Add one.")


@contextlib.contextmanager
def new_graph(config: RunConfig) -> Iterator[tf.Graph]:
    """Makes a fresh default graph, with the run's seed and device function."""
    graph = tf.Graph()
    with graph.as_default(), graph.device(config.device_fn):
        v1.set_random_seed(config.tf_random_seed)
        yield graph


def run_model_fn(call: Callable[[], EstimatorSpec], mode: str, config: RunConfig) -> Model:
    """Runs `call`, which calls the model_fn, in the default graph."""
    with keras_variables.tracked(config.tf_random_seed) as variables:
        try:
            spec = call()
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            if fix := keras_objects.fix_for(error):
                _add_to_message(error, fix)
            raise
    return Model(spec, keras_updates.connect(spec, mode, variables))


def _add_to_message(error: Exception, fix: str) -> None:
    if len(error.args) != 1 or not isinstance(error.args[0], str):
        error.add_note(fix)
    elif fix not in error.args[0]:
        error.args = (f"{error.args[0]}\n  {fix}",)
