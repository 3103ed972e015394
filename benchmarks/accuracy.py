"""Trains the zoo's models with default flags, and checks their accuracy and time.

It exits with 1 if a run misses its target.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time

# Each job's command, least accuracy, and most seconds without a cluster.
JOBS = {
    "digits": (["model_zoo.digits"], 0.96, 60),
    "epochs": (["model_zoo.digits_epochs"], 0.96, 60),
    "mlp": (["model_zoo.fashion_mnist", "--model=mlp"], 0.883, 1200),
    "cnn": (["model_zoo.fashion_mnist", "--model=cnn"], 0.916, 1200),
}


def run(arguments: list[str], launch: list[str]) -> tuple[float, float]:
    """Returns the accuracy, and the seconds that the whole process took."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", *arguments, f"--model_dir={directory}"]
        if launch:
            command = [sys.executable, "-m", "estimator", "launch", *launch, "--", *command]
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.monotonic() - start
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return json.loads(done.stdout[done.stdout.rindex("{") :])["accuracy"], seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--data_dir", help="Fashion-MNIST's folder, if it is not Debian's")
    parser.add_argument("--launch", default="", help='flags of a cluster: "--workers=2 --isolate"')
    options = parser.parse_args()
    missed = False
    for name in options.jobs:
        arguments, least_accuracy, most_seconds = JOBS[name]
        if options.data_dir and name in ("mlp", "cnn"):
            arguments = [*arguments, f"--data_dir={options.data_dir}"]
        for seed in options.seeds:
            accuracy, seconds = run([*arguments, f"--seed={seed}"], options.launch.split())
            met = accuracy >= least_accuracy and (seconds < most_seconds or options.launch)
            missed = missed or not met
            verdict = "" if met else f"  MISSED {least_accuracy} in {most_seconds} s"
            print(f"{name} seed {seed}: {accuracy:.4f} in {seconds:.0f} s{verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
