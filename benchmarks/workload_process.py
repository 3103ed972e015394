"""Starts workload_run.py in a process of its own, and talks to it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The steps in one turn, which takes a second or two on TensorFlow 2.15.
STEPS = {"census": 200, "ctr": 100, "transformer": 6, "lstm": 50, "resnet": 25, "small": 2000}


class Run:
    """One call of a function of workload_run.py. Use it as a context manager."""

    def __init__(
        self,
        python: str,
        function: str,
        data: str,
        environment: Mapping[str, str] | None = None,
        **arguments: Any,
    ) -> None:
        script = str(Path(__file__).with_name("workload_run.py"))
        variables = {**os.environ, **(environment or {})}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Or start-up would time the compiler.
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, script, function, data, json.dumps(arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=variables,
            text=True,
        )

    def read(self) -> dict[str, Any]:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        sys.exit(f"{self._process.args} failed:\n{self._log.read()[-3000:]}")

    def turn(self) -> float:
        """Lets `in_turns` make its steps, and returns the milliseconds that each took."""
        # Right after a turn that filled both cores, Linux keeps the next one's threads on one.
        time.sleep(0.5)
        print(file=self._process.stdin, flush=True)
        milliseconds = self.read()["ms"]
        self.read()  # It has saved, and is idle.
        return milliseconds

    def finish(self) -> dict[str, Any]:
        self._process.stdin.close()
        return self.read()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()


def answer(python: str, function: str, data: str, **arguments: Any) -> dict[str, Any]:
    with Run(python, function, data, **arguments) as run:
        return run.finish()


def difference(found: list[float], expected: list[float]) -> float:
    """Returns the largest relative difference of two lists of losses."""
    gaps = [abs(a - b) / max(abs(b), 1e-12) for a, b in zip(found, expected, strict=True)]
    return max(gap if gap == gap else float("inf") for gap in gaps)
