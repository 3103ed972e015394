"""The hook that measures steps a second and draws the progress bar."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable

from tqdm import tqdm

from . import console
from .protocol import Hook, LoopState, Phase
from .triggers import Every

_REDRAW_SECONDS = 0.2


class _Bar(tqdm):
    monitor_interval = 0  # No background thread.


class ProgressHook(Hook):
    """Records the loss and `global_step/sec` every `steps` steps.

    With `bar` it also draws the loss, rate and time left; the default is to do so on a terminal.
    """

    phase = Phase.LOG

    def __init__(
        self,
        *,
        steps: int = 100,
        bar: bool | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.draws_bar = console.on_terminal() if bar is None else bar
        measure = Every(steps=steps)
        super().__init__(measure | Every(seconds=_REDRAW_SECONDS) if self.draws_bar else measure)
        self._steps = steps
        self._clock = clock
        self._measured = (0, 0.0)
        self._bar: _Bar | None = None

    def start(self, loop: LoopState) -> None:
        self._measured = (loop.step, self._clock())
        if self.draws_bar and console.shows(logging.INFO):
            self._bar = _Bar(
                initial=loop.step,
                total=loop.max_steps,
                unit="step",
                file=sys.stderr,
                dynamic_ncols=True,
                mininterval=_REDRAW_SECONDS / 2,
                miniters=1,
            )

    def fire(self, loop: LoopState) -> None:
        self._draw(loop)
        (step, then), now = self._measured, self._clock()
        if loop.step // self._steps == step // self._steps:
            return
        self._measured = (loop.step, now)
        if loop.loss is not None and loop.step > step and now > then:
            rate = (loop.step - step) / (now - then)
            loop.history.record(loop.step, {"loss": loop.loss, "global_step/sec": rate})

    def finish(self, loop: LoopState) -> None:
        self._draw(loop)
        self.close()

    def _draw(self, loop: LoopState) -> None:
        if self._bar is not None and loop.loss is not None:
            self._bar.set_postfix_str(f"loss={loop.loss:.4g}", refresh=False)
            self._bar.update(loop.step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
