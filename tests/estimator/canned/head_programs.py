"""Heads on their own: their specs, their eager methods, and what they refuse."""

import numpy as np
import tensorflow as tf

from tests.estimator.canned import observing

v1 = tf.compat.v1

_random = np.random.RandomState(1)
LOGITS = _random.randn(4, 2, 3).astype(np.float32)
WEIGHTS = _random.rand(4, 2, 3).astype(np.float32)
BITS = _random.randint(0, 2, (4, 2, 3))
IDS = _random.randint(0, 3, (4, 2, 1))
ABC = ["a", "b", "c"]
MASK = np.array([[1, 1], [1, 0], [1, 0], [1, 1]], bool)


def absolute(labels, logits, features):
    return tf.abs(tf.cast(labels, tf.float32) - logits)[..., :1] + 0 * tf.reduce_sum(features["w"])


def sparse(values):
    return tf.SparseTensor([[0, 0], [0, 1], [2, 0], [3, 0]], values, [4, 2])


def cases(api):
    """Returns, by name, a head and a function that gives its logits, labels and weights."""
    two, old = api.v2, api.module("canned.head")
    wrap = api.module("head.sequential_head").SequentialHeadWrapper
    one, flat, w = LOGITS[..., :1], LOGITS[:, 0], {"weight_column": "w"}
    binary = {**w, "thresholds": [0.25, 0.5], "label_vocabulary": ["a", "b"], "name": "n"}
    words = np.array(ABC)
    pair = [two.MultiClassHead(3, **w, name="p"), two.MultiLabelHead(3, name="q")]
    return {
        "binary": (
            two.BinaryClassHead(**binary),
            lambda: (one, words[BITS[..., 0]], WEIGHTS[..., 0]),
        ),
        "binary_v1": (
            old._binary_logistic_head_with_sigmoid_cross_entropy_loss(**binary),
            lambda: (one, words[BITS[..., 0]], WEIGHTS[..., 0]),
        ),
        "binary_of_soft_labels": (
            two.BinaryClassHead(loss_reduction="sum"),
            lambda: (one[:, 0], WEIGHTS[:, 0, :1], WEIGHTS),
        ),
        "binary_of_soft_labels_v1": (
            old._binary_logistic_head_with_sigmoid_cross_entropy_loss(loss_fn=absolute),
            lambda: (one[:, 0], WEIGHTS[:, 0, :1], WEIGHTS),
        ),
        "multi_class": (
            two.MultiClassHead(3, **w, loss_fn=absolute),
            lambda: (LOGITS, IDS, WEIGHTS[..., :1]),
        ),
        "multi_class_v1": (
            old._multi_class_head_with_softmax_cross_entropy_loss(
                3, **w, label_vocabulary=ABC, loss_reduction="weighted_sum_by_nonzero_weights"
            ),
            lambda: (LOGITS, words[IDS], WEIGHTS[..., 0]),
        ),
        "multi_label": (
            two.MultiLabelHead(3, **w, thresholds=[0.5], classes_for_class_based_metrics=[0, 2]),
            lambda: (LOGITS, BITS, WEIGHTS[..., 0]),
        ),
        "multi_label_of_words": (
            two.MultiLabelHead(3, label_vocabulary=ABC, classes_for_class_based_metrics=["b"]),
            lambda: (flat, sparse(["a", "c", "b", "a"]), WEIGHTS),
        ),
        "multi_label_of_ids": (
            two.MultiLabelHead(3, loss_fn=absolute),
            lambda: (flat, sparse([0, 2, 1, 0]), WEIGHTS),
        ),
        "regression": (
            two.RegressionHead(3, tf.feature_column.numeric_column("w", (2, 3))),
            lambda: (LOGITS, BITS, WEIGHTS),
        ),
        "regression_v1": (
            old._regression_head("w", 3, inverse_link_fn=tf.exp, name="n"),
            lambda: (LOGITS, BITS, WEIGHTS[..., 0]),
        ),
        "poisson": (two.PoissonRegressionHead(3), lambda: (flat, BITS[:, 0] * 3.0, WEIGHTS)),
        "logistic": (two.LogisticRegressionHead(), lambda: (one, WEIGHTS[..., 0], WEIGHTS)),
        "multi_head": (
            two.MultiHead(pair, [1.0, 2.0]),
            lambda: (
                {"p": flat, "q": -flat},
                {"p": IDS[:, 0], "q": BITS[:, 0]},
                WEIGHTS[:, 0, 0],
            ),
        ),
        "multi_head_of_one_tensor": (
            two.MultiHead([two.RegressionHead(2, name="p"), two.RegressionHead(name="q")]),
            lambda: (LOGITS, {"p": WEIGHTS[..., :2], "q": WEIGHTS[..., :1]}, WEIGHTS),
        ),
        "sequential": (
            wrap(two.MultiClassHead(3, **w), "mask", "w"),
            lambda: (LOGITS, IDS, WEIGHTS[..., :1]),
        ),
    }


