"""GradientAccumulationOptimizer against one large batch."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import estimator
from tests.support import make, rows, step_of


def train(directory, make_optimizer, batches, **limits):
    def model_fn(features, labels, mode):
        ids = tf.cast(features["x"][:, 0] * 20, tf.int32)
        output = tf.linalg.matvec(features["x"], v1.get_variable("w", [3]))
        output += tf.gather(v1.get_variable("embedding", [20, 1]), ids)[:, 0]
        loss = tf.reduce_mean(tf.square(output - labels))
        optimizer = make_optimizer()
        if batches > 1:
            optimizer = estimator.GradientAccumulationOptimizer(optimizer, batches)
        train_op = optimizer.minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return make(directory, model_fn).train(lambda: rows().repeat().batch(16 // batches), **limits)


def momentum_with_decay():
    rate = v1.train.exponential_decay(0.1, v1.train.get_global_step(), 3, 0.5)
    return v1.train.MomentumOptimizer(rate, 0.9)


@pytest.mark.parametrize(
    "make_optimizer", [lambda: v1.train.AdamOptimizer(0.1), momentum_with_decay]
)
def test_four_small_batches_are_one_step_of_a_large_one(make_optimizer, tmp_path):
    large, small = (train(tmp_path / str(n), make_optimizer, n, steps=9) for n in (1, 4))
    assert step_of(small) == 9
    for name in large.get_variable_names():
        expected = large.get_variable_value(name)
        np.testing.assert_allclose(small.get_variable_value(name), expected, rtol=1e-4, atol=1e-6)


def test_a_run_can_turn_accumulation_on_when_it_resumes(tmp_path):
    train(tmp_path, v1.train.AdamOptimizer, 1, steps=2)
    assert step_of(train(tmp_path, v1.train.AdamOptimizer, 4, steps=2)) == 4


def test_a_keras_optimizer_is_pointed_to_its_own_option():
    with pytest.raises(TypeError, match="gradient_accumulation_steps"):
        estimator.GradientAccumulationOptimizer(keras.optimizers.SGD(), 2)
