"""Finds the change of weights that gains the most within a limit on the KL divergence."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

Product = Callable[[np.ndarray], np.ndarray]


def conjugate_gradient(product: Product, b: np.ndarray, iterations: int) -> np.ndarray:
    """Solves A x = b for a positive definite A, of which only `product(v)` = A v is known."""
    residual = np.asarray(b, np.float64)
    x, direction, error = np.zeros_like(residual), residual, residual @ residual
    solved = 1e-20 * error
    for _ in range(iterations):
        if error <= solved:
            break
        image = product(direction)
        length = error / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        error, before = residual @ residual, error
        direction = residual + error / before * direction
    return x


def natural_step(
    gradient: np.ndarray, fisher_product: Product, max_kl: float, iterations: int
) -> np.ndarray:
    """Returns the step along F^-1 gradient for which step' F step / 2 = `max_kl`."""
    direction = conjugate_gradient(fisher_product, gradient, iterations)
    curvature = direction @ fisher_product(direction)
    # A nan is passed on, and not taken for a gradient of 0.
    return (
        np.zeros_like(direction)
        if curvature <= 0
        else direction * math.sqrt(2 * max_kl / curvature)
    )


def line_search(
    measure: Callable[[np.ndarray], tuple[float, float]],
    step: np.ndarray,
    max_kl: float,
    ratio: float,
    tries: int,
) -> np.ndarray:
    """Shrinks `step` until it lowers the loss within `max_kl`; returns zeros if none does.

    `measure(step)` gives the loss and the KL divergence that a step would lead to.
    """
    no_step = np.zeros_like(step)
    before, _ = measure(no_step)
    for shrunk in (step * ratio**attempt for attempt in range(tries)):
        loss, kl = measure(shrunk)
        if loss < before and kl <= max_kl:
            return shrunk
    return no_step
