"""What a timestep was worth: one-step targets, discounted sums and advantages."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estimator import rl


def one_step_target(batch: rl.Transitions, next_value: tf.Tensor, discount: float) -> tf.Tensor:
    """Only a terminal state is worth nothing; one that a time limit cut off keeps its value."""
    return tf.stop_gradient(batch.reward + discount * tf.where(batch.terminated, 0.0, next_value))


def discounted_sums(values: np.ndarray, ends: np.ndarray, discount: float) -> np.ndarray:
    """Sums each value with those that follow it, up to the next row that `ends` an episode."""
    sums, running = [], 0.0
    for value, end in zip(values[::-1].tolist(), ends[::-1].tolist(), strict=True):
        running = value if end else value + discount * running
        sums.append(running)
    return np.array(sums[::-1], np.float32)


def advantages(
    batch: rl.Transitions,
    values: np.ndarray,
    next_values: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalized advantage estimates (Schulman et al., 2016) of timesteps that are in order.

    With a `gae_lambda` of 1 they are the discounted returns less `values`.
    """
    errors = batch.reward + discount * np.where(batch.terminated, 0, next_values) - values
    return discounted_sums(errors, batch.terminated | batch.truncated, discount * gae_lambda)
