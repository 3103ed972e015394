"""Training, evaluating and predicting on two executors. The slowest to recover from come last."""

import contextlib
import io
import json
import logging
import os
import runpy
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as sql
from tensorflow.compat import v1

import estimator
import hooks
from estimator import GraphDataset, GraphOptimizer
from tests.estimator.graph_optimizer import models
from tests.estimator.graph_optimizer.models import X, Y, assert_close

pytestmark = pytest.mark.xdist_group("spark")

# Two workers take 8 rows each from the two halves, so one process must read them in this order.
GLOBAL_ORDER = np.arange(48).reshape(2, 3, 8).transpose(1, 0, 2).ravel()
CLIPPING = {"clip_value": 0.2, "clip_norm": 0.3}


def frame(spark, partitions=2, keep="true"):
    def column(values, kind):
        return sql.from_json(sql.lit(json.dumps(values.tolist())), kind)[sql.col("id").cast("int")]

    x, y = column(X, "array<array<double>>"), column(Y, "array<long>")
    return spark.range(48, numPartitions=partitions).where(keep).withColumns({"x": x, "y": y})


def on_spark(rows, features="x", **options):
    options = {"batch_size": 16, "workers": 2, "shuffle": False, **options}
    return estimator.spark.from_dataframe(rows, features, "y", **options)


def in_one_process(order=GLOBAL_ORDER, batch_size=16, **options):
    return GraphDataset.from_arrays((X[order], Y[order]), batch_size, shuffle=False, **options)


@contextlib.contextmanager
def driver_log():
    text, logger = io.StringIO(), logging.getLogger("estimator")
    handler = logging.StreamHandler(text)
    logger.addHandler(handler)
    try:
        yield text
    finally:
        logger.removeHandler(handler)


@pytest.mark.parametrize("entry_point", models.ENTRY_POINTS)
def test_two_executors_reach_the_weights_of_one_process(spark, tmp_path, entry_point):
    if entry_point == "train_op":
        examples = spark.sparkContext.parallelize(list(zip(X, Y, strict=True)), 2)
        held_out = spark.sparkContext.parallelize(list(zip(X[:21], Y[:21], strict=True)), 1)
        data = estimator.spark.from_rdd(
            examples, batch_size=16, workers=2, shuffle=False, validation=held_out
        )
    else:
        rows = frame(spark)
        if entry_point == "keras":
            rows = rows.withColumn("x", array_to_vector("x"))
        data = on_spark(rows, validation=rows.where("id < 21"))
    alone = in_one_process(validation=(X[:21], Y[:21]))
    ours, found = models.make(entry_point, data, tmp_path / "spark", **CLIPPING)
    with driver_log() as log:
        history = ours.optimize(hooks.After(epochs=3))
    reference, expected = models.make(entry_point, alone, tmp_path / "alone", **CLIPPING)
    wanted = reference.optimize(hooks.After(epochs=3))

    assert_close(found(), expected())
    assert np.abs(found()[0] - models.FIRST).max() > 0.1
    for name in ("loss", "accuracy"):
        assert_close(history.series(name, source="eval"), wanted.series(name, source="eval"))
    assert "one of 2 workers" in log.getvalue() and "epoch 3/3, step 9: loss" in log.getvalue()
    assert not [name for name in os.listdir(tmp_path / "spark") if name.startswith("spark-")]


def test_uneven_and_empty_partitions_are_weighted_by_their_rows(spark, tmp_path):
    # Of four partitions two are empty, and the workers get 12 and 4 rows, then 3 and 1 of a batch.
    rows = frame(spark, 4, "id < 12 or id >= 44")
    order = np.hstack([np.arange(12).reshape(4, 3), np.arange(44, 48)[:, None]]).ravel()
    ours, found = models.make("loss", on_spark(rows, batch_size=4), tmp_path / "spark")
    reference, expected = models.make("loss", in_one_process(order, 4), tmp_path / "alone")
    ours.optimize(hooks.After(epochs=2))
    reference.optimize(hooks.After(epochs=2))
    assert_close(found(), expected())


