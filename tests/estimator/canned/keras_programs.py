"""model_to_estimator, called the same way on tf.estimator 2.15 and on ours."""

import numpy as np
import tensorflow as tf

from tests.estimator.canned import observing

_random = np.random.RandomState(2)
X = _random.rand(16, 3).astype(np.float32)
Y = (X[:, 0] > 0.5).astype(np.int64)
W = _random.rand(16).astype(np.float32)


def with_fixed_weights(model):
    random = np.random.RandomState(3)
    for weight in model.trainable_weights:
        weight.assign(random.rand(*weight.shape))
    return model


def sequential(keras, optimizer):
    model = keras.Sequential(
        [
            keras.Input((3,), name="x"),
            keras.layers.Dense(4, "tanh", name="hidden", kernel_regularizer="l2"),
            keras.layers.BatchNormalization(name="norm"),
            keras.layers.Dense(2, "softmax", name="out"),
        ]
    )
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return with_fixed_weights(model), ({"x": X}, Y)


def two_outputs(keras, optimizer):
    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    both = keras.layers.Concatenate()([a, b])
    outputs = [keras.layers.Dense(1, name=name)(both) for name in ("p", "q")]
    model = keras.Model([a, b], outputs)
    metrics = {"p": ["mae"], "q": ["mse"]}
    model.compile(optimizer, ["mse", "mae"], loss_weights=[1.0, 0.5], metrics=metrics)
    features = {"features": {"a": X, "b": -X}, "sample_weights": {"p": W, "q": W}}
    return with_fixed_weights(model), (features, {"p": Y[:, None], "q": X[:, 1:2]})


CASES = {
    "keras_objects": (sequential, "checkpoint", "Adam"),
    "keras_names": (two_outputs, "saver", "RMSprop"),
}


def make(api, name, directory):
    build, checkpoint_format, optimizer = CASES[name]
    model, data = build(api.keras, getattr(api.keras.optimizers.legacy, optimizer)(0.01))
    converted = api.model_to_estimator(
        model, model_dir=directory, checkpoint_format=checkpoint_format
    )
    return converted, lambda: tf.data.Dataset.from_tensor_slices(data).batch(8)


def run(api, name, directory):
    model, input_fn = make(api, name, directory)
    found = {"untrained": model.evaluate(input_fn)}
    model.train(input_fn)
    names = ["x"] if name == "keras_objects" else ["a", "b"]
    spec = {key: tf.io.FixedLenFeature([3], tf.float32) for key in names}
    receiver = api.v2.export.build_parsing_serving_input_receiver_fn(spec)
    return found | {
        "variables": observing.variables(model),
        "metrics": model.evaluate(input_fn),
        "prediction": next(model.predict(lambda: {key: tf.constant(X) for key in names})),
        "signatures": observing.signatures(
            model.export_saved_model(directory + "/export", receiver)
        ),
    }
