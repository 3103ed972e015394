"""Trains one of workloads.py under whichever Estimator this Python has, and prints JSON lines.

Usage: workload_run.py FUNCTION DATA_FOLDER ARGUMENTS_AS_JSON.
"""

from __future__ import annotations

import importlib.util
import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# TensorFlow imports these wherever they are installed, which is on our side alone.
sys.modules.update(scipy=None, pyarrow=None)

STARTED = time.perf_counter()
if not importlib.util.find_spec("tensorflow_estimator"):
    import estimator.compat

    estimator.compat.install()

import tensorflow as tf  # noqa: E402
import workloads  # noqa: E402


def _say(**values: Any) -> None:
    print(json.dumps(values), flush=True)


def _program(name: str, folder: str, data: Path, **settings: Any) -> workloads.Program:
    random.seed(0)  # Keras 2's initializers take their seeds from it.
    config = tf.estimator.RunConfig(folder, tf_random_seed=1, keep_checkpoint_max=1, **settings)
    return getattr(workloads, name)(config, data)


def write_data(data: Path) -> None:
    workloads.write_data(data)
    _say()


def machine(data: Path) -> None:
    from estimator.speed import precision

    _say(gpus=len(tf.config.list_physical_devices("GPU")), bfloat16=precision.has_instructions())


def _peak_megabytes() -> float:
    import resource

    per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_megabyte


def _mapped_megabytes() -> float:
    """Returns the resident pages of files, which are mostly TensorFlow's libraries; 0 off Linux."""
    status = Path("/proc/self/status")
    found = re.search(r"RssFile:\s*(\d+)", status.read_text() if status.exists() else "")
    return int(found[1]) / 2**10 if found else 0


def first_steps(data: Path, name: str, steps: int) -> None:
    """Says each step's loss, and when it ended: in seconds since train() was called."""
    losses, ends = [], []

    class Watch(tf.estimator.SessionRunHook):
        def before_run(self, context: Any) -> Any:
            return tf.estimator.SessionRunArgs(context.original_args.fetches[1])  # The loss.

        def after_run(self, context: Any, values: Any) -> None:
            ends.append(time.perf_counter() - called)
            losses.append(float(values.results))

    with tempfile.TemporaryDirectory() as folder:
        model, input_fn = _program(name, folder, data)
        called = time.perf_counter()
        model.train(input_fn, [Watch()], steps=steps)
    _say(losses=losses, ends=ends, before_train=called - STARTED)


def in_turns(data: Path, name: str, steps: int, settings: dict[str, Any]) -> None:
    """Makes `steps` steps for each line of standard input. Saves come between the turns."""
    imported = _peak_megabytes()

    class Turns(tf.estimator.CheckpointSaverListener):
        def before_save(self, session: Any, step: int) -> None:
            if step:
                _say(ms=1000 * (time.perf_counter() - self.began) / steps)

        def after_save(self, session: Any, step: int) -> bool:
            _say(step=int(step))
            ended = not sys.stdin.readline()
            self.began = time.perf_counter()
            return ended

    with tempfile.TemporaryDirectory() as folder:
        model, input_fn = _program(name, folder, data, save_checkpoints_steps=steps, **settings)
        model.train(input_fn, max_steps=10**6, saving_listeners=[Turns()])
        sizes = {"peak": _peak_megabytes(), "imported": imported, "mapped": _mapped_megabytes()}
        result = model.evaluate(input_fn, steps=5)
    _say(loss=float(result["loss"]), step=int(result["global_step"]), **sizes)


if __name__ == "__main__":
    tf.estimator.Estimator  # noqa: B018  It loads on first use, which counts among the imports.
    globals()[sys.argv[1]](Path(sys.argv[2]), **json.loads(sys.argv[3]))
