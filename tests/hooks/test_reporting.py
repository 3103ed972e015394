"""What reaches the log, the terminal and TensorBoard."""

import logging
import re

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorflow.compat import v1

import estimator
import hooks
from tests.support import At, Crash, crash, curve, forever, linear, make, once


def board(directory):
    return EventAccumulator(str(directory), {"tensors": 0}).Reload()


def steps(accumulator, tag):
    return [event.step for event in accumulator.Tensors(tag)]


def with_summaries(add):
    def model_fn(features, labels, mode):
        spec = linear(features, labels, mode)
        add(spec)
        return spec

    return model_fn


def test_both_forms_of_summary_the_rate_and_the_graph_reach_tensorboard(tmp_path):
    def add(spec):
        v1.summary.scalar("old", spec.loss)
        tf.summary.scalar("new", spec.loss)
        tf.summary.histogram("spread", spec.predictions["y"])
        tf.function(lambda value: tf.summary.scalar("inside", value))(spec.loss)

    make(tmp_path, with_summaries(add)).train(forever, steps=250).evaluate(once)
    found = board(tmp_path)
    for tag in ("loss", "old", "new", "spread", "inside"):
        assert steps(found, tag) == [1, 101, 201], tag
    assert curve(tmp_path, "new") == curve(tmp_path, "old") == curve(tmp_path, "loss")
    assert steps(found, "global_step/sec") == [100, 200]
    assert "w" in {node.name for node in found.Graph().node}
    assert steps(board(tmp_path / "eval"), "mae") == [250]


@pytest.mark.parametrize("scalar", [v1.summary.scalar, tf.summary.scalar])
def test_a_users_own_loss_summary_is_not_doubled(scalar, tmp_path):
    make(tmp_path, with_summaries(lambda spec: scalar("loss", spec.loss * 0 + 7))).train(once)
    assert steps(board(tmp_path), "loss") == [1]
    assert curve(tmp_path, "loss") == {1: 7}


def test_a_users_own_writer_and_condition_are_obeyed(tmp_path):
    def add(spec):
        step = v1.train.get_global_step() + 0
        writer = tf.summary.create_file_writer(str(tmp_path / "mine"))
        with writer.as_default(), tf.summary.record_if(tf.equal(step % 3, 0)):
            tf.summary.scalar("third", spec.loss, step)
        return step

    def model_fn(features, labels, mode):
        step = add(estimator.EstimatorSpec("eval", loss=labels[0]))
        with tf.control_dependencies([step]):  # Else the step could be read after it has advanced.
            labels = tf.identity(labels)
        return linear(features, labels, mode)

    make(tmp_path, model_fn).train(once)
    assert list(curve(tmp_path / "mine", "third")) == [0, 3, 6]


def test_a_resumed_run_replaces_the_points_after_its_checkpoint(tmp_path):
    model = make(tmp_path, save_checkpoints_steps=10, save_summary_steps=3)
    with pytest.raises(Crash):
        model.train(forever, hooks=[At(18, crash)])
    model.train(forever, max_steps=20)
    assert steps(board(tmp_path), "loss") == list(range(1, 21, 3))


def test_params_of_any_type_reach_hparams(tmp_path):
    params = {"rate": 0.1, "deep": True, "sizes": [3, 2], "nested": {"name": "é"}, "fn": len}
    model_fn = lambda features, labels, mode, params: linear(features, labels, mode)  # noqa: E731
    estimator.Estimator(model_fn, tmp_path, params=params).train(once)
    content = board(tmp_path).PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    found = metadata.parse_session_start_info_plugin_data(content).hparams
    assert {name: getattr(v, v.WhichOneof("kind")) for name, v in found.items()} == {
        "rate": 0.1,
        "deep": True,
        "sizes": "[3, 2]",
        "nested.name": "é",
        "fn": "<built-in function len>",
    }


@pytest.mark.parametrize(("folder", "expected"), [("", [1, 4, 7]), ("other", [1])])
def test_a_users_summary_hook_replaces_the_default_in_the_same_folder(folder, expected, tmp_path):
    def model_fn(features, labels, mode):
        scaffold = v1.train.Scaffold()
        saver = estimator.SummarySaverHook(3, output_dir=str(tmp_path / folder), scaffold=scaffold)
        return linear(features, labels, mode)._replace(scaffold=scaffold, training_hooks=[saver])

    make(tmp_path, model_fn).train(once)
    v1.summary.FileWriterCache.clear()
    found = steps(board(tmp_path), "loss")
    assert len(found) == len(set(found)) and (len(found) > 1) == (len(expected) > 1)


def test_plain_lines_give_the_loss_and_the_rate(tmp_path, log, capsys):
    make(tmp_path).train(forever, steps=230)
    lines = [message for message in log.messages if message.startswith("step ")]
    assert [line.split(":")[0] for line in lines] == ["step 1", "step 100", "step 200", "step 230"]
    assert re.fullmatch(r"step 200: loss = \S+, global_step/sec = \S+", lines[2])
    assert "\r" not in capsys.readouterr().err


def test_the_bar_replaces_the_lines_and_shows_loss_rate_and_time_left(tmp_path, log, capsys):
    make(tmp_path).train(forever, steps=230, hooks=[hooks.ProgressHook(bar=True)])
    assert re.search(r"230/230 \[\S+<\S+, *\S+step/s, loss=", capsys.readouterr().err)
    assert not [message for message in log.messages if message.startswith("step ")]


def test_the_rate_is_measured_between_boundaries(tmp_path):
    hook = hooks.ProgressHook(steps=10, clock=iter([0.0, 2.0, 2.5]).__next__)
    make(tmp_path).train(forever, steps=20, hooks=[hook])
    assert curve(tmp_path, "global_step/sec") == {10: 5, 20: 20}


def test_tensorflows_log_level_quiets_us_too(tmp_path, caplog):
    caplog.set_level(logging.ERROR, logger="tensorflow")
    caplog.handler.setLevel(logging.NOTSET)
    make(tmp_path).evaluate(once)
    assert caplog.messages == []
