"""The hook that prints metrics as plain log lines."""

from __future__ import annotations

from collections.abc import Mapping

from . import console
from .protocol import Hook, LoopState, Phase
from .triggers import Every, FirstStep, Trigger


class LoggingHook(Hook):
    """Logs the loss and every metric recorded since its last line (by default every 100 steps)."""

    phase = Phase.LOG

    def __init__(self, trigger: Trigger | None = None) -> None:
        super().__init__(trigger or Every(steps=100) | FirstStep())
        self._pending: dict[str, float] = {}
        self._logged_step: int | None = None

    def start(self, loop: LoopState) -> None:
        self._logged_step = None
        loop.history.subscribe(self._collect)

    def _collect(self, step: int, values: Mapping[str, float], source: str) -> None:
        if source == "train":
            self._pending.update(values)

    def fire(self, loop: LoopState) -> None:
        if loop.loss is None:
            return
        self._pending.pop("loss", None)
        metrics = console.format_metrics({"loss": loop.loss, **self._pending})
        console.info(f"step {loop.step:,}: {metrics}")
        self._pending.clear()
        self._logged_step = loop.step

    def finish(self, loop: LoopState) -> None:
        if loop.step != self._logged_step:
            self.fire(loop)
