"""Canned estimators, built the same way on tf.estimator 2.15 and on ours.

`api` has `v1` and `v2` (the two estimator namespaces), `keras`, and `module(path)` for internals.
"""

import random

import numpy as np
import tensorflow as tf

from tests.estimator.canned import observing

v1, fc = tf.compat.v1, tf.feature_column

_random = np.random.RandomState(0)
FEATURES = {
    "x": _random.rand(24, 2).astype(np.float32),
    "color": _random.choice(["red", "green", "blue", "other"], (24, 1)),
    "w": _random.rand(24, 1).astype(np.float32) + 0.5,
    "steps": _random.choice(["a", "b", "c"], (24, 3)),
}
FEATURES["steps"][::2, 2] = ""
BINARY = (FEATURES["x"][:, 0] > 0.4).astype(np.int64)
THREE = BINARY + (FEATURES["x"][:, 1] > 0.6)
WORDS = np.array(["low", "mid", "high"])[THREE]
NUMBERS = FEATURES["x"] * 2 + 1
VOCABULARY = ["low", "mid", "high"]


def columns():
    x = fc.numeric_column("x", (2,))
    color = fc.categorical_column_with_vocabulary_list("color", ["red", "green", "blue"])
    buckets = fc.bucketized_column(x, [0.5])
    wide = [x, color, fc.crossed_column([color, buckets], 5)]
    return wide, [x, fc.embedding_column(color, 2), fc.indicator_column(color)]


def sequence_columns():
    steps = fc.sequence_categorical_column_with_vocabulary_list("steps", ["a", "b", "c"])
    return [fc.embedding_column(steps, 2)]


def cases(api):
    """Returns, by name, the class, its arguments and the labels."""
    wide, deep = columns()
    one, two, optimizers = api.v1, api.v2, api.keras.optimizers.legacy
    both = {"linear_feature_columns": wide, "dnn_feature_columns": deep, "dnn_hidden_units": [3]}
    both |= {"batch_norm": True, "dnn_dropout": 0.25, "weight_column": "w"}
    dnn = {"hidden_units": [4, 3], "feature_columns": deep}
    extras = {"batch_norm": True, "dropout": 0.25, "weight_column": "w"}
    words = {"n_classes": 3, "label_vocabulary": VOCABULARY}
    rnn = {"sequence_feature_columns": sequence_columns()}
    heads = two.MultiHead(
        [two.BinaryClassHead(name="a"), two.RegressionHead(2, name="b")], head_weights=[1.0, 0.5]
    )
    split = v1.fixed_size_partitioner(2)
    return {
        "baseline": (two.BaselineClassifier, {**words, "weight_column": "w"}, WORDS),
        "baseline_v1": (one.BaselineRegressor, {"label_dimension": 2}, NUMBERS),
        "linear": (two.LinearClassifier, {"feature_columns": wide}, BINARY),
        "linear_v1": (
            one.LinearClassifier,
            {"feature_columns": wide, "partitioner": split, "sparse_combiner": "mean"},
            BINARY,
        ),
        "dnn": (two.DNNClassifier, {**dnn, **extras, **words}, WORDS),
        "dnn_v1": (one.DNNClassifier, {**dnn, **extras}, BINARY),
        "dnn_of_two_heads": (
            two.DNNEstimator,
            {
                "hidden_units": [2],
                "feature_columns": deep[:1],
                "head": heads,
                "optimizer": lambda: optimizers.Adam(0.01),
            },
            {"a": BINARY, "b": NUMBERS},
        ),
        "combined": (
            two.DNNLinearCombinedRegressor,
            {**both, "label_dimension": 2},
            NUMBERS,
        ),
        "combined_v1": (
            one.DNNLinearCombinedRegressor,
            {**both, "label_dimension": 2, "input_layer_partitioner": split},
            NUMBERS,
        ),
        "rnn": (
            two.experimental.RNNClassifier,
            {**rnn, "units": [3, 2], "context_feature_columns": deep[:2]},
            BINARY,
        ),
        "lstm_of_sequences": (
            two.experimental.RNNClassifier,
            {**rnn, "units": [2], "cell_type": "lstm", "return_sequences": True, "n_classes": 3},
            np.stack([THREE, BINARY, THREE], axis=1),
        ),
    }


