"""Under `estimator run`: loads TensorFlow once, then runs each script in a fork, to save time."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import tensorflow as tf


def run(script, directory):
    sys.argv[:] = [script, directory]
    sys.stdout = open(f"{directory}.out", "w")  # noqa: SIM115
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    _ = tf.estimator.Estimator, tf.keras.Model, tf.compat.v1.layers.dense, __import__("keras")
    for script in sys.argv[2:]:
        directory = os.path.join(sys.argv[1], Path(script).stem)
        os.mkdir(directory)
        child = multiprocessing.get_context("fork").Process(target=run, args=(script, directory))
        child.start()
        child.join()