def _inputs(make):
    logits, labels, weights = tf.nest.map_structure(
        lambda value: value if tf.is_tensor(value) else tf.constant(value), make()
    )
    return {"w": weights, "mask": tf.constant(MASK)}, logits, labels


def _run(fetches, *first):
    with v1.Session() as session:
        session.run([v1.local_variables_initializer(), v1.tables_initializer()])
        session.run(first)
        return session.run(fetches)


def in_graphs(api, name):
    found = {}
    for mode in ("infer", "eval", "train"):
        with tf.Graph().as_default():
            head, make = cases(api)[name]
            features, logits, labels = _inputs(make)
            extra = {} if name.endswith("_v1") else {"trainable_variables": [tf.Variable(1.0)]}
            spec = head.create_estimator_spec(
                features,
                mode,
                logits,
                labels,
                train_op_fn=tf.identity,
                regularization_losses=[1.5, 0.5],
                **extra,
            )
            if mode == "infer":
                outputs = {key: type(out).__name__ for key, out in spec.export_outputs.items()}
                first = {key: value[0] for key, value in spec.predictions.items()}
                found[mode] = [_run(first), dict(sorted(outputs.items()))]
            elif mode == "eval":
                pairs = {
                    key: metric if isinstance(metric, tuple) else (metric.result(), metric.updates)
                    for key, metric in sorted(spec.eval_metric_ops.items())
                }
                values = {key: value for key, (value, _) in pairs.items()}
                found[mode] = _run([spec.loss, values], [update for _, update in pairs.values()])
            else:
                loss, given, summary = _run([spec.loss, spec.train_op, v1.summary.merge_all()])
                scalars = {v.tag: v.simple_value for v in v1.Summary.FromString(summary).value}
                found[mode] = [loss, given, scalars]
    return found


def eagerly(api, name):
    head, make = cases(api)[name]
    features, logits, labels = _inputs(make)
    given = {"features": features, "logits": logits, "labels": labels}
    given["regularization_losses"] = [tf.constant(1.5)]
    metrics = head.update_metrics(head.metrics([1.5]), **given)
    return {
        "loss": head.loss(**given).numpy(),
        "predictions": {k: v.numpy()[0] for k, v in head.predictions(logits).items()},
        "metrics": {key: metrics[key].result().numpy() for key in sorted(metrics)},
        "about": [head.name, head.logits_dimension, head.loss_reduction],
    }


