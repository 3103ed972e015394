"""The spec whose metrics and scaffold are still functions, as TPUEstimator wants them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from estimator import keras_objects
from estimator.canned import legacy_keras
from estimator.spec import EstimatorSpec

_Fields = collections.namedtuple(
    "_Fields",
    "mode predictions loss train_op eval_metrics export_outputs scaffold_fn host_call "
    "training_hooks evaluation_hooks prediction_hooks",
    defaults=(None, None, None, None, None, None, None, None, None, None),
)


class _TPUEstimatorSpec(_Fields):
    """`eval_metrics` is a function that returns metrics, and a list or dict of its arguments."""

    def as_estimator_spec(self) -> EstimatorSpec:
        """Calls the metric and scaffold functions. `host_call` is left to TPUEstimator."""
        metrics = None
        if self.eval_metrics:
            function, given = self.eval_metrics
            metrics = function(**given) if isinstance(given, Mapping) else function(*given)
        return EstimatorSpec(
            self.mode,
            predictions=self.predictions,
            loss=self.loss,
            train_op=self.train_op,
            eval_metric_ops=metrics and as_pairs(metrics),
            export_outputs=self.export_outputs,
            training_hooks=self.training_hooks,
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            evaluation_hooks=self.evaluation_hooks,
            prediction_hooks=self.prediction_hooks,
        )


def as_pairs(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `metrics` with each Keras metric as (value, update), the form that callers index."""
    pairs = dict(metrics)
    for name, metric in metrics.items():
        if keras_objects.is_metric(metric):
            keras_objects.adopt_metric(f"eval_metric_ops[{name!r}]", metric)
            with legacy_keras.reading_updates():
                pairs[name] = keras_objects.as_pair(metric)
    return pairs


def create_eval_metrics_tuple(
    fn: Callable[..., Any], kwargs: Mapping[str, Any]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Returns `fn` and the tensors among `kwargs`. The other arguments are bound to it."""
    tensors = {name: value for name, value in kwargs.items() if tf.is_tensor(value)}
    others = {name: value for name, value in kwargs.items() if name not in tensors}
    return functools.partial(fn, **others), tensors
