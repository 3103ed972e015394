"""A GAN whose train_op only counts steps: hooks run the two optimizers in turn."""

import argparse
import json
import random

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.compat.v1 import estimator as tf_estimator

REAL = np.random.RandomState(0).normal(2, 0.5, (256, 2)).astype("float32")
NOISE = np.random.RandomState(1).randn(256, 4).astype("float32")
losses = []
random.seed(0)  # Keras 2's initializers take their seeds from here, and not from the graph.


class RunOp(tf_estimator.SessionRunHook):
    def __init__(self, op, loss, times):
        self.op, self.loss, self.times = op, loss, times

    def before_run(self, run_context):
        for _ in range(self.times):
            losses.append(float(run_context.session.run([self.op, self.loss])[1]))


def network(name, x, width):
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        return tf.layers.dense(tf.layers.dense(x, 8, tf.tanh, name="hidden"), width, name="out")


def model_fn(features, labels, mode):
    fake = network("generator", features, 2)
    if mode == tf_estimator.ModeKeys.PREDICT:
        return tf_estimator.EstimatorSpec(mode, fake)
    on_real, on_fake = network("critic", labels, 1), network("critic", fake, 1)
    critic_loss = tf.reduce_mean(tf.nn.softplus(-on_real) + tf.nn.softplus(on_fake))
    generator_loss = tf.reduce_mean(tf.nn.softplus(-on_fake))
    hooks = [
        RunOp(tf.train.AdamOptimizer(0.02).minimize(loss, var_list=variables), loss, times)
        for loss, variables, times in [
            (critic_loss, tf.trainable_variables("critic"), 2),
            (generator_loss, tf.trainable_variables("generator"), 1),
        ]
    ]
    return tf_estimator.EstimatorSpec(
        mode,
        loss=critic_loss,
        train_op=tf.train.get_global_step().assign_add(1),
        eval_metric_ops={"mean": tf.metrics.mean(fake)},
        training_hooks=hooks,
    )


def data():
    return tf.data.Dataset.from_tensor_slices((NOISE, REAL)).batch(32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model_dir")
    config = tf_estimator.RunConfig(parser.parse_args().model_dir, tf_random_seed=5)
    gan = tf_estimator.Estimator(model_fn, config=config)
    gan.train(lambda: data().repeat(), steps=10)
    result = {
        "losses": losses,
        "metrics": {name: float(value) for name, value in gan.evaluate(data).items()},
        "sample": next(gan.predict(data)).tolist(),
    }
    print(json.dumps(result))
