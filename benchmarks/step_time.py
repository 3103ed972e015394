"""Steps a second and prediction latency, ours beside tf.estimator 2.15's, in alternating rounds.

Both run with default settings. It exits with 1 if the small model misses a target.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from environments import python_215

LEAST_SPEEDUP, MOST_PREDICT_MS = 2.0, 2.0


@contextlib.contextmanager
def worker(python: str, model: str) -> Iterator[Callable[[], dict[str, float]]]:
    """Yields a function that runs one round in a process which stays up between rounds."""
    command = [python, str(Path(__file__).with_name("step_worker.py")), model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, text=True, stderr=log, **pipes) as process,
    ):

        def one_round() -> dict[str, float]:
            print(file=process.stdin, flush=True)
            if line := process.stdout.readline():
                return json.loads(line)
            log.seek(0)
            sys.exit(f"{python} failed:\n{log.read()[-3000:]}")

        yield one_round


def spread(values: list[float], digits: int) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--models", nargs="+", choices=["small", "medium"], default=["small", "medium"]
    )
    options = parser.parse_args()
    old_python, met = python_215(), True
    for model in options.models:
        with worker(old_python, model) as old, worker(sys.executable, model) as ours:
            rounds = [(old(), ours()) for _ in range(options.rounds)]
        print(f"{model}: median (least to most) of {options.rounds} rounds")
        for measure, digits in (("steps/s", 0), ("predict ms", 2)):
            for side, name in enumerate(("2.15", "ours")):
                print(
                    f"  {measure:<11} {name}  {spread([r[side][measure] for r in rounds], digits)}"
                )
        ratios = [new["steps/s"] / old["steps/s"] for old, new in rounds]
        print(f"  steps/s, ours over 2.15: {spread(ratios, 2)}", flush=True)
        if model == "small":
            latency = statistics.median(new["predict ms"] for _, new in rounds)
            met = statistics.median(ratios) >= LEAST_SPEEDUP and latency < MOST_PREDICT_MS
    if not met:
        print(
            f"Missed: the small model needs {LEAST_SPEEDUP}x and a predict in {MOST_PREDICT_MS} ms."
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
