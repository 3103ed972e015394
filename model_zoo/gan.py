"""Learns to draw the digits with a GAN, whose step is two updates. TensorBoard shows the samples.

python -m model_zoo.gan --model_dir=runs/gan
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
_NOISE = 16


def _network(inputs: tf.Tensor, outputs: int, name: str) -> tf.Tensor:
    for layer in ("first", "second"):
        inputs = tf.nn.leaky_relu(dense(inputs, 128, f"{name}/{layer}"))
    return dense(inputs, outputs, f"{name}/output")


def _generate(rows: Any, seed: Any) -> tf.Tensor:
    noise = tf.random.stateless_normal([rows, _NOISE], seed)
    return tf.sigmoid(_network(noise, 64, "generator"))


class Gan(estimator.Trainer):
    """Each step updates the discriminator, and then the generator."""

    def __init__(self, data: estimator.DataFlow, config: estimator.RunConfig) -> None:
        real = v1.placeholder(tf.float32, [None, 64], "real")
        # Noise that follows from the step is the same after a resume.
        seed = tf.stack([v1.train.get_or_create_global_step(), config.global_id_in_cluster or 0])
        on_real = _network(real, 1, "discriminator")
        on_fake = _network(_generate(tf.shape(real)[0], seed), 1, "discriminator")
        losses = {
            "discriminator": tf.reduce_mean(tf.nn.softplus(-on_real) + tf.nn.softplus(on_fake)),
            "generator": tf.reduce_mean(tf.nn.softplus(-on_fake)),
        }
        updates = {
            name: v1.train.AdamOptimizer(FLAGS.learning_rate, beta1=0.5).minimize(
                loss, var_list=v1.trainable_variables(name)
            )
            for name, loss in losses.items()
        }
        self._discriminator = (updates["discriminator"], losses["discriminator"])
        self.samples = _generate(1000, [0, -1])
        super().__init__(
            updates["generator"],
            losses["generator"],
            inputs=[real],
            data=data,
            hooks=[_ShowSamples(self.samples)],
            config=config,
        )

    def run_step(self, batch: Any) -> dict[str, float]:
        _, loss = self.loop.run(self._discriminator, batch)
        self.loop.train_step(batch)
        return {"discriminator_loss": loss}


class _ShowSamples(hooks.Hook):
    """Sends a sheet of 8 by 8 samples to TensorBoard."""

    phase = hooks.Phase.LOG
    chief_only = True

    def __init__(self, samples: tf.Tensor) -> None:
        super().__init__(hooks.Every(epochs=10))
        self._samples = samples

    def fire(self, loop: hooks.LoopState) -> None:
        digits = loop.session.run(self._samples)[:64].reshape(8, 8, 8, 8)
        sheet = np.pad(digits, [(0, 0), (0, 0), (1, 1), (1, 1)]).transpose(0, 2, 1, 3)
        pixels = np.kron(sheet.reshape(80, 80), np.ones((4, 4)))
        loop.history.record_images(loop.step, "samples", (255 * pixels[None]).astype(np.uint8))


def _distance(images: np.ndarray, real: np.ndarray) -> float:
    """The mean distance from each real digit to the nearest image; low if they cover the digits."""
    return float(np.mean([np.linalg.norm(images - digit, axis=1).min() for digit in real]))


def _train() -> dict[str, Any]:
    config = script.run_config("gan")
    train, test = (examples.images / 16 for examples in load_digits())
    data = estimator.DataFlow.arrays(train[script.own_rows(config)], FLAGS.batch_size, shuffle=True)
    with tf.Graph().as_default(), v1.Session() as session:  # It gets the trained weights.
        v1.set_random_seed(FLAGS.seed)
        gan = Gan(data, config)
        gan.train(max_epochs=FLAGS.max_epochs)
        if not config.is_chief:
            return {}
        return {
            "distance": _distance(session.run(gan.samples), test),
            "distance_of_real_digits": _distance(train[:1000], test),
            "global_step": gan.loop.step,
        }


if __name__ == "__main__":
    script.define_epoch_flags(max_epochs=200, batch_size=64, learning_rate=0.001)
    script.main(_train)
