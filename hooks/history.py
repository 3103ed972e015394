"""The one history that a run's metrics flow to, and that writers and hooks read."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping

_POINTS_KEPT = 10_000  # For each metric, so that memory stays flat on a long run.

Listener = Callable[[int, Mapping[str, float], str], None]


class History:
    """Scalar metrics by step. `source` is "train", or an evaluation's folder such as "eval"."""

    def __init__(self) -> None:
        self._points: dict[tuple[str, str], collections.deque[tuple[int, float]]] = {}
        self._listeners: list[Listener] = []

    def record(self, step: int, values: Mapping[str, float], *, source: str = "train") -> None:
        """Adds metrics. Those of "train" reach the log and TensorBoard."""
        scalars = {name: float(value) for name, value in values.items()}
        for name, value in scalars.items():
            points = self._points.setdefault((source, name), collections.deque(maxlen=_POINTS_KEPT))
            points.append((step, value))
        for listener in self._listeners:
            listener(step, scalars, source)

    def series(self, name: str, *, source: str = "train") -> list[tuple[int, float]]:
        """Returns a metric's (step, value) pairs from this process, oldest first."""
        return list(self._points.get((source, name), ()))

    def subscribe(self, listener: Listener) -> None:
        """Has `listener(step, values, source)` called for every later record."""
        self._listeners.append(listener)