def variable_names(api):
    """Returns the variables of more training graphs than there is time to train."""
    wide, deep = columns()
    x, color = wide[:2]
    other = fc.categorical_column_with_vocabulary_list("steps", ["a", "b", "c"])
    with tf.Graph().as_default():  # They refuse to be made eagerly.
        shared = fc.shared_embeddings([color, other], 2)
        shared_v1 = v1.feature_column.shared_embedding_columns([color, other], 2)
    old_head = api.module("canned.head")._regression_head(name="n")
    models = {
        "adam_v1": api.v1.DNNClassifier([2], [x], optimizer="Adam"),
        "tf1_columns": api.v1.DNNLinearCombinedEstimator(
            old_head, None, [x, color, shared_v1[0]], "Adam", shared_v1, "SGD", [2]
        ),
        "shared": api.v2.DNNClassifier([2], [x, *shared]),
        "only_wide": api.v2.DNNLinearCombinedClassifier(linear_feature_columns=deep),
        "no_layers": api.v2.DNNRegressor([], [x], optimizer="RMSProp"),
    }
    builders = {
        "dnn_v1": api.v1.experimental.dnn_logit_fn_builder(1, [2], deep, "tanh", None, None, True),
        "dnn": api.module("canned.dnn").dnn_logit_fn_builder_v2(1, [2], deep, None, None, True),
        "linear_v1": api.v1.experimental.linear_logit_fn_builder(1, wide),
        "linear": api.module("canned.linear").linear_logit_fn_builder_v2(2, wide),
        "model": lambda features: api.module("canned.linear").LinearModel(wide)(features),
    }
    found = {}
    for name, made in (models | builders).items():
        with tf.Graph().as_default():
            v1.train.create_global_step()
            features = {key: tf.constant(value) for key, value in FEATURES.items()}
            if name in models:
                made.model_fn(features, tf.constant(BINARY), "train", made.config)
            else:
                with v1.variable_scope("outer"):
                    api.v2.experimental.call_logit_fn(made, features, "train", None, None)
            found[name] = {
                "variables": sorted(variable.op.name for variable in v1.global_variables()),
                "summaries": sorted(summary.op.name for summary in v1.get_collection("summaries")),
            }
    return found


def make(api, name, directory):
    kind, arguments, labels = cases(api)[name]
    config = api.v2.RunConfig(model_dir=directory, tf_random_seed=1)
    # 2.15's baseline fails with more than one feature beside the weights.
    features = {key: FEATURES[key] for key in "xw"} if "baseline" in name else FEATURES
    return (
        kind(config=config, **arguments),
        lambda: tf.data.Dataset.from_tensor_slices((features, labels)).batch(8),
    )


def run(api, name, directory):
    """Trains and evaluates. Some models also predict and export: the others' heads are alike."""
    model, input_fn = make(api, name, directory)
    random.seed(1)  # tf-keras draws an RNN's first weights from this.
    model.train(input_fn)
    found = {"variables": observing.variables(model)}
    found["summaries"] = observing.summary_tags(directory)
    if name not in ("combined", "combined_v1", "dnn_v1", "linear", "rnn"):
        found["metrics"] = model.evaluate(input_fn)
    if name in ("dnn_of_two_heads", "lstm_of_sequences"):
        spec = fc.make_parse_example_spec([*columns()[1], *sequence_columns()])
        receiver = api.v2.export.build_parsing_serving_input_receiver_fn(spec)
        exported = model.export_saved_model(f"{directory}/export", receiver)
        found["signatures"] = observing.signatures(exported)
    if name in ("dnn", "dnn_of_two_heads"):
        found["prediction"] = next(model.predict(input_fn))
    return found
