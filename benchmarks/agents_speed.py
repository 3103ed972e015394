"""DQN's timesteps a second, ours beside Stable-Baselines3's, in alternating rounds.

Both have the same settings. It exits with 1 if ours is not twice as fast.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from agents_worker import SETTINGS
from environments import ROOT
from rounds import spread

LEAST_SPEEDUP = 2.0
_PACKAGES = ["torch==2.13.0", "stable-baselines3==2.9.2"]


def python_sb3() -> str:
    """Returns $SB3_PYTHON if it is set, and otherwise that of .venv-sb3, made on first use."""
    if chosen := os.environ.get("SB3_PYTHON"):
        return chosen
    folder = ROOT / ".venv-sb3"
    python = str(folder / "bin" / "python")
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *_PACKAGES], check=True, stdout=sys.stderr
        )
        (folder / "ready").touch()
    return python


@contextlib.contextmanager
def worker(python: str, *arguments: object) -> Iterator[Callable[[], dict[str, float]]]:
    """Yields a function that runs one round in a process which stays up between rounds."""
    command = [python, str(Path(__file__).with_name("agents_worker.py")), *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, text=True, stderr=log, **pipes) as process,
    ):

        def answer() -> str:
            if line := process.stdout.readline():
                return line
            log.seek(0)
            sys.exit(f"{python} failed:\n{log.read()[-3000:]}")

        def one_round() -> dict[str, float]:
            print(file=process.stdin, flush=True)
            return json.loads(answer())

        answer()  # Its start-up must not overlap the other side's first round.
        yield one_round


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timesteps", type=int, default=20_000)
    parser.add_argument("--settings", nargs="+", choices=list(SETTINGS), default=list(SETTINGS))
    options = parser.parse_args()
    their_python, missed = python_sb3(), []
    for settings in options.settings:
        with (
            worker(their_python, "sb3", settings, options.timesteps) as theirs,
            worker(sys.executable, "ours", settings, options.timesteps) as ours,
        ):
            rounds = [(theirs(), ours()) for _ in range(options.rounds)]
        print(f"{settings}: median (least to most) of {options.rounds} rounds")
        for measure in ("timesteps/s", "timesteps/CPU s"):
            for side, name in enumerate(("SB3 ", "ours")):
                print(f"  {measure:<16} {name}  {spread([r[side][measure] for r in rounds])}")
        ratios = [new["timesteps/s"] / old["timesteps/s"] for old, new in rounds]
        print(f"  timesteps/s, ours over SB3: {spread(ratios)}", flush=True)
        if statistics.median(ratios) < LEAST_SPEEDUP:
            missed.append(settings)
    if missed:
        print(f"Missed: {' and '.join(missed)} should reach {LEAST_SPEEDUP}x.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
