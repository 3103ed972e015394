"""Classifies the UCI handwritten digits with one hidden layer. It needs no download.

python -m model_zoo.digits --model_dir=runs/digits
"""

from __future__ import annotations

import gzip
from collections.abc import Mapping
from importlib import resources
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from absl import flags

import estimator
from model_zoo import script
from model_zoo.classifier import classifier_spec


def load_digits() -> tuple[script.Examples, script.Examples]:
    """Returns the training and the held-out examples; every fifth row is held out."""
    packed = resources.files("model_zoo").joinpath("data/digits.csv.gz").read_bytes()
    rows = np.loadtxt(gzip.decompress(packed).splitlines(), delimiter=",", dtype=np.int64)
    held_out = np.arange(len(rows)) % 5 == 0
    images, labels = rows[:, :-1].astype(np.float32), rows[:, -1]
    return (
        script.Examples(images[~held_out], labels[~held_out]),
        script.Examples(images[held_out], labels[held_out]),
    )


def model_fn(
    features: Mapping[str, tf.Tensor], labels: Any, mode: str, params: Mapping[str, Any]
) -> estimator.EstimatorSpec:
    network = keras.Sequential(
        [
            keras.layers.Rescaling(1 / 16),
            keras.layers.Dense(params["hidden_units"], activation="relu", name="hidden"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(10, name="logits"),
        ],
        name="digits",
    )
    return classifier_spec(network, features["image"], labels, mode, params)


def _job() -> script.Job:
    return script.Job(
        "digits", model_fn, {"hidden_units": flags.FLAGS.hidden_units}, *load_digits()
    )


if __name__ == "__main__":
    script.define_flags(max_steps=3000, batch_size=32, learning_rate=0.005, eval_steps=300)
    flags.DEFINE_integer("hidden_units", 128, "The hidden layer's width.", lower_bound=1)
    script.run(_job)