def test_later_runs_use_the_same_servers_whichever_executor_is_first(spark, tmp_path):
    class Ports(hooks.Hook):
        def start(self, loop):
            from estimator.distributed import peers

            with open(tmp_path / f"servers-{os.getpid()}", "a") as file:
                print(len(peers._servers), file=file)

    for number, keep in enumerate(["id < 12 or id >= 44", "id < 4 or id >= 36"]):
        data = on_spark(frame(spark, 2, keep), batch_size=16)
        order = np.array([row.id for row in frame(spark, 2, keep).collect()])
        ours, found = models.make("loss", data, tmp_path / f"spark{number}")
        reference, expected = models.make("loss", in_one_process(order), tmp_path / f"one{number}")
        ours.optimize(hooks.After(epochs=2), hooks=[Ports()])
        reference.optimize(hooks.After(epochs=2))
        assert_close(found(), expected())
    counts = [path.read_text().split() for path in tmp_path.glob("servers-*")]
    assert len(counts) == 2 and all(first == second for first, second in counts)


def embedding(data, directory):
    with tf.Graph().as_default():
        x, y = data.tensors
        table = v1.get_variable("table", initializer=models.FIRST[:, :4])
        mean = v1.get_variable("mean", initializer=0.0, trainable=False)
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, mean.assign_add(tf.reduce_mean(x)))
        loss = tf.reduce_mean(tf.square(tf.gather(table, y) - x))
        options = {"model_dir": directory, "metrics": {"mean": tf.identity(mean)}, **CLIPPING}
        optimizer = GraphOptimizer.from_loss(loss, v1.train.MomentumOptimizer(0.5, 0.9), **options)
    history = optimizer.optimize(hooks.Below("eval/loss", 0) | hooks.After(steps=4))
    return [*optimizer.session.run([table, mean]), history.latest["eval/mean"]]


def test_a_worker_with_no_rows_changes_no_gradient_and_no_statistic(spark, tmp_path):
    data = on_spark(frame(spark, 2, "id >= 24"), validation=frame(spark))
    alone = in_one_process(np.arange(24, 48), validation=(X, Y))
    assert_close(embedding(data, tmp_path / "spark"), embedding(alone, tmp_path / "alone"))


def model_fn(features, labels, mode, params):
    with open(params["builds"], "a") as file:
        print(mode, os.getpid(), file=file)
    x = features["x"]
    logits, loss = models.network(x, tf.zeros_like(x[:, 0], tf.int64) if labels is None else labels)
    classes = tf.argmax(logits, 1)
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"class": classes, "logits": logits})
    train_op = v1.train.AdamOptimizer(0.05).minimize(loss, v1.train.get_global_step())
    metrics = {"precision": v1.metrics.precision(labels > 0, classes > 0)}
    return estimator.EstimatorSpec(mode, None, loss, train_op, metrics)


def test_an_estimator_trains_evaluates_and_predicts_as_it_does_in_one_process(spark, tmp_path):
    def batches(size):
        examples = ({"x": X[GLOBAL_ORDER]}, Y[GLOBAL_ORDER])
        return lambda: tf.data.Dataset.from_tensor_slices(examples).batch(size)

    builds = tmp_path / "builds"
    ours = estimator.Estimator(model_fn, tmp_path / "spark", params={"builds": builds})
    reference = estimator.Estimator(model_fn, tmp_path / "alone", params={"builds": os.devnull})
    estimator.spark.train(ours, on_spark(frame(spark), ["x"]), max_epochs=1)
    reference.train(batches(16))
    for name in reference.get_variable_names():
        assert_close([ours.get_variable_value(name)], [reference.get_variable_value(name)])

    metrics = estimator.spark.evaluate(ours, on_spark(frame(spark, 3), ["x"], batch_size=10))
    assert metrics == pytest.approx(ours.evaluate(batches(48)), abs=1e-5), metrics

    rows = frame(spark, 6).withColumn("x", array_to_vector("x"))
    predicted = estimator.spark.predict(ours, rows, ["x"], batch_size=5).collect()
    processes = [line for line in builds.read_text().splitlines() if line.startswith("infer")]
    assert len(processes) == len(set(processes)) <= 5, processes  # Once each, for six tasks.
    expected = ours.predictor()({"x": X})
    assert_close([row.prediction.logits for row in predicted], expected["logits"])
    assert [row.prediction["class"] for row in predicted] == expected["class"].tolist()
    assert_close([row.x.toArray() for row in predicted], X)


