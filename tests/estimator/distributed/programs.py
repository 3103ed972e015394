"""The programs that the tests' clusters run."""

import os
import signal
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

import estimator
import hooks
from estimator.distributed import collectives
from estimator.speed import gradient_parts, packed_columns
from tests.estimator.speed.verdicts import Verdicts
from tests.graphs import Line
from tests.support import At, X, Y, increment, linear, receiver

IDS = np.random.RandomState(1).randint(0, 20, (64, 2))


def model_fn(features, labels, mode, params, config):
    kind = params.get("optimizer")
    parts = v1.fixed_size_partitioner(2)
    table = v1.get_variable("table", [20, 3], partitioner=parts)
    ids = features.get("ids", IDS[:1])
    x = features["x"] + tf.reduce_sum(tf.nn.embedding_lookup(table, ids), axis=1)
    for number in range(8 * params.get("in_parts", False)):
        x += tf.tanh(x @ v1.get_variable(f"w{number}", [3, 3]))
    layer = keras.layers.Dense(1, name="dense")
    output = layer(x)[:, 0]
    if mode == "infer":
        return estimator.EstimatorSpec(mode, output)
    with tf.GradientTape():
        loss = tf.reduce_mean(tf.square(output - labels))
    if mode == "eval":
        return estimator.EstimatorSpec(mode, loss=loss)
    weights, attached = v1.trainable_variables(), []
    if config.num_ps_replicas == 2:
        assert {w.device[:14] for w in weights} == {"/job:ps/task:0", "/job:ps/task:1"}
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 0.5)
    if kind == "keras":
        keras.optimizers.Adam(0.05).apply(gradients, weights)
        return estimator.EstimatorSpec(mode, loss=loss, train_op=increment())
    optimizer = v1.train.AdamOptimizer(0.05)
    if kind == "sync":
        optimizer = v1.train.SyncReplicasOptimizer(optimizer, config.num_worker_replicas)
        attached.append(optimizer.make_session_run_hook(config.is_chief))
    train_op = optimizer.apply_gradients(
        zip(gradients, weights, strict=True), v1.train.get_global_step()
    )
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=attached)


def small(features, labels, mode, params):
    return linear(features, labels, mode)


class Slow(hooks.Hook):
    def __init__(self, seconds):
        super().__init__(hooks.Every(steps=1))
        self.seconds = seconds

    def fire(self, loop):
        time.sleep(self.seconds)


def _hooks(at=None, action=None, slow=0):
    actions = {
        "kill": lambda loop: os.kill(os.getpid(), signal.SIGKILL),
        "freeze": lambda loop: os.kill(os.getpid(), signal.SIGSTOP),
        "term": lambda loop: os.kill(os.getpid(), signal.SIGTERM),
        "stop": lambda loop: loop.request_stop("enough"),
        "mark": lambda loop: Path(loop.model_dir + ".reached").touch(),
    }
    return [*([At(at, actions[action])] if at else []), *([Slow(slow)] if slow else [])]


def _has_three_exchanges(loop):
    assert sum(op.type == "PyFunc" for op in loop.session.graph.get_operations()) == 3


def train(directory, *, max_steps=20, rows=(16,), batches=None, nan_at=None, **options):
    """Each step's 16 examples are split among the workers as `rows` says.

    With `small` the model is one that is quick to build, for tests of how tasks start and end.
    With `in_parts` it is deeper, and its gradients are exchanged in three parts.
    """

    def input_fn(input_context=None):
        rank = input_context.input_pipeline_id if input_context else 0
        start, end = sum(rows[: rank % len(rows)]), sum(rows[: rank % len(rows) + 1])
        data = tf.data.Dataset.from_tensor_slices(({"x": X, "ids": IDS}, Y)).repeat().batch(16)

        @tf.autograph.experimental.do_not_convert
        def own_part(number, batch):
            features, labels = tf.nest.map_structure(lambda t: t[start:end], batch)
            return features, labels + tf.where(tf.equal(number, nan_at or -1), np.nan, 0.0)

        return data.enumerate().map(own_part).take(-1 if batches is None else batches)

    strategy = options.get("strategy")
    if strategy == "multi_worker":
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    config = estimator.RunConfig(
        directory,
        tf_random_seed=options.get("seed", 1),
        save_checkpoints_steps=5,
        train_distribute=strategy,
        **options.get("config", {}),
    )
    model = estimator.Estimator(
        small if options.get("small") else model_fn, config=config, params=options
    )
    attached = _hooks(options.get("at"), options.get("action"), options.get("slow", 0))
    attached += [hooks.NanHook(max_rollbacks=1)] * options.get("skip_nan", False)
    if options.get("in_parts") and config.num_worker_replicas > 1:
        gradient_parts._LEAST_PART_BYTES = 1
        attached.append(At(1, _has_three_exchanges))
    if options.get("early"):
        attached.append(
            estimator.experimental.stop_if_lower_hook(model, "loss", 1e9, run_every_secs=0.1)
        )
    if not options.get("evaluate"):
        for limit in max_steps if isinstance(max_steps, list) else [max_steps]:
            model.train(input_fn, attached, max_steps=limit)
        return
    exporter = estimator.FinalExporter("final", receiver)
    evaluation = estimator.EvalSpec(input_fn, 1, None, None, exporter, 0, 0)
    estimator.train_and_evaluate(
        model, estimator.TrainSpec(input_fn, max_steps, attached), evaluation
    )


def train_and_vanish(directory):
    """The worker's process ends before the chief has all of their very last exchange."""
    if not estimator.RunConfig().is_chief:
        collectives.Channel.leave = lambda self: (time.sleep(1), os._exit(0))
    train(directory, max_steps=2, small=True)


def train_epochs(directory, *, workers=1):
    rank = estimator.RunConfig().global_id_in_cluster
    line = Line()
    data = [(X[n : n + 16][rank::workers], Y[n : n + 16][rank::workers]) for n in range(0, 64, 16)]
    attached = [
        hooks.ValidationHook([(X, -Y)]),
        hooks.PlateauHook(line.rate, patience=1, factor=0.5),
        hooks.KeepBestHook(),
    ]
    with v1.Session(graph=line.graph) as session:
        line.trainer(directory, data=data, hooks=attached).train(max_epochs=4)
        assert estimator.RunConfig().task_type == "ps" or session.run(line.w).any()


def train_columns(directory, optimize=True):
    """The workers of an all-reduce job split each batch of 8, and one sits out the last."""

    def input_fn(input_context):
        numbers, workers = np.arange(49), input_context.num_input_pipelines
        words = {"a": np.array(["", "x", "y"])[numbers % 3], "b": (numbers % 7).astype(str)}
        rows = tf.data.Dataset.from_tensor_slices((words, np.float32(numbers % 2)))
        return rows.shard(workers, input_context.input_pipeline_id).batch(8 // workers)

    def model_fn(features, labels, mode):
        hashed = [tf.feature_column.categorical_column_with_hash_bucket(key, 5) for key in "ab"]
        start = v1.constant_initializer(0.1)
        columns = [tf.feature_column.embedding_column(each, 2, "mean", start) for each in hashed]
        output = tf.reduce_sum(v1.feature_column.input_layer(features, columns), 1)
        loss = tf.reduce_mean(tf.square(output - labels))
        train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    model = estimator.Estimator(model_fn, directory, estimator.RunConfig(optimize=optimize))
    model.train(input_fn, [verdicts := Verdicts()])
    if model.config.is_chief:
        assert (packed_columns.NAME in verdicts.acted()) == optimize
