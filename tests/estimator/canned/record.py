"""Stores what the real tf.estimator does in data/. Run it from the root, under TensorFlow 2.15:

python -m tests.estimator.canned.record
"""

import importlib
import json
import shutil
import sys
import tempfile
import types
from pathlib import Path

import tensorflow as tf

from tests.estimator.canned import recordings

if not tf.__version__.startswith("2.15."):
    sys.exit(f"This needs TensorFlow 2.15, not {tf.__version__}. Use `make oracle`.")

API = types.SimpleNamespace(
    v1=tf.compat.v1.estimator,
    v2=tf.estimator,
    keras=tf.keras,
    model_to_estimator=tf.keras.estimator.model_to_estimator,
    module=lambda path: importlib.import_module(f"tensorflow_estimator.python.estimator.{path}"),
)


def store(name, result):
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in result.items()]
    (recordings.DATA / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def keep_checkpoint(directory, name):
    kept, prefix = recordings.DATA / name, Path(tf.train.latest_checkpoint(directory))
    kept.mkdir()
    for pattern in (".index", ".data-*"):
        for path in prefix.parent.glob(prefix.name + pattern):
            shutil.copy(path, kept)
    (kept / "checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')


shutil.rmtree(recordings.DATA, ignore_errors=True)
recordings.DATA.mkdir()
for name, program in recordings.programs(API).items():
    with tempfile.TemporaryDirectory() as directory:
        store(name, program(directory))
        if name in recordings.RESUMED:
            keep_checkpoint(directory, name)
            store(f"{name}_resumed", recordings.resume(API, name, directory))
