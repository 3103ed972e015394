"""What the hooks that follow one metric share."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .history import full_name, usual_mode
from .protocol import LoopState


def checked_mode(hook: str, metric: str, mode: str | None) -> str:
    """Returns "min" or "max": the one given, or the one that the metric's name implies."""
    if not isinstance(metric, str):
        raise TypeError(f'{hook}: metric must be a name such as "eval/loss"; got {metric!r:.100}.')
    chosen = mode or usual_mode(metric)
    if chosen is None or chosen not in ("min", "max"):
        raise ValueError(
            f'{hook}: mode is {mode!r}. Say whether a lower ("min") or a higher ("max") '
            f"{metric!r} is better."
        )
    return chosen


def follow(
    loop: LoopState, hook: str, metric: str, mode: str, take: Callable[[float], None]
) -> None:
    """Calls `take` with each value as it is recorded, while the weights that earned it are live."""

    def listen(step: int, values: Mapping[str, float], source: str) -> None:
        for name, value in values.items():
            if full_name(name, source) == metric:
                take(value)

    loop.history.watch(metric, hook)
    loop.history.modes[metric] = mode
    loop.history.subscribe(listen)
