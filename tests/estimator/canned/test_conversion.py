"""model_to_estimator, beyond what is recorded from 2.15."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import estimator
from tests.estimator.canned import keras_programs
from tests.estimator.canned.keras_programs import W, X, Y


def test_a_keras_3_model_trains_and_evaluates_as_it_does_itself(tmp_path):
    model, (features, labels) = keras_programs.sequential(keras, keras.optimizers.SGD(0.1))
    model.layers[1].moving_mean.assign([0.5] * 4)
    converted = estimator.model_to_estimator(model, model_dir=tmp_path)

    def input_fn():
        return tf.data.Dataset.from_tensors((features, labels))

    converted.train(lambda: input_fn().repeat(2))
    model.run_eagerly = True
    for _ in range(2):
        model.train_on_batch(X, Y)
    model.reset_metrics()
    expected = model.test_on_batch(X, Y, return_dict=True)
    assert converted.evaluate(input_fn) == pytest.approx({**expected, "global_step": 2}, rel=1e-4)


def test_a_saved_tf_keras_model_keeps_its_statistics_and_its_metrics_names(tmp_path):
    inputs = tf_keras.Input((3,), name="x")
    normal = tf_keras.layers.BatchNormalization(moving_mean_initializer="random_normal")(inputs)
    model = tf_keras.Model(inputs, [tf_keras.layers.Dense(1, name=n)(normal) for n in "pq"])
    model.compile("adam", "mse", metrics={"p": [tf_keras.metrics.MeanAbsoluteError(name="error")]})
    expected = np.abs(model(X)[0] - W[:, None]).mean()
    model.save(tmp_path / "saved", save_traces=False)
    converted = estimator.model_to_estimator(
        keras_model_path=tmp_path / "saved",
        model_dir=tmp_path,
        metric_names_map={"p_p_error": "error"},  # Saving adds one "p_", and compiling one.
    )
    for _ in range(2):
        found = converted.evaluate(lambda: ({"x": X}, {"p": W[:, None], "q": W[:, None]}), steps=1)
        assert found["error"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(KeyError, match=r"features have no \['x'\]"):
        converted.evaluate(lambda: ({"y": X}, {"p": W, "q": W}), steps=1)


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_subclassed_model_takes_the_features_as_they_are(library, tmp_path):
    class Own(library.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.dense = library.layers.Dense(1, kernel_initializer="zeros")

        def call(self, inputs):
            return self.dense(inputs["x"])

        def get_config(self):
            return {}

    model = Own()
    model.compile("sgd", "mse")
    converted = estimator.model_to_estimator(model, model_dir=tmp_path)
    converted.train(lambda: ({"x": tf.constant(X)}, W[:, None]), steps=1)
    expected = 0.02 * np.mean(W * (X @ X[0] + 1))
    found = next(converted.predict(lambda: {"x": tf.constant(X)}))
    assert found == {"output_1": pytest.approx([expected], rel=1e-4)}


def test_a_model_that_is_not_compiled_is_refused():
    with pytest.raises(ValueError, match="not compiled"):
        estimator.model_to_estimator(tf_keras.Sequential())