def refusals(api):
    """Returns the type of the error that each mistake raises."""
    two, old = api.v2, api.module("canned.head")
    x = [tf.feature_column.numeric_column("x")]
    flat, ids = LOGITS[:, 0], IDS[:, 0]
    named = [two.RegressionHead(name="p"), two.RegressionHead(2, name="q")]
    rnn, wrap = two.experimental.RNNClassifier, api.module("head.sequential_head")
    optimizers = api.module("canned.optimizers")

    def loss(head, logits, labels, weights=1.0):
        return head.loss(labels=labels, logits=logits, features={"w": weights}).numpy()

    def spec(make_head, logits, labels, mode="eval", feed=False, **options):
        with tf.Graph().as_default():
            if feed:
                logits, labels = (v1.placeholder_with_default(x, None) for x in (logits, labels))
            return _run(make_head().create_estimator_spec({}, mode, logits, labels, **options).loss)

    three, three_v1 = (
        lambda: two.MultiClassHead(3),
        lambda: old._multi_class_head_with_softmax_cross_entropy_loss(3),
    )
    mistakes = {
        "one class": lambda: two.MultiClassHead(1),
        "two classes": lambda: two.MultiClassHead(2).logits_dimension,
        "no classes": lambda: two.MultiClassHead(None),
        "two classes v1": lambda: old._multi_class_head_with_softmax_cross_entropy_loss(2).name,
        "one label": lambda: two.MultiLabelHead(1),
        "vocabulary as text": lambda: two.BinaryClassHead(label_vocabulary="ab"),
        "short vocabulary": lambda: two.MultiLabelHead(3, label_vocabulary=["a"]),
        "short vocabulary of classes": lambda: two.MultiClassHead(3, label_vocabulary=["a"]).name,
        "threshold": lambda: two.BinaryClassHead(thresholds=[1.0]),
        "no reduction": lambda: two.BinaryClassHead(loss_reduction="none"),
        "auto reduction": lambda: loss(two.RegressionHead(3, loss_reduction="auto"), flat, -flat),
        "v1 reduction": lambda: two.BinaryClassHead(loss_reduction="weighted_sum").name,
        "v2 reduction": lambda: old._regression_head(loss_reduction="sum").name,
        "loss_fn": lambda: two.RegressionHead(loss_fn=lambda logits: logits),
        "loss_fn extra": lambda: two.RegressionHead(loss_fn=lambda labels, logits, name=1: 0),
        "loss_fn shape": lambda: loss(
            two.MultiClassHead(3, loss_fn=lambda labels, logits: logits), flat, ids
        ),
        "dimension": lambda: two.RegressionHead(0),
        "class metric": lambda: two.MultiLabelHead(3, classes_for_class_based_metrics=[3]),
        "class metric name": lambda: two.MultiLabelHead(3, classes_for_class_based_metrics=["a"]),
        "no heads": lambda: two.MultiHead([]),
        "unnamed": lambda: two.MultiHead([two.RegressionHead()]),
        "head weights": lambda: two.MultiHead(named, [1.0]),
        "reductions": lambda: (
            two.MultiHead(
                [*named, two.RegressionHead(name="r", loss_reduction="sum")]
            ).loss_reduction
        ),
        "labels of heads": lambda: loss(two.MultiHead(named), flat, flat),
        "missing head": lambda: loss(two.MultiHead(named), flat, {"p": flat}),
        "logits of heads": lambda: two.MultiHead(named).predictions(flat[:, :2]),
        "prediction key": lambda: three().predictions(flat, ["logistic"]),
        "logits": lambda: loss(three(), flat[:, :2], ids),
        "logits of rank 1": lambda: loss(three(), flat[0], ids),
        "no labels": lambda: loss(three(), flat, None),
        "sparse labels": lambda: loss(three(), flat, sparse([0, 1, 1, 0])),
        "float ids": lambda: loss(three(), flat, ids * 1.0),
        "range": lambda: loss(three(), flat, ids + 3),
        "binary range": lambda: loss(two.BinaryClassHead(), flat[:, :1], ids + 2),
        "bits range": lambda: loss(two.MultiLabelHead(3), flat, BITS[:, 0] + 1),
        "logistic range": lambda: loss(two.LogisticRegressionHead(), flat[:, :1], ids + 2.0),
        "labels shape": lambda: loss(three(), flat, IDS[..., 0]),
        "labels count": lambda: loss(three(), flat, ids[:2]),
        "ids for words": lambda: loss(two.MultiClassHead(3, label_vocabulary=ABC), flat, ids),
        "weights shape": lambda: loss(two.MultiClassHead(3, "w"), flat, ids, WEIGHTS[:, 0]),
        "weights missing": lambda: loss(two.MultiClassHead(3, "v"), flat, ids),
        "weight column": lambda: loss(two.MultiClassHead(3, 7), flat, ids),
        "graph logits": lambda: spec(three, flat[:, :2], ids),
        "fed logits": lambda: spec(three, flat[:, :2], ids, feed=True),
        "graph labels": lambda: spec(three, flat, IDS[..., 0]),
        "graph labels count": lambda: spec(three, flat, ids[:2]),
        "fed labels": lambda: spec(three, flat, IDS[..., 0], feed=True),
        "graph range": lambda: spec(three, flat, ids + 3),
        "fed range": lambda: spec(three, flat, ids + 3, feed=True),
        "fed range v1": lambda: spec(three_v1, flat, ids - 3, feed=True),
        "no optimizer": lambda: spec(three, flat, ids, "train", trainable_variables=[]),
        "no optimizer v1": lambda: spec(three_v1, flat, ids, "train"),
        "both v1": lambda: spec(three_v1, flat, ids, "train", optimizer=1, train_op_fn=tf.abs),
        "no variables": lambda: spec(three, flat, ids, "train", train_op_fn=tf.abs),
        "v1 optimizer": lambda: spec(
            three, flat, ids, "train", optimizer=v1.train.AdamOptimizer(), trainable_variables=[]
        ),
        "update ops": lambda: spec(three, flat, ids, "train", train_op_fn=tf.abs, update_ops=1),
        "wrapped heads": lambda: wrap.SequentialHeadWrapper(two.MultiHead(named)),
        "mask key": lambda: wrap.SequentialHeadWrapper(three(), 1),
        "flattened keys": lambda: wrap.SequentialHeadWrapper(three(), "m", [1]),
        "optimizer name": lambda: optimizers.get_optimizer_instance_v2("adam"),
        "optimizer name v1": lambda: optimizers.get_optimizer_instance("adam", 0.1),
        "optimizer rate v1": lambda: optimizers.get_optimizer_instance("Adam"),
        "optimizer kind": lambda: optimizers.get_optimizer_instance_v2(v1.train.AdamOptimizer()),
        "optimizer kind v1": lambda: optimizers.get_optimizer_instance(lambda: 1),
        "no columns": lambda: two.DNNLinearCombinedClassifier(),
        "units and cells": lambda: rnn(x, units=[1], rnn_cell_fn=lambda: 1),
        "static head": lambda: two.experimental.RNNEstimator(
            three(), x, units=[1], return_sequences=True
        ),
        "label is a feature": lambda: two.classifier_parse_example_spec(x, "x"),
        "weight is a feature": lambda: two.regressor_parse_example_spec(x, "y", weight_column="x"),
        "weight kind": lambda: two.regressor_parse_example_spec(x, "y", weight_column=1),
        "logit_fn": lambda: two.experimental.call_logit_fn(lambda features: 1, {}, "eval", {}, 0),
    }
    return {name: observing.outcome(mistake) for name, mistake in mistakes.items()}


def small_helpers(api):
    x = [tf.feature_column.numeric_column("x")]
    get = api.module("canned.optimizers").get_optimizer_instance_v2
    specs = [
        api.v2.classifier_parse_example_spec(x, "y", tf.string, "a", "w"),
        api.v1.regressor_parse_example_spec(x, "y", label_dimension=2, label_default=[0.0, 1.0]),
    ]
    names = ("Adagrad", "Adam", "Ftrl", "RMSProp", "SGD")
    return {
        "specs": [{key: repr(spec[key]) for key in sorted(spec)} for spec in specs],
        "rates": [float(get(n, r).learning_rate) for n in names for r in (None, 0.5)],
    }
