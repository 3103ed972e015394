"""Classifies the digits from a Spark DataFrame, with a Keras model trained on the executors.

python -m model_zoo.spark_digits --master='local[2]' --model_dir=runs/spark_digits
"""

from __future__ import annotations

import logging
import sys
from typing import Any

import keras
from absl import flags

import estimator
import hooks
from model_zoo import script
from model_zoo.digits import load_digits

FLAGS = flags.FLAGS


def _frame(spark: Any, examples: script.Examples) -> Any:
    rows = zip(examples.images.tolist(), examples.labels.tolist(), strict=True)
    return spark.createDataFrame(list(rows), "image array<float>, label long")


def _network() -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input([64]),
            keras.layers.Rescaling(1 / 16),
            keras.layers.Dense(128, activation="relu", name="hidden"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(10, name="logits"),
        ],
        name="digits",
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(FLAGS.learning_rate), loss, metrics=["accuracy"])
    return model


def _main() -> dict[str, Any]:
    config = script.run_config("spark_digits")
    if FLAGS.seed is not None:
        keras.utils.set_random_seed(FLAGS.seed)
    logging.getLogger("py4j").setLevel(logging.WARNING)
    with estimator.spark.session(FLAGS.master, {"spark.ui.showConsoleProgress": "false"}) as spark:
        return _train(spark, config)


def _train(spark: Any, config: estimator.RunConfig) -> dict[str, Any]:
    training, held_out = (_frame(spark, examples) for examples in load_digits())
    data = estimator.spark.from_dataframe(
        training,
        "image",
        "label",
        batch_size=FLAGS.batch_size,
        workers=FLAGS.workers,
        validation=held_out,
    )
    optimizer = estimator.GraphOptimizer.from_keras(_network(), data, clip_norm=5, config=config)
    history = optimizer.optimize(hooks.After(epochs=FLAGS.max_epochs), hooks.Every(epochs=5))
    step, accuracy = history.series("accuracy", source="eval")[-1]
    return {"accuracy": accuracy, "loss": history.latest["eval/loss"], "global_step": step}


if __name__ == "__main__":
    script.define_epoch_flags(max_epochs=25, batch_size=64, learning_rate=0.01)
    flags.FLAGS["batch_size"].help = "Examples in a training step, of all workers together."
    where = {"module_name": sys.argv[0]}
    flags.DEFINE_string("master", None, "Spark's master URL. spark-submit sets its own.", **where)
    flags.DEFINE_integer("workers", 2, "Tasks that train together.", lower_bound=1, **where)
    script.main(_main)
