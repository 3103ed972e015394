"""Trains each agent with its default flags on several seeds, and checks the final rewards.

It exits with 1 unless at least 4 in 5 of each agent's seeds reach the task's target.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile

from environments import ROOT

TARGETS = {"cartpole": 475, "pendulum": -250}
RUNS = [
    "cartpole/dqn",
    "cartpole/double_dqn",
    "cartpole/vpg",
    "cartpole/trpo",
    "pendulum/naf",
    "pendulum/trpo",
    "cartpole/dueling_dqn",
]


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def train(task: str, agent: str, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as model_dir:
        flags = [f"--agent={agent}", f"--seed={seed}", f"--model_dir={model_dir}"]
        command = [sys.executable, "-m", f"model_zoo.{task}", *flags]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    options = parser.parse_args()
    met = True
    for run in options.runs:
        (task, agent), reached = run.split("/"), 0
        for seed in options.seeds:
            before = cpu_seconds()
            result = train(task, agent, seed)
            reached += result["mean_reward"] >= TARGETS[task]
            print(
                f"{run} seed {seed}: mean_reward {result['mean_reward']:.1f} after "
                f"{result['timesteps']:,} timesteps, {cpu_seconds() - before:.0f} CPU seconds",
                flush=True,
            )
        print(f"{run}: {reached} of {len(options.seeds)} seeds reach {TARGETS[task]}", flush=True)
        met &= 5 * reached >= 4 * len(options.seeds)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
