"""Classifies Fashion-MNIST with a multilayer perceptron, or with two convolutions.

python -m model_zoo.fashion_mnist --data_dir=DIR --model=cnn
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from absl import flags
from keras import layers

import estimator
from model_zoo import script
from model_zoo.classifier import classifier_spec
from model_zoo.idx import read_idx

_CLASSES = 10


def _find(directory: str, name: str) -> str:
    # Some unpackers turn the last dash into a dot.
    for spelling in (f"{name}.gz", name, name.replace("-idx", ".idx")):
        path = os.path.join(directory, spelling)
        if tf.io.gfile.exists(path) and not tf.io.gfile.isdir(path):
            return path
    raise FileNotFoundError(
        f"--data_dir={directory} has no {name}.gz. Give the folder with Fashion-MNIST's four IDX "
        "files; Debian's dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist."
    )


def load_split(directory: str, split: str) -> script.Examples:
    """Reads "train" or "t10k"."""
    image_path = _find(directory, f"{split}-images-idx3-ubyte")
    label_path = _find(directory, f"{split}-labels-idx1-ubyte")
    images, labels = read_idx(image_path, 3), read_idx(label_path, 1)
    if len(images) != len(labels) or not len(images):
        raise ValueError(
            f"{image_path} has {len(images):,} images and {label_path} has {len(labels):,} "
            "labels. Use two files of the same split."
        )
    if images.shape[1:] != (28, 28):
        raise ValueError(
            f"{image_path} has images of {images.shape[1:]}, not Fashion-MNIST's 28x28."
        )
    if labels.max() >= _CLASSES:
        raise ValueError(f"{label_path} has the label {labels.max()}; Fashion-MNIST's are 0 to 9.")
    return script.Examples(images, labels.astype(np.int64))


def _mlp() -> list[layers.Layer]:
    return [
        layers.Flatten(),
        layers.Dense(256, activation="relu"),
        layers.Dropout(0.1),
        layers.Dense(128, activation="relu"),
    ]


def _cnn() -> list[layers.Layer]:
    return [
        layers.Reshape((28, 28, 1)),
        layers.Conv2D(32, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.25),
        layers.Dense(128, activation="relu"),
        layers.Dropout(0.25),
    ]


_BODIES = {"mlp": _mlp, "cnn": _cnn}


def model_fn(
    features: Mapping[str, tf.Tensor], labels: Any, mode: str, params: Mapping[str, Any]
) -> estimator.EstimatorSpec:
    body = _BODIES[params["model"]]()
    network = keras.Sequential([*body, layers.Dense(_CLASSES)], name=params["model"])
    images = tf.cast(features["image"], tf.float32) / 255
    return classifier_spec(network, images, labels, mode, params)


def _job() -> script.Job:
    directory, model = flags.FLAGS.data_dir, flags.FLAGS.model
    train, test = load_split(directory, "train"), load_split(directory, "t10k")
    return script.Job(f"fashion_mnist_{model}", model_fn, {"model": model}, train, test)


if __name__ == "__main__":
    script.define_flags(max_steps=10_000, batch_size=64, learning_rate=0.002, eval_steps=1000)
    flags.DEFINE_string("data_dir", "/usr/share/datasets/fashion-mnist", "The IDX files' folder.")
    flags.DEFINE_enum("model", "mlp", list(_BODIES), "The network.")
    script.run(_job)
