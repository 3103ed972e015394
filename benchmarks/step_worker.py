"""Times one model under whichever Estimator this Python has. step_time.py starts it.

Each line of standard input asks for one round; the answer is one JSON line.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
if tf.__version__.startswith("2.15."):
    api = tf.estimator
else:
    import estimator as api

# Layer widths, batch size, and steps in a round.
MODELS = {"small": ([64, 32, 10], 32, 10_000), "medium": ([784, 256, 128, 10], 128, 1_500)}
WIDTHS, BATCH, STEPS = MODELS[sys.argv[1]]
WARM_UP = 500
_random = np.random.RandomState(0)
X = _random.rand(BATCH * 50, WIDTHS[0]).astype(np.float32)
Y = _random.randint(0, WIDTHS[-1], len(X))


def input_fn() -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(BATCH, True).cache().repeat()


def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str) -> Any:
    logits = features
    for index, width in enumerate(WIDTHS[1:]):
        inputs = tf.nn.relu(logits) if index else logits
        kernel = v1.get_variable(f"kernel{index}", [WIDTHS[index], width])
        logits = tf.nn.bias_add(inputs @ kernel, v1.get_variable(f"bias{index}", [width]))
    if mode == api.ModeKeys.PREDICT:
        return api.EstimatorSpec(mode, tf.nn.softmax(logits))
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
    return api.EstimatorSpec(mode, loss=loss, train_op=train_op)


def steps_per_second(model: Any) -> float:
    """Times a long train() less a short one, which leaves out set-up and the two saves."""
    seconds = []
    for steps in (WARM_UP, WARM_UP + STEPS):
        start = time.perf_counter()
        model.train(input_fn, steps=steps)
        seconds.append(time.perf_counter() - start)
    return STEPS / (seconds[1] - seconds[0])


def prediction_milliseconds(model: Any) -> float:
    """The median time to predict one example, by the quickest way that each offers."""

    def predict(rows: np.ndarray) -> Any:
        return list(model.predict(lambda: tf.data.Dataset.from_tensors(rows)))

    call, calls = (model.predictor(), 1000) if hasattr(model, "predictor") else (predict, 5)
    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        call(X[:1])
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


for _ in sys.stdin:
    with tempfile.TemporaryDirectory() as directory:
        model = api.Estimator(model_fn, directory).train(input_fn, steps=1)
        result = {"steps/s": steps_per_second(model), "predict ms": prediction_milliseconds(model)}
    print(json.dumps(result), flush=True)
