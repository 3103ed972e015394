"""Where the exchange goes in a step, with a function in the place of the other workers."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

from estimator.distributed import averaging
from hooks.protocol import StepGraph

MEGABYTE = 512  # The side of a square of float32.


def step_with(sides, average, optimize=True):
    """Every weight starts at 0 and has the gradient 1. Returns the step and its parts."""
    weights = [tf.Variable(tf.zeros([side, side])) for side in sides]
    loss = tf.add_n([tf.reduce_sum(each * 1) for each in weights])
    train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss)
    step = StepGraph(train_op, loss)
    return train_op, averaging.install(step, average, has_strategy=False, optimize=optimize)


@pytest.mark.parametrize(
    ("sides", "optimize", "expected"),
    [
        ([MEGABYTE] * 8, True, [(1, 2), (2, 2), (3, 2), (4, 2)]),
        ([MEGABYTE] * 8, False, [(0, 8)]),
        ([MEGABYTE] * 3, True, [(0, 3)]),
        ([3 * MEGABYTE, MEGABYTE], True, [(0, 2)]),
    ],
    ids=["large", "switched off", "small", "one is most of it"],
)
def test_gradients_go_in_order_and_in_parts_only_if_those_are_alike(sides, optimize, expected):
    calls = []

    def doubled(number, dense, rows, *own):
        calls.append((number, dense))
        return [2 * each for each in own]

    with tf.Graph().as_default(), v1.Session() as session:
        train_op, parts = step_with(sides, doubled, optimize)
        session.run(v1.global_variables_initializer())
        session.run(train_op)
        assert all((each == -2).all() for each in session.run(v1.global_variables()))
    assert calls == expected and parts == len(expected)


def test_a_step_that_is_called_off_at_its_last_part_changes_no_weight():
    def until_the_last(number, dense, rows, *own):
        if number == 4:
            raise StopIteration
        return list(own)

    with tf.Graph().as_default(), v1.Session() as session:
        train_op, _ = step_with([MEGABYTE] * 8, until_the_last)
        session.run(v1.global_variables_initializer())
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(train_op)
        assert not np.any(session.run(v1.global_variables()))
