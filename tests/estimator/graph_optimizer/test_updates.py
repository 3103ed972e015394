"""What one step does to the weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import hooks
from estimator import GraphDataset, GraphOptimizer
from tests.estimator.graph_optimizer import models
from tests.estimator.graph_optimizer.models import ENTRY_POINTS, FIRST, SECOND, X, Y, assert_close

SGD = v1.train.GradientDescentOptimizer


def stepped(gradients):
    return [FIRST - gradients[0], SECOND - gradients[1]]


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_the_last_update_is_in_the_weights_and_is_clipped_by_value_then_norm(entry_point, tmp_path):
    data = models.arrays(48)
    optimizer, kernels = models.make(
        entry_point, data, tmp_path, adam=False, clip_value=(-0.1, 0.2)
    )
    optimizer.clip_norm = 0.25
    optimizer.optimize()
    bounded = [np.clip(g, -0.1, 0.2) for g in models.loss_and_gradients([FIRST, SECOND])[1]]
    norm = np.sqrt(sum(np.square(g).sum() for g in bounded))
    assert norm > 0.25
    assert_close(kernels(), stepped([g * 0.25 / norm for g in bounded]))


@pytest.mark.parametrize("value", [0, -1.0, float("nan"), (1, -1), (1, 2, 3), "1", True])
def test_a_clip_that_is_not_positive_is_refused(value, tmp_path):
    with pytest.raises(ValueError, match="clip_value must be a number above 0"):
        models.make("loss", models.arrays(), tmp_path, clip_value=value)
    optimizer, _ = models.make("loss", models.arrays(), tmp_path)
    with pytest.raises(ValueError, match="clip_norm must be a number above 0"):
        optimizer.clip_norm = value


@pytest.mark.parametrize("made_in_graph", [False, True])
def test_each_prefix_has_its_own_optimizer_of_either_kind(made_in_graph, tmp_path):
    outside = keras.optimizers.SGD(0.5)
    with tf.Graph().as_default(), v1.Session() as session:
        _, loss = models.network(*models.arrays(48).tensors)
        kernels = v1.trainable_variables()
        v1.get_variable("unused", [2])
        by_prefix = {
            "": SGD(1.0),
            "second": keras.optimizers.SGD(0.5) if made_in_graph else outside,
        }
        GraphOptimizer.from_loss(loss, by_prefix, model_dir=tmp_path).optimize()
        found = session.run(kernels)
    first, second = models.loss_and_gradients([FIRST, SECOND])[1]
    assert_close(found, stepped([first, 0.5 * second]))


@pytest.mark.parametrize(
    ("prefixes", "message"),
    [(["", "frist"], "prefix 'frist' has no variable"), (["first"], "prefix of second/kernel")],
)
def test_prefixes_must_match_something_and_cover_everything(prefixes, message):
    with tf.Graph().as_default(), pytest.raises(ValueError, match=message):
        _, loss = models.network(*models.arrays().tensors)
        GraphOptimizer.from_loss(loss, {prefix: SGD(1.0) for prefix in prefixes})


def test_sparse_gradients_stay_sparse_and_are_clipped_by_row(tmp_path):
    data = GraphDataset.from_arrays(np.array([0, 0, 0, 1, 2, 2, 2, 2]), 4, shuffle=False)
    with tf.Graph().as_default():
        table = v1.get_variable("table", initializer=np.zeros((4, 1), np.float32))
        loss = tf.reduce_mean(tf.gather(table, data.tensors))
        # Momentum would keep moving rows 0 and 1 in the second step, were its gradient dense.
        rule = v1.train.MomentumOptimizer(1.0, 0.9)
        optimizer = GraphOptimizer.from_loss(loss, rule, clip_value=0.5, model_dir=tmp_path)
    optimizer.optimize()
    assert optimizer.session.run(table).ravel().tolist() == [-0.5, -0.25, -0.5, 0]


def test_counters_above_two_to_the_24_stay_exact(tmp_path):
    big = 2**53 + 1
    with tf.Graph().as_default(), v1.Session() as session:
        _, loss = models.network(*models.arrays().tensors)
        counter = v1.get_variable("counter", initializer=np.int64(0), trainable=False)
        step = v1.train.get_or_create_global_step()
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, counter.assign_add(2))
        session.run([counter.assign(big), step.assign(2**24 + 1)])
        GraphOptimizer.from_loss(loss, SGD(0.1), model_dir=tmp_path).optimize()
        assert session.run([counter, step]) == [big + 6, 2**24 + 4]


def test_validation_has_its_own_feeds_is_weighted_by_rows_and_runs_no_update(tmp_path):
    data = models.arrays(validation=(X[:20], Y[:20]))
    with tf.Graph().as_default():
        x, y = data.tensors
        scale = v1.placeholder(tf.float32, [])
        seen = v1.get_variable("seen", initializer=0.0, trainable=False)
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, seen.assign_add(scale))
        optimizer = GraphOptimizer.from_loss(
            models.network(x, y)[1],
            SGD(0.1),
            metrics={"x": scale * tf.reduce_mean(x)},
            feeds={scale: 1.0},
            validation_feeds={scale: 10.0},
            model_dir=tmp_path,
        )
    history = optimizer.optimize(hooks.After(epochs=2))
    assert optimizer.session.run(seen) == 6
    assert history.latest["eval/x"] == pytest.approx(10 * X[:20].mean(), rel=1e-5)
    assert history.latest["epoch/x"] == pytest.approx(X.mean(), abs=1e-6)


class Doubling(keras.layers.Layer):
    def call(self, x):
        return 2 * x


def absolute_error(y, output):
    return keras.ops.mean(keras.ops.abs(y - output), axis=-1)


def test_a_keras_model_ends_as_fit_leaves_it_with_the_metrics_of_evaluate(tmp_path):
    def build():
        keras.utils.set_random_seed(1)
        layers = keras.layers
        model = keras.Sequential(
            [
                keras.Input([4]),
                layers.Dense(5, use_bias=False, kernel_regularizer="l2"),
                layers.BatchNormalization(momentum=0.5),
                Doubling(),
                layers.Dropout(0.3, seed=3),
                layers.Dense(1, "sigmoid"),
            ]
        )
        model.compile(
            keras.optimizers.Adam(0.01), absolute_error, metrics=[keras.metrics.AUC(name="auc")]
        )
        return model

    ours, theirs, y = build(), build(), np.minimum(Y, 1)
    data = GraphDataset.from_arrays((X, y), 16, shuffle=False, validation=(X[:40], y[:40]))
    history = GraphOptimizer.from_keras(ours, data, model_dir=tmp_path).optimize()
    theirs.fit(X, y, 16, shuffle=False, verbose=0)
    assert_close(ours.get_weights(), theirs.get_weights())
    assert_close(ours.optimizer.variables, theirs.optimizer.variables)
    loss, auc = theirs.evaluate(X[:40], y[:40], 40, verbose=0)
    found = [history.latest[f"eval/{name}"] for name in ("loss", "auc")]
    assert found == pytest.approx([loss, auc], abs=1e-5)


def test_a_keras_model_that_we_would_train_wrongly_is_refused():
    class Custom(keras.Model):
        def train_step(self, data):
            return {}

    model = Custom()
    with pytest.raises(ValueError, match=r"Call model\.compile"):
        GraphOptimizer.from_keras(model, models.arrays())
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="overrides train_step"):
        GraphOptimizer.from_keras(model, models.arrays())
