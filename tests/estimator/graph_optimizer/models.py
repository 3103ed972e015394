"""One small classifier, built for each of the three entry points."""

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

import estimator

_random = np.random.default_rng(0)
X = _random.normal(size=(48, 4)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0).astype(np.int64) + (X[:, 2] > 1)
FIRST = _random.normal(size=(4, 5)).astype(np.float32)
SECOND = _random.normal(size=(5, 3)).astype(np.float32)
ENTRY_POINTS = ("loss", "train_op", "keras")


def arrays(batch_size=16, **options):
    return estimator.GraphDataset.from_arrays((X, Y), batch_size, shuffle=False, **options)


def network(x, y):
    hidden = tf.tanh(x @ v1.get_variable("first/kernel", initializer=FIRST))
    logits = hidden @ v1.get_variable("second/kernel", initializer=SECOND)
    return logits, tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))


def keras_network(optimizer):
    dense = [keras.layers.Dense(n, a, use_bias=False) for n, a in ((5, "tanh"), (3, None))]
    model = keras.Sequential([keras.Input([4]), *dense])
    model.set_weights([FIRST, SECOND])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"])
    return model


def make(entry_point, data, directory, *, adam=True, **options):
    """Returns the optimizer, and a function that reads the caller's two kernels."""
    options["model_dir"] = directory
    if entry_point == "keras":
        model = keras_network(keras.optimizers.Adam(0.05) if adam else keras.optimizers.SGD(1.0))
        return estimator.GraphOptimizer.from_keras(model, data, **options), model.get_weights
    with tf.Graph().as_default():
        x, y = data.tensors
        logits, loss = network(x, y)
        options["metrics"] = {"accuracy": v1.metrics.accuracy(y, tf.argmax(logits, 1))}
        kernels = v1.trainable_variables()
        rule = v1.train.AdamOptimizer(0.05) if adam else v1.train.GradientDescentOptimizer(1.0)
        if entry_point == "loss":
            optimizer = estimator.GraphOptimizer.from_loss(loss, rule, **options)
        else:
            optimizer = estimator.GraphOptimizer.from_train_op(rule.minimize(loss), loss, **options)
    return optimizer, lambda: optimizer.session.run(kernels)


def loss_and_gradients(kernels, x=X, y=Y):
    first, second = map(tf.constant, kernels)
    with tf.GradientTape() as tape:
        tape.watch([first, second])
        logits = tf.tanh(x @ first) @ second
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
    return float(loss), [gradient.numpy() for gradient in tape.gradient(loss, [first, second])]


def accuracy(kernels, x=X, y=Y):
    return np.mean((np.tanh(x @ kernels[0]) @ kernels[1]).argmax(1) == y)


def assert_close(found, expected, tolerance=1e-5):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance)
