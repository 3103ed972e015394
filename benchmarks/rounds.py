"""Takes measurements in turn, round after round, so that a busy moment hurts them all alike."""

from __future__ import annotations

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def worker(python: str) -> Iterator[Callable[..., Callable[[], float]]]:
    """Yields a function that prepares a call of worker.py, in a process that stays up."""
    command = [python, str(Path(__file__).with_name("worker.py"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, text=True, stderr=log, **pipes) as process,
    ):

        def ask(function: str, model: str, options: Mapping[str, Any]) -> float:
            print(json.dumps([function, model, options]), file=process.stdin, flush=True)
            if line := process.stdout.readline():
                return json.loads(line)
            log.seek(0)
            sys.exit(f"{python} failed:\n{log.read()[-3000:]}")

        yield lambda function, model, **options: lambda: ask(function, model, options)


def spread(values: Sequence[float]) -> str:
    """Returns the median, with the least and the greatest."""
    middle = statistics.median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2 if middle >= 0.1 else 3
    return f"{middle:,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


class Rounds:
    """Prints what it measures, and remembers the targets that were missed."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._values: dict[str, list[float]] = {}
        self.missed: list[str] = []

    def measure(self, title: str, sides: Mapping[str, Callable[[], float]]) -> None:
        self._title, self._values = title, {name: [] for name in sides}
        for _ in range(self._count):
            for name, side in sides.items():
                self._values[name].append(side())
        print(f"{title}: median (least to most) of {self._count} rounds")
        for name, values in self._values.items():
            print(f"  {name:<24} {spread(values)}", flush=True)

    def compare(self, over: str, under: str, least: float = 0) -> None:
        ratios = [a / b for a, b in zip(self._values[over], self._values[under], strict=True)]
        verdict = f"  target {least:.3g}" * bool(least)
        if statistics.median(ratios) < least:
            self.missed.append(f"{self._title}, {over} / {under}")
            verdict += " MISSED"
        print(f"  {over + ' / ' + under:<24} {spread(ratios)}{verdict}", flush=True)