def test_a_request_that_cannot_be_met_is_refused_on_the_driver(spark, tmp_path):
    rows = frame(spark)
    with pytest.raises(ValueError, match=r"batch_size=15 .* cannot be split among 2 workers"):
        on_spark(rows, batch_size=15)
    with pytest.raises(ValueError, match=r"no column 'z'\. It has id, x, y"):
        on_spark(rows, "z")
    with pytest.raises(TypeError, match="The column 'x' is date"):
        on_spark(rows.withColumn("x", sql.current_date()))
    with pytest.raises(ValueError, match="has no rows"):
        on_spark(rows.limit(0))
    optimizer, _ = models.make("loss", on_spark(rows, workers=4), tmp_path)
    started = time.monotonic()
    with pytest.raises(RuntimeError, match=r"workers=4 need that many task slots.*cluster has 2"):
        optimizer.optimize()
    assert time.monotonic() - started < 20
    optimizer, _ = models.make("loss", on_spark(rows, validation=rows), tmp_path)
    with pytest.raises(ValueError, match="each has its own clock"):
        optimizer.optimize(checkpoint_trigger=hooks.Every(seconds=5))


@pytest.mark.parametrize("fault", ["nulls", "unshared", "nan"])
def test_a_fault_on_an_executor_is_raised_on_the_driver_with_no_restart(spark, tmp_path, fault):
    kind, message, x = {
        "nulls": (ValueError, "The column 'x' has nulls", "if(id = 40, null, x)"),
        "unshared": (ValueError, "file system that the driver and every executor share", "x"),
        "nan": (
            estimator.NanLossDuringTrainingError,
            "loss is nan at step 3",
            "if(id = 40, array_repeat(double('nan'), 4), x)",
        ),
    }[fault]
    data = on_spark(frame(spark).withColumn("x", sql.expr(x)))
    optimizer, _ = models.make("loss", data, "ram://run" if fault == "unshared" else tmp_path)
    with driver_log() as log, pytest.raises(kind, match=message):
        optimizer.optimize()
    assert "Starting again" not in log.getvalue()


class KillExecutor(hooks.Hook):
    """Kills the executor that the chief runs in, once, and notes the steps that runs start at."""

    chief_only = True

    def __init__(self, folder):
        super().__init__(hooks.After(steps=5))
        self.starts = folder / "starts"

    def start(self, loop):
        with self.starts.open("a") as file:
            print(loop.step, file=file)

    def fire(self, loop):
        if self.starts.read_text() == "0\n":
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
            executor = int(daemon.rpartition(")")[2].split()[1])
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            os.kill(executor, signal.SIGKILL)
            time.sleep(60)  # This process ends with it.


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the executor in /proc")
def test_a_killed_executor_is_retried_from_the_last_checkpoint(spark, tmp_path):
    ours, found = models.make("loss", on_spark(frame(spark)), tmp_path / "spark")
    with driver_log() as log:
        ours.optimize(hooks.After(epochs=3), hooks.Every(steps=2), hooks=[KillExecutor(tmp_path)])
    reference, expected = models.make("loss", in_one_process(), tmp_path / "alone")
    reference.optimize(hooks.After(epochs=3))
    assert (tmp_path / "starts").read_text().split() == ["0", "4"]
    assert "(1 of max_restarts=3)" in log.getvalue(), log.getvalue()
    assert_close(found(), expected())


def test_the_digits_script_reaches_its_accuracy(spark, tmp_path):
    """It takes the running session, and stops it."""
    command = ["", f"--master={spark.sparkContext.master}", f"--model_dir={tmp_path}", "--seed=1"]
    with (
        mock.patch.object(sys, "argv", command),
        contextlib.redirect_stdout(io.StringIO()) as output,
        pytest.raises(SystemExit) as ended,
    ):
        runpy.run_module("model_zoo.spark_digits", run_name="__main__")
    assert not ended.value.code, ended.value.code
    assert json.loads(output.getvalue())["accuracy"] >= 0.96, output.getvalue()
