"""Non-finite losses, gradients and weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import estimator
import hooks
from tests.support import X, forever, increment, linear, make, rows, saved_steps, step_of

Error = estimator.NanLossDuringTrainingError


def spoiled(*bad_rows, value=np.nan):
    x = X.copy()
    x[list(bad_rows), 0] = value
    return lambda: rows(x).batch(4)


def assert_every_checkpoint_is_finite(directory):
    for step in saved_steps(directory):
        reader = tf.train.load_checkpoint(f"{directory}/model.ckpt-{step}")
        for name in reader.get_variable_to_shape_map():
            assert np.isfinite(reader.get_tensor(name)).all(), (step, name)


def failure(model, input_fn, **options):
    with pytest.raises(Error) as caught:
        model.train(input_fn, **options)
    assert_every_checkpoint_is_finite(model.model_dir)
    return str(caught.value)


def with_penalty(penalty, optimizer="v1"):
    """`penalty(w, at_step_14)` is added to a healthy loss."""

    def model_fn(features, labels, mode):
        dense = keras.layers.Dense(1, use_bias=False)
        loss = tf.reduce_mean(tf.square(dense(features["x"])[:, 0] - labels))
        with tf.name_scope("penalty"):
            flag = tf.cast(tf.equal(v1.train.get_global_step(), 13), tf.float32)
            loss += penalty(tf.reduce_sum(dense.kernel**2), flag)
        if optimizer == "v1":
            train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        else:
            keras.optimizers.Adam().apply(tf.gradients(loss, dense.weights), dense.weights)
            train_op = increment()
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return model_fn


def bad_gradient(w, flag):
    return tf.sqrt(w * (1 - flag))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "nan"), (np.inf, "inf")])
def test_a_bad_feature_is_named_with_the_step_and_the_last_checkpoint(value, word, tmp_path):
    message = failure(make(tmp_path, save_checkpoints_steps=5), spoiled(53, 54, 55, value=value))
    assert "at step 14 " in message
    assert f"Feature 'x' has 3 {word} values in this batch." in message
    assert f"The last good checkpoint is {tmp_path}/model.ckpt-10" in message


@pytest.mark.parametrize("optimizer", ["v1", "keras"])
def test_the_first_non_finite_tensor_is_named_and_a_harmless_mask_is_not(optimizer, tmp_path):
    def penalty(w, flag):
        masked = tf.nn.softmax(tf.stack([w, w - np.inf]))[0]
        return masked + 3 * tf.math.log(1 - flag)

    message = failure(make(tmp_path, with_penalty(penalty, optimizer)), forever, steps=30)
    assert message.startswith("loss is -inf at step 14 ")
    assert "First non-finite tensor: penalty/Log:0." in message


@pytest.mark.parametrize("optimizer", ["v1", "keras"])
@pytest.mark.parametrize("steps", [14, 30])
def test_a_bad_gradient_under_a_finite_loss_names_its_own_step(steps, optimizer, tmp_path):
    model = make(tmp_path, with_penalty(bad_gradient, optimizer), save_checkpoints_steps=1)
    message = failure(model, forever, steps=steps)
    assert "but the gradient for " in message and "kernel" in message and "at step 14 " in message
    assert "First non-finite tensor: gradients/penalty/Sqrt_grad/SqrtGrad:0" in message
    assert step_of(model) == 13


@pytest.mark.parametrize("own_saver", [False, True])
def test_spoiled_weights_are_never_saved_even_if_no_gradient_is_checked(own_saver, tmp_path):
    attached = [hooks.NanHook(check_gradients=False)]
    attached += [v1.train.CheckpointSaverHook(str(tmp_path), save_steps=7)] * own_saver
    model = make(tmp_path, with_penalty(bad_gradient), save_checkpoints_steps=7)
    message = failure(model, forever, steps=14, hooks=attached)
    assert "weights are not finite at step 14" in message
    assert "Non-finite variables: dense/kernel" in message
    assert f"The last good checkpoint is {tmp_path}/model.ckpt-7" in message
    assert saved_steps(tmp_path) == [0, 7]


def test_a_variable_that_starts_infinite_on_purpose_is_allowed(tmp_path):
    def model_fn(features, labels, mode):
        v1.get_variable("best_loss", initializer=np.float32(np.inf), trainable=False)
        return linear(features, labels, mode)

    model = make(tmp_path, model_fn).train(forever, steps=3).train(forever, steps=3)
    assert model.get_variable_value("best_loss") == np.inf


def test_a_bad_batch_can_be_skipped_a_bounded_number_of_times(tmp_path, warnings):
    skipping = make(tmp_path / "a").train(spoiled(5, 21), hooks=[hooks.NanHook(max_rollbacks=2)])
    clean = make(tmp_path / "b").train(
        lambda: spoiled(5, 21)().filter(lambda x, _: tf.reduce_all(tf.math.is_finite(x["x"])))
    )
    assert step_of(skipping) == 14
    np.testing.assert_allclose(
        skipping.get_variable_value("w"), clean.get_variable_value("w"), rtol=1e-6
    )
    assert len(warnings()) == 2 and "2 of max_rollbacks=2" in warnings()[1]

    limited = [hooks.NanHook(max_rollbacks=1)]
    assert "used up" in failure(make(tmp_path / "c"), spoiled(5, 21), hooks=limited)


@pytest.mark.parametrize("check_gradients", [True, False])
def test_a_rollback_restores_the_checkpoint_and_training_reaches_its_limit(
    check_gradients, tmp_path, warnings
):
    def model_fn(features, labels, mode):
        w = v1.get_variable("w", initializer=1.0)
        loss = tf.sqrt(w * tf.cast(tf.not_equal(features, 13), tf.float32))
        train_op = v1.train.GradientDescentOptimizer(0.01).minimize(
            loss, v1.train.get_global_step()
        )
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    guard = hooks.NanHook(max_rollbacks=1, check_gradients=check_gradients)
    model = make(tmp_path / "a", model_fn, save_checkpoints_steps=5)
    model.train(lambda: tf.data.Dataset.range(99), max_steps=14, hooks=[guard])
    clean = make(tmp_path / "b", model_fn).train(lambda: tf.data.Dataset.range(20, 34))
    assert step_of(model) == 14
    assert model.get_variable_value("w") == clean.get_variable_value("w")
    assert "Rolled back to" in warnings()[0] and "model.ckpt-10" in warnings()[0]


def test_a_nan_metric_that_train_op_waits_for_is_no_fault(tmp_path):
    def model_fn(features, labels, mode):
        _, update = v1.metrics.mean(tf.reduce_mean(tf.boolean_mask(labels, labels > 99)))
        loss = tf.reduce_mean(v1.get_variable("w", []) * labels)
        with tf.control_dependencies([update]):
            train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    assert step_of(make(tmp_path, model_fn).train(forever, steps=3)) == 3
