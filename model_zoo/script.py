"""What the zoo's scripts share: their flags, their four modes, and the JSON line at the end."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from absl import app, flags

import estimator

FLAGS = flags.FLAGS

# Errors whose message is all that a person at the terminal needs.
_EXPLAINED = (ImportError, OSError, ValueError, RuntimeError, tf.errors.OpError)


@dataclasses.dataclass(frozen=True)
class Examples:
    images: np.ndarray
    labels: np.ndarray

    def part(self, rows: slice) -> Examples:
        return Examples(self.images[rows], self.labels[rows])

    def input_fn(self, batch_size: int, *, training: bool) -> Callable[[], Any]:
        return estimator.inputs.numpy_input_fn(
            {"image": self.images},
            self.labels,
            batch_size=batch_size,
            num_epochs=None if training else 1,
            shuffle=training,
        )


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    model_fn: Callable[..., estimator.EstimatorSpec]
    params: Mapping[str, Any]
    train: Examples
    test: Examples


def define_flags(*, max_steps: int, batch_size: int, learning_rate: float, eval_steps: int) -> None:
    """Defines the shared flags, with this script's defaults."""
    estimator.flags.define_flags()
    flags.DEFINE_enum(
        "mode",
        "train",
        ["train", "evaluate", "predict", "export"],
        "train also evaluates and exports; predict prints a JSON line for each test example.",
        module_name=sys.argv[0],
    )
    _define_count("max_steps", max_steps, "The step at which training ends.")
    _define_count("eval_every_steps", eval_steps, "Steps between evaluations.")
    _define_update_flags(batch_size, learning_rate)


def define_epoch_flags(*, max_epochs: int, batch_size: int, learning_rate: float) -> None:
    """Defines the flags of a script that trains by epochs."""
    estimator.flags.define_flags()
    _define_count("max_epochs", max_epochs, "The last epoch.")
    _define_update_flags(batch_size, learning_rate)


def _define_count(name: str, default: int, text: str) -> None:
    flags.DEFINE_integer(name, default, text, lower_bound=1, module_name=sys.argv[0])


def _define_update_flags(batch_size: int, learning_rate: float) -> None:
    _define_count("batch_size", batch_size, "Examples in a worker's training step.")
    text = "Adam's first learning rate."
    flags.DEFINE_float("learning_rate", learning_rate, text, module_name=sys.argv[0])
    flags.register_validator(
        "learning_rate", lambda rate: 0 < rate < math.inf, "It must be a number above 0."
    )


def own_rows(config: estimator.RunConfig) -> slice:
    """Returns this worker's share of the training data."""
    return slice(config.global_id_in_cluster, None, config.num_worker_replicas or 1)


def run(make_job: Callable[[], Job]) -> None:
    """Parses the flags, does what --mode says, and ends standard output with the metrics."""
    main(lambda: _run_mode(make_job()))


def main(work: Callable[[], Mapping[str, Any]]) -> None:
    """Parses the flags, and prints what `work` returns as a JSON line."""

    def with_flags(argv: Sequence[str]) -> None:
        if len(argv) > 1:
            raise app.UsageError(f"Unexpected arguments {argv[1:]}. Flags start with --.")
        try:
            result = work()
        except KeyboardInterrupt:  # The loop has saved, and said so.
            sys.exit(130)
        except _EXPLAINED as error:
            if FLAGS.verbosity > 0:
                raise
            sys.exit(f"{type(error).__name__}: {error}\n(--verbosity=1 shows the traceback.)")
        if result:  # In a cluster, only one task has the metrics.
            print(_json(result))

    app.run(with_flags)


def run_config(name: str) -> estimator.RunConfig:
    return estimator.flags.run_config(model_dir=FLAGS.model_dir or f"runs/{name}")


def _run_mode(job: Job) -> dict[str, Any]:
    shared = {name: FLAGS[name].value for name in ("max_steps", "batch_size", "learning_rate")}
    model = estimator.Estimator(
        job.model_fn,
        config=run_config(job.name),
        params={**shared, **job.params},
    )
    test_input = job.test.input_fn(_even_batch(len(job.test.labels)), training=False)
    image = tf.TensorSpec([None, *job.test.images.shape[1:]], job.test.images.dtype)
    receiver = estimator.export.build_raw_serving_input_receiver_fn({"image": image})

    if FLAGS.mode == "train":
        metrics, exported = estimator.train_and_evaluate(
            model,
            estimator.TrainSpec(
                job.train.part(own_rows(model.config)).input_fn(FLAGS.batch_size, training=True),
                FLAGS.max_steps,
            ),
            estimator.EvalSpec(
                test_input,
                steps=None,
                exporters=estimator.FinalExporter("final", receiver),
                every_n_steps=FLAGS.eval_every_steps,
            ),
        )
        return {**metrics, "export_dir": os.fsdecode(exported[0])} if exported else {}

    if model.latest_checkpoint() is None:
        raise ValueError(
            f"--mode={FLAGS.mode} needs a trained model, and --model_dir={model.model_dir} has no "
            "checkpoint. Run with --mode=train first."
        )
    metrics = model.evaluate(test_input)
    if FLAGS.mode == "predict":
        for prediction in model.predict(test_input):
            print(_json(prediction))
    elif FLAGS.mode == "export":
        base = os.path.join(model.model_dir, "export", "final")
        metrics["export_dir"] = os.fsdecode(model.export_saved_model(base, receiver))
    return metrics


def _even_batch(rows: int) -> int:
    """Returns a batch size that divides `rows`, since the reported loss is a mean over batches."""
    return max(size for size in range(1, 501) if rows % size == 0)


def _json(values: Mapping[str, Any]) -> str:
    return json.dumps({name: np.asarray(value).tolist() for name, value in values.items()})
