"""A small graph built by hand, for the tests of epoch training and its hooks."""

import tensorflow as tf
from tensorflow.compat import v1

import estimator
import hooks
from tests.support import X, Y


class Line:
    """A linear model in a graph of its own. `rate` is a variable, or a placeholder if `fed`."""

    def __init__(self, *, fed=False, optimizer=v1.train.AdamOptimizer):
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.x = v1.placeholder(tf.float32, [None, 3], "x")
            self.y = v1.placeholder(tf.float32, [None], "y")
            self.w = v1.get_variable("w", initializer=tf.zeros([3]))
            if fed:
                self.rate = v1.placeholder_with_default(0.1, [], "rate")
            else:
                self.rate = v1.get_variable("rate", initializer=0.1, trainable=False)
            self.error = tf.linalg.matvec(self.x, self.w) - self.y
            self.loss = tf.reduce_mean(tf.square(self.error))
            self.train_op = optimizer(self.rate).minimize(self.loss)

    def options(self, directory, *, config=None, **options):
        return {
            "train_op": self.train_op,
            "loss": self.loss,
            "inputs": [self.x, self.y],
            "data": batches(),
            "config": estimator.RunConfig(directory, **{"tf_random_seed": 1, **(config or {})}),
            **options,
        }

    def trainer(self, directory, kind=estimator.Trainer, **options):
        return kind(**self.options(directory, **options))

    def loop(self, directory, **options):
        return estimator.TrainLoop(**self.options(directory, **options))


def batches(size=16):
    return estimator.DataFlow.arrays((X, Y), size, shuffle=True)


def saved(directory):
    reader = tf.train.load_checkpoint(str(directory))
    return {name: reader.get_tensor(name).tolist() for name in reader.get_variable_to_shape_map()}


class Scores(hooks.Hook):
    """Records the next of `values` as eval/score after each epoch."""

    phase = hooks.Phase.EVALUATE

    def __init__(self, *values):
        super().__init__(hooks.Every(epochs=1))
        self.values = values

    def fire(self, loop):
        loop.history.record(loop.step, {"score": self.values[loop.epoch - 1]}, source="eval")
