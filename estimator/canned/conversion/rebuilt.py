"""What rebuilding a model in a graph gives, whichever Keras it is from."""

from __future__ import annotations

import dataclasses
from typing import Any, Protocol

import tensorflow as tf


@dataclasses.dataclass
class Rebuilt:
    weights: list[tf.Variable]  # In the order of the original's get_weights().
    predictions: dict[str, tf.Tensor]
    saver: Any = None
    loss: tf.Tensor | None = None
    train_op: Any = None
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)


class Rebuilder(Protocol):
    @property
    def knows_inputs(self) -> bool:
        """Whether `rebuild` can do without features."""

    def rebuild(self, features: Any, labels: Any, mode: str) -> Rebuilt: ...
