"""Batches a second, and bytes sent in a step, of two workers beside one and beside 2.15.

Each worker is held to one core, which stands for its machine; a parameter server shares them.
It needs Linux, two free cores and user namespaces; and `tc`, to slow the network down.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_WARM_UP = 4  # Steps of each worker.
_MODES = {"1 worker": (1, 0), "2 workers, all-reduce": (2, 0), "2 workers, 1 server": (2, 1)}


def _loopback_bytes() -> int:
    """The job has a network of its own, so this counts all its traffic and no other."""
    lines = Path("/proc/net/dev").read_text().splitlines()
    return int(next(line for line in lines if "lo:" in line).split(":")[1].split()[0])


def _load_estimator() -> bool:
    """Says whether this Python has tf.estimator itself."""
    if is_old := bool(importlib.util.find_spec("tensorflow_estimator")):
        return is_old
    import estimator.compat

    estimator.compat.install()
    return is_old


def _task(folder: str, data: str, name: str, seconds: str, gigabits: str) -> None:
    place = json.loads(os.environ["TF_CONFIG"])
    kind, jobs = place["task"]["type"], place["cluster"]
    workers, in_step = 1 + len(jobs.get("worker", ())), "worker" in jobs and "ps" not in jobs
    if kind == "chief" and float(gigabits):  # All tasks' traffic shares the job's loopback.
        limit = f"tc qdisc add dev lo root tbf rate {gigabits}gbit burst 256k latency 500ms"
        subprocess.run(limit.split(), check=True)
    if kind != "ps":
        os.environ["TF_NUM_INTEROP_THREADS"] = "2"  # As on any machine: one may wait for peers.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[kind == "worker"]])
    is_old = _load_estimator()
    import tensorflow as tf
    import workloads

    class Clock(tf.estimator.SessionRunHook):
        batches, start = 0, None

        def after_run(self, run_context: Any, run_values: Any) -> None:
            self.batches += 1
            if self.batches == _WARM_UP:
                Path(folder, f"warm-{kind}").touch()
                while not in_step and len([*Path(folder).glob("warm-*")]) < workers:
                    time.sleep(0.05)
            if kind != "chief" or self.batches < _WARM_UP + 1:
                return
            if self.start and time.perf_counter() - self.start[0] < float(seconds):
                return
            step = run_context.session.run(tf.compat.v1.train.get_global_step())
            now = (time.perf_counter(), int(step), _loopback_bytes())
            if self.start:
                spent, steps, sent = (b - a for a, b in zip(self.start, now, strict=True))
                rate = steps * (workers if in_step else 1) / spent
                print("measured", json.dumps([rate, sent / steps / 1e6]), flush=True)
            self.start = now

    strategy = None
    if in_step and is_old:
        tf.compat.v1.disable_eager_execution()
        tf.compat.v1.enable_resource_variables()
        strategy = tf.compat.v1.distribute.experimental.MultiWorkerMirroredStrategy()
    config = tf.estimator.RunConfig(
        f"{folder}/run",
        train_distribute=strategy,
        save_summary_steps=0,
        checkpoint_save_graph_def=False,
        experimental_max_worker_delay_secs=0,
    )
    model, input_fn = getattr(workloads, name)(config, Path(data))
    # A worker of 2.15 that finds the variables unset asks again only after 30 seconds.
    while is_old and kind == "worker" and not in_step and not Path(folder, "warm-chief").exists():
        time.sleep(0.1)
    training = tf.estimator.TrainSpec(input_fn, 10**9, [Clock()])
    tf.estimator.train_and_evaluate(model, training, tf.estimator.EvalSpec(input_fn))


def _measure(python: str, mode: str, name: str, data: str, options: Any) -> list[list[float]]:
    workers, servers = _MODES[mode]
    launch = [sys.executable, "-m", "estimator", "launch", f"--workers={workers}"]
    found = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        task = [python, __file__, "--task", folder, data, name, str(options.seconds)]
        task.append(str(options.gigabits))
        command = [*launch, f"--ps={servers}", "--isolate", "--", *task]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as job:
            for line in job.stdout:
                found += [json.loads(text) for text in line.split("measured ")[1:]]
                if len(found) == options.windows:
                    break
            job.kill()  # The launcher takes its tasks with it.
        time.sleep(0.5)
        log.seek(0)
        if not found:
            print(f"{name}, {mode} FAILED on {python}:\n{log.read()[-3000:]}", flush=True)
        return found or [[0.0, 0.0]]


def main() -> None:
    from environments import python_215
    from rounds import spread

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=["ctr", "transformer"])
    parser.add_argument("--rounds", type=int, default=1, help="launches of each job, in turn")
    parser.add_argument("--windows", type=int, default=3, help="measurements in each launch")
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a window")
    parser.add_argument("--gigabits", type=float, default=0, help="a second, for all traffic")
    options = parser.parse_args()
    sides = [("ours", sys.executable, mode) for mode in _MODES]
    sides += [("2.15", python_215(), mode) for mode in _MODES if mode != "1 worker"]
    with tempfile.TemporaryDirectory() as data:
        subprocess.run([sys.executable, __file__, "--data", data], check=True, capture_output=True)
        for name in options.workloads:
            found: dict[tuple[str, str], list[list[float]]] = {}
            for who, python, mode in sides * options.rounds:
                found.setdefault((who, mode), []).extend(
                    _measure(python, mode, name, data, options)
                )
            print(f"{name}: batches a second, median (least to most); MB sent in a global step")
            rates = {}
            for (who, mode), windows in found.items():
                speeds, sizes = zip(*windows, strict=True)
                rates[who, mode] = statistics.median(speeds)
                print(
                    f"  {who + ', ' + mode:<30} {spread(speeds):<24} {statistics.median(sizes):.2f}"
                )
            ours, old = (
                max(
                    rate
                    for (who, mode), rate in rates.items()
                    if who == side and mode != "1 worker"
                )
                for side in ("ours", "2.15")
            )
            alone = rates["ours", "1 worker"] or math.nan
            print(f"  our best 2 workers / our 1       {ours / alone:.2f}")
            print(f"  our best 2 workers / 2.15's best {ours / (old or math.nan):.2f}", flush=True)


def _write_data(folder: str) -> None:
    import workloads

    workloads.write_data(Path(folder), rows=4000)


if __name__ == "__main__":
    part = {"--task": _task, "--data": _write_data}.get("".join(sys.argv[1:2]))
    part(*sys.argv[2:]) if part else main()
