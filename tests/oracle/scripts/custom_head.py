"""A library's Huber head, built on tf.estimator's inner modules, under a canned DNN."""

import json
import sys

import numpy as np
import tensorflow as tf
from tensorflow_estimator.python.estimator import model_fn
from tensorflow_estimator.python.estimator.canned import metric_keys, prediction_keys
from tensorflow_estimator.python.estimator.export import export_output
from tensorflow_estimator.python.estimator.head import base_head
from tensorflow_estimator.python.estimator.mode_keys import ModeKeys

X = np.random.RandomState(0).randn(64, 3).astype("float32")
Y = X @ np.float32([[1], [-2], [0.5]])
KEY = prediction_keys.PredictionKeys.PREDICTIONS


class HuberHead(base_head.Head):
    name = None
    logits_dimension = 1
    loss_reduction = tf.losses.Reduction.SUM_OVER_BATCH_SIZE

    def loss(self, labels, logits, features=None, mode=None, regularization_losses=None):
        return tf.keras.losses.Huber()(labels, logits)

    def predictions(self, logits, keys=None):
        return {KEY: base_head.check_logits_final_dim(logits, 1)}

    def metrics(self, regularization_losses=None):
        return {metric_keys.MetricKeys.PREDICTION_MEAN: tf.keras.metrics.Mean()}

    def update_metrics(self, eval_metrics, features, logits, labels, regularization_losses=None):
        eval_metrics[metric_keys.MetricKeys.PREDICTION_MEAN].update_state(logits)
        return eval_metrics

    def _create_tpu_estimator_spec(
        self, features, mode, logits, labels=None, optimizer=None, trainable_variables=None, **_
    ):
        predictions = self.predictions(logits)
        if mode == ModeKeys.PREDICT:
            outputs = {"serving_default": export_output.RegressionOutput(logits)}
            return model_fn._TPUEstimatorSpec(mode, predictions, export_outputs=outputs)
        loss = self.loss(labels, logits)
        if mode == ModeKeys.EVAL:
            call = (lambda x: self.update_metrics(self.metrics(), None, x, None), {"x": logits})
            return model_fn._TPUEstimatorSpec(mode, predictions, loss, eval_metrics=call)
        train_op = optimizer.get_updates(loss, trainable_variables)[0]
        return model_fn._TPUEstimatorSpec(mode, predictions, loss, train_op)


def data():
    return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(16)


columns = [tf.feature_column.numeric_column("x", [3])]
model = tf.estimator.DNNEstimator(
    HuberHead(),
    [8],
    columns,
    optimizer=lambda: tf.keras.optimizers.legacy.Adam(0.05),
    config=tf.estimator.RunConfig(sys.argv[1], tf_random_seed=3),
)
model.train(lambda: data().repeat(8))
spec = tf.feature_column.make_parse_example_spec(columns)
export = model.export_saved_model(
    sys.argv[1], tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
)
signature = tf.saved_model.load(export).signatures["serving_default"]
result = {
    "metrics": {name: float(value) for name, value in model.evaluate(data).items()},
    "predictions": [float(row[KEY][0]) for row in model.predict(data)][:8],
    "variables": model.get_variable_names(),
    "outputs": list(signature.structured_outputs),
}
print(json.dumps(result))
