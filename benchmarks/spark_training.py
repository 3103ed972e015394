"""Times two workers on Fashion-MNIST, with and without Spark, and watches the executors' memory.

python benchmarks/spark_training.py [--rows=60000] [--epochs=4] [--rounds=5]

It needs Linux and Java. It exits with 1 if a target is missed.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from rounds import Rounds

import estimator
import hooks
from model_zoo.idx import read_idx

BATCH_SIZE = 256
LEAST_SPEED, MOST_GROWTH = 0.8, 1.02
# Spark's shuffle fills the heap that it is given before it spills, so the JVM has a bound instead:
# its heap, and Spark's standard overhead.
MOST_JVM_MB = 512 + 384
PROCESSES = {"python": b"pyspark.daemon", "jvm": b"CoarseGrainedExecutorBackend"}
# TensorFlow's servers listen on every interface, so they get a network that has only loopback.
# Only a process that has started no thread can move there.
ISOLATED = """
import contextlib, os, sys
from estimator.cli.launch import _isolate
with contextlib.suppress(OSError):
    _isolate()
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


class Stopwatch(hooks.Hook):
    """Records the examples a second of every epoch but the first."""

    chief_only = True

    def __init__(self, rows):
        self._rows, self._ended = rows, None

    def after_epoch(self, loop):
        now = time.perf_counter()
        if self._ended is not None:
            loop.history.record(loop.step, {"rate": self._rows / (now - self._ended)}, source="run")
        self._ended = now


def load(options):
    """Returns pixels as signed bytes, which Spark has."""
    images = read_idx(f"{options.data_dir}/train-images-idx3-ubyte.gz", 3)[: options.rows]
    labels = read_idx(f"{options.data_dir}/train-labels-idx1-ubyte.gz", 1)[: options.rows]
    return (images.reshape(-1, 784) - 128).view(np.int8), labels.astype(np.int64)


def train(data, rows, epochs, directory):
    """Returns the median rate, or None if there is only one epoch or this is not the chief."""
    keras.utils.set_random_seed(1)
    dense = [keras.layers.Dense(units, "relu") for units in (256, 128)]
    scaling = [keras.Input([784]), keras.layers.Rescaling(1 / 128)]
    model = keras.Sequential([*scaling, *dense, keras.layers.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    optimizer = estimator.GraphOptimizer.from_keras(model, data, model_dir=directory)
    end = hooks.After(epochs=epochs)
    history = optimizer.optimize(end, end, hooks=[Stopwatch(rows)])
    rates = [rate for _, rate in history.series("rate", source="run")]
    return float(np.median(rates)) if rates else None


def as_worker(options):
    images, labels = load(options)
    data = estimator.GraphDataset.from_arrays((images, labels), BATCH_SIZE)
    if rate := train(data, len(labels), options.epochs, options.worker_dir):
        Path(options.worker_dir, "rate").write_text(str(rate))


def without_spark(folder):
    launch = [sys.executable, "-m", "estimator", "launch", "--workers=2", "--"]
    worker = [sys.executable, *sys.argv, f"--worker_dir={folder}"]
    variables = {**os.environ, "OMP_NUM_THREADS": "1"}  # As Spark sets it for a task of one core.
    subprocess.run([*launch, *worker], check=True, stdout=sys.stderr, env=variables)
    return float((folder / "rate").read_text())


def resident_megabytes():
    """Returns the size of the largest process of each kind that descends from this one."""
    found = dict.fromkeys(PROCESSES, 0.0)
    pending = [Path("/proc/self")]
    while pending:
        process = pending.pop()
        with contextlib.suppress(OSError):  # It has ended.
            command, pages = (process / "cmdline").read_bytes(), (process / "statm").read_text()
            size = int(pages.split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            for kind in (kind for kind, word in PROCESSES.items() if word in command):
                found[kind] = max(found[kind], round(size))
            pending += [Path(f"/proc/{child}") for child in _children(process.resolve().name)]
    return found


def _children(parent):
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if status.read_text().rpartition(")")[2].split()[1] == parent:
                yield status.parent.name


def peak_during(work):
    samples = [resident_megabytes()]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while concurrent.futures.wait([running], 0.3).not_done:
            samples.append(resident_megabytes())
    running.result()
    return {kind: max(sample[kind] for sample in samples) for kind in PROCESSES}


def write_copies(folder, images, labels, copies):
    import pyarrow.parquet

    folder.mkdir()
    pixels = pyarrow.ListArray.from_arrays(np.arange(len(labels) + 1) * 784, images.ravel())
    table = pyarrow.table({"image": pixels, "label": labels})
    for half, rows in enumerate([table[: len(labels) // 2], table[len(labels) // 2 :]]):
        pyarrow.parquet.write_table(rows, folder / f"0-{half}.parquet", row_group_size=2000)
        for copy in range(1, copies):
            os.link(folder / f"0-{half}.parquet", folder / f"{copy}-{half}.parquet")


def start_spark(folder):
    import pyspark

    home = folder / "home"  # Executors write their logs in SPARK_HOME.
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.executor.memory": "512m",  # About the least that Spark takes.
        "spark.sql.parquet.columnarReaderBatchSize": "256",
    }
    return estimator.spark.session("local-cluster[2,1,2048]", settings)


def compare(options, folder):
    images, labels = load(options)
    folders = (folder / str(number) for number in itertools.count())
    rounds = Rounds(options.rounds)
    with start_spark(folder) as spark:

        def run(copies, epochs):
            files = next(folders)
            write_copies(files, images, labels, copies)
            data = estimator.spark.from_dataframe(
                spark.read.parquet(str(files)), "image", "label", batch_size=BATCH_SIZE, workers=2
            )
            return train(data, copies * len(labels), epochs, f"{files}-model")

        sides = {
            "without Spark": lambda: without_spark(next(folders)),
            "on Spark": lambda: run(1, options.epochs),
        }
        rounds.measure("examples a second", sides)
        rounds.compare("on Spark", "without Spark", LEAST_SPEED)
        peaks = []
        for copies in options.copies:
            peaks.append(peak_during(functools.partial(run, copies, 1)))
            print(f"peak MB of an executor, {copies * len(labels):,} rows: {peaks[-1]}", flush=True)
    grew = peaks[-1]["python"] > MOST_GROWTH * peaks[0]["python"] or peaks[-1]["jvm"] > MOST_JVM_MB
    if grew:
        print(f"MISSED: Python may grow {MOST_GROWTH} times, and the JVM to {MOST_JVM_MB} MB")
    return bool(rounds.missed) or grew


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data_dir", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--epochs", type=int, default=4, help="at least 2; the first is not timed")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 10], help="for the memory")
    parser.add_argument("--worker_dir", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.epochs < 2:
        parser.error(f"--epochs={options.epochs} leaves nothing to time. Give 2 or more")
    if options.worker_dir:
        return as_worker(options)
    if "ESTIMATOR_BENCH_ISOLATED" not in os.environ:
        os.environ["ESTIMATOR_BENCH_ISOLATED"] = "1"
        os.execv(sys.executable, [sys.executable, "-c", ISOLATED, *sys.argv])
    with tempfile.TemporaryDirectory(prefix="estimator-bench-") as folder:
        missed = compare(options, Path(folder))
    sys.exit(missed)


if __name__ == "__main__":
    main()
