"""The choices that every canned model_fn makes: partitioners, the optimizer, the kind of spec."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorflow.compat import v1

from estimator.canned import optimizers
from estimator.spec import ModeKeys


def layer_partitioner(config: Any) -> Any:
    return v1.min_max_variable_partitioner(config.num_ps_replicas if config else 0)


def input_partitioner(config: Any) -> Any:
    """Spreads a column's weights over the parameter servers, in parts of at least 64 MiB."""
    servers = config.num_ps_replicas if config else 0
    return v1.min_max_variable_partitioner(servers, min_slice_size=64 << 20)


def optimizer_in(mode: str, optimizer: Any, learning_rate: float | None = None) -> Any:
    """Returns the Keras optimizer that advances global_step, or None outside training."""
    return optimizers.for_this_graph(optimizer, learning_rate) if mode == ModeKeys.TRAIN else None


def spec_maker(head: Any, use_tpu: bool) -> Callable[..., Any]:
    return getattr(head, "_create_tpu_estimator_spec" if use_tpu else "create_estimator_spec")
