"""An Estimator subclass that overrides private methods, with the hooks and helpers around it."""

import json
import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.estimator import gc, training
from tensorflow.python.estimator.estimator import _load_global_step_from_checkpoint_dir
from tensorflow_estimator.python.estimator import early_stopping, exporter
from tensorflow_estimator.python.estimator import estimator as estimator_lib

v1 = tf.compat.v1
X = np.random.RandomState(0).randn(80, 2).astype("float32")
calls = []


def model_fn(features, labels, mode):
    network = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])
    output = network(features["x"])[:, 0]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, output)
    loss = tf.reduce_mean(tf.square(output - labels))
    optimizer = tf.keras.optimizers.legacy.SGD(0.05, momentum=0.5)
    optimizer.iterations = v1.train.get_global_step()
    train_op = optimizer.get_updates(loss, network.trainable_variables)[0]
    scaffold = v1.train.Scaffold(local_init_op=v1.local_variables_initializer())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, scaffold=scaffold)


class Scaled(estimator_lib.Estimator):
    def __init__(self, model_dir):
        super().__init__(model_fn, model_dir)
        self._evaluator = "the subclass's own"

    def _assert_members_are_not_overridden(self):
        pass

    def _train_model(self, input_fn, hooks, saving_listeners):
        calls.append(["train", len(hooks)])
        return super()._train_model(input_fn, hooks, saving_listeners)

    def _get_features_and_labels_from_input_fn(self, input_fn, mode):
        features, labels, hooks = super()._get_features_and_labels_from_input_fn(input_fn, mode)
        return features, labels * 2, hooks

    def _add_meta_graph_for_mode(self, *args, **kwargs):
        super()._add_meta_graph_for_mode(*args, **{**kwargs, "export_tags": ["serve", "scaled"]})


class Verbose(exporter.BestExporter):
    def export(self, estimator, export_path, checkpoint_path, eval_result, is_the_final_export):
        calls.append(["export", int(eval_result["global_step"]), bool(is_the_final_export)])
        path = self._saved_model_exporter.export(
            estimator, export_path, checkpoint_path, eval_result, is_the_final_export
        )
        self._garbage_collect_exports(export_path)
        return path


def data():
    return tf.data.Dataset.from_tensor_slices(({"x": X}, X[:, 0] - X[:, 1])).batch(4)


def receiver():
    x = {"x": v1.placeholder(tf.float32, [None, 2])}
    return tf.estimator.export.ServingInputReceiver(x, x)


model = Scaled(sys.argv[1])
live = tf.estimator.experimental.InMemoryEvaluatorHook(model, data, name="live", every_n_iter=3)
model.train(data, [live, tf.data.experimental.CheckpointInputPipelineHook(model)], steps=7)
model.train(data, [tf.data.experimental.CheckpointInputPipelineHook(model)], steps=4)
stop = tf.estimator.experimental.make_stop_at_checkpoint_step_hook(model, 13)
model.train(data, [stop])
steps = [_load_global_step_from_checkpoint_dir(model.model_dir)]
metrics, (export,) = training._TrainingExecutor(
    model,
    tf.estimator.TrainSpec(data, 16),
    tf.estimator.EvalSpec(data, exporters=Verbose("best", receiver)),
).run()
with tf.Graph().as_default():
    built = model._evaluate_build_graph(data, model._convert_eval_steps_to_hooks(3))
    by_hand = model._evaluate_run(model.latest_checkpoint(), *built, model.eval_dir("by_hand"))
with tf.Graph().as_default(), v1.Session() as session:
    batch = v1.estimator.inputs.numpy_input_fn(X, batch_size=2, shuffle=False)()
    coordinator = tf.train.Coordinator()
    threads = v1.train.start_queue_runners(session, coordinator)
    first_batch = session.run(batch).tolist()
    coordinator.request_stop()
    coordinator.join(threads)
paths = [gc.Path(f"/{n:02}", n) for n in (0, 1, 3, 4, 5, 6, 7, 8, 33)]
keep = gc._union(gc._largest_export_versions(2), gc._one_of_every_n_export_versions(3))
served = tf.saved_model.load(os.fsdecode(export), tags=["serve", "scaled"])
result = {
    "calls": calls,
    "steps": [int(step) for step in steps],
    "live": early_stopping.read_eval_metrics(model.eval_dir("live")),
    "loss": float(metrics["loss"]),
    "by_hand": {name: float(value) for name, value in by_hand.items()},
    "first_batch": first_batch,
    "served": served.signatures["serving_default"](x=tf.constant(X[:3]))["output"].numpy().tolist(),
    "dropped": [path.export_version for path in gc._negation(keep)(paths)],
}
print(json.dumps(result))
