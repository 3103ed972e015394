"""Classifies the digits by epochs with a Trainer: validation, annealing, and the best weights.

python -m model_zoo.digits_epochs --model_dir=runs/digits_epochs
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from absl import flags
from tensorflow.compat import v1

import estimator
import hooks
from model_zoo import script
from model_zoo.dense import dense
from model_zoo.digits import load_digits

FLAGS = flags.FLAGS


def _train() -> dict[str, Any]:
    config = script.run_config("digits_epochs")
    train, test = load_digits()
    # The best weights are chosen on rows of their own, so the held-out figure is not flattered.
    validating = np.arange(len(train.labels)) % 10 == 0
    rows = np.flatnonzero(~validating)[script.own_rows(config)]
    batches = estimator.DataFlow.arrays(
        (train.images[rows], train.labels[rows]), FLAGS.batch_size, shuffle=True
    )
    validation = estimator.DataFlow.arrays((train.images[validating], train.labels[validating]), 64)

    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(FLAGS.seed)
        images = v1.placeholder(tf.float32, [None, 64], "images")
        labels = v1.placeholder(tf.int64, [None], "labels")
        rate = v1.get_variable("learning_rate", initializer=FLAGS.learning_rate, trainable=False)
        logits = dense(tf.nn.relu(dense(images / 16, 128, "hidden")), 10, "logits")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

        trainer = estimator.Trainer(
            v1.train.AdamOptimizer(rate).minimize(loss),
            loss,
            inputs=[images, labels],
            data=batches,
            metrics={"accuracy": accuracy},
            hooks=[
                hooks.ValidationHook(validation),
                hooks.AnnealHook(rate, 0.5, floor=1e-4, trigger=hooks.Every(epochs=10)),
                hooks.KeepBestHook("eval/loss", restore=True),
            ],
            config=config,
            session=session,
        )
        trainer.train(max_epochs=FLAGS.max_epochs)
        if not config.is_chief:
            return {}
        results = {"accuracy": accuracy, "loss": loss, "global_step": v1.train.get_global_step()}
        return session.run(results, {images: test.images, labels: test.labels})


if __name__ == "__main__":
    script.define_epoch_flags(max_epochs=40, batch_size=32, learning_rate=0.005)
    script.main(_train)
