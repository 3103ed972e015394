"""Validation, schedules, keep-best and the smaller hooks, under a Trainer and an Estimator."""

import json
import math
import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorflow.compat import v1

import estimator
import hooks
from hooks.history import Window
from hooks.schedules import read_setting
from tests.graphs import Line, Scores, batches, saved
from tests.support import At, Crash, X, Y, crash, curve, forever, linear, make, once


def rates(directory, make_hooks, *, fed, epochs=5):
    """Returns the rate that each step of two-step epochs trained with."""
    line = Line(fed=fed)
    options = {"data": batches(32), "metrics": {"used": line.rate}, "hooks": make_hooks(line.rate)}
    with line.loop(directory, max_epochs=epochs, **options) as loop:
        return [round(loop.train_step(b)["used"], 6) for _ in loop.epochs() for b in loop.steps()]


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("make_hook", "expected"),
    [
        (lambda r: hooks.AnnealHook(r, 0.5, floor=0.02), [0.1, 0.05, 0.025, 0.02, 0.02]),
        (lambda r: hooks.ScheduleHook(r, {1: 0.3, 3: 0}), [0.1, 0.3, 0.3, 0, 0]),
        (lambda r: hooks.ScheduleHook(r, {0: 0.4, 2: 0}, linear=True), [0.4, 0.2, 0, 0, 0]),
        (lambda r: hooks.ScheduleHook(r, {2: 0.3, 8: 0.2}, by="step"), [0.1, 0.3, 0.3, 0.3, 0.2]),
        (lambda r: hooks.ScheduleHook("rate", lambda done: done / 10), [0, 0.1, 0.2, 0.3, 0.4]),
        (
            lambda r: hooks.PlateauHook(r, "eval/score", mode="max", patience=2),
            [0.1, 0.1, 0.1, 0.1, 0.01],
        ),
    ],
)
def test_a_schedule_sets_a_variable_or_a_feed(make_hook, expected, fed, tmp_path):
    scores = Scores(math.nan, 2, 2, 1, 3)
    found = rates(tmp_path, lambda rate: [make_hook(rate), scores], fed=fed)
    assert found[::2] == found[1::2] == expected


def test_a_linear_table_by_step_moves_at_every_step(tmp_path):
    schedule = [hooks.ScheduleHook("rate", {1: 0.4, 5: 0}, by="step", linear=True)]
    assert rates(tmp_path, lambda _: schedule, fed=True, epochs=3) == [0.1, 0.4, 0.3, 0.2, 0.1, 0]


@pytest.mark.parametrize("fed", [False, True])
def test_a_scheduled_value_of_zero_survives_a_resume(fed, tmp_path):
    def to_zero(rate):
        return [hooks.AnnealHook(rate, 0)]

    assert rates(tmp_path, to_zero, fed=fed, epochs=1) == [0.1, 0.1]
    assert rates(tmp_path, to_zero, fed=fed, epochs=2) == [0, 0]


def test_a_person_edits_the_file_and_a_slip_only_warns(tmp_path, warnings):
    def edits(rate):
        texts = {2: "rate: 0.3", 4: "rate: 0,2", 8: "# now\nrate = 2e-1"}
        path = tmp_path / "schedule.txt"
        writers = [At(step, lambda _, t=text: path.write_text(t)) for step, text in texts.items()]
        return [*writers, hooks.FileScheduleHook(rate)]

    assert rates(tmp_path, edits, fed=False)[::2] == [0.1, 0.3, 0.3, 0.3, 0.2]
    (warning,) = warnings()
    assert "line 1 has '0,2'; write a number like 0.01" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_is_read_as_editors_save_it(encoding):
    assert read_setting("# réglage\r\n\r\n  a/rate:0 : 0.5 \r\n".encode(encoding), "a/rate") == 0.5


def test_validation_is_weighted_by_rows_and_asks_a_callable_feed_for_each_batch(tmp_path):
    line, asked = Line(fed=True), iter(range(99))
    with line.graph.as_default():
        metrics = {"y": tf.reduce_mean(line.y), "rate": line.rate}
    wide_and_narrow = [(X[:60], Y[:60]), (X[60:], Y[60:])]
    hook = hooks.ValidationHook(wide_and_narrow, metrics, feeds={line.rate: lambda: next(asked)})
    latest = line.trainer(tmp_path, hooks=[hook]).train(max_epochs=1).latest
    assert latest["eval/y"] == pytest.approx(Y.mean()) and latest["eval/rate"] == 4 / 64


def test_empty_validation_data_reports_no_metric(tmp_path):
    with pytest.raises(ValueError, match="yielded no rows"):
        Line().trainer(tmp_path, hooks=[hooks.ValidationHook([])]).train(max_epochs=1)


def test_the_best_are_kept_past_a_first_nan_and_a_restart_and_restored(tmp_path):
    def train(epochs, **options):
        keeper = hooks.KeepBestHook("eval/score", mode="min", keep=2, **options)
        attached = [Scores(math.nan, 3, 1, 5, 2, 4), keeper]
        Line().trainer(tmp_path, hooks=attached).train(max_epochs=epochs)

    train(3)
    at_best = saved(tmp_path)
    train(6, restore=True)
    scores = json.loads((tmp_path / "best" / "best.json").read_text())["scores"]
    assert scores == {"model.ckpt-12": 1, "model.ckpt-20": 2}
    assert saved(tmp_path / "best") == at_best and saved(tmp_path) == {**at_best, "global_step": 24}


@pytest.mark.parametrize("name", ["best", "metrics.jsonl", "dumps"])
def test_a_disk_error_in_a_writer_is_not_swallowed(name, tmp_path):
    def block(loop):
        path = tmp_path / name
        if path.is_file():
            path.unlink()
            path.mkdir()
        else:
            shutil.rmtree(path, ignore_errors=True)
            path.touch()

    dump = hooks.DumpTensorsHook(["w"], hooks.Every(steps=3))
    attached = [At(5, block), hooks.ValidationHook(batches()), hooks.KeepBestHook(), dump]
    with pytest.raises(OSError, match=name):
        Line().trainer(tmp_path, hooks=attached).train(max_epochs=2)


@pytest.mark.parametrize(
    "watcher",
    [
        hooks.KeepBestHook("eval/lost", mode="min"),
        hooks.PlateauHook("rate", "eval/lost", mode="min"),
        hooks.StopHook(hooks.Below("eval/lost", 1)),
    ],
)
def test_watching_a_metric_that_nobody_reports_fails_at_the_first_check(watcher, tmp_path):
    validation = hooks.ValidationHook(batches(), trigger=hooks.Every(epochs=5))
    with pytest.raises(KeyError, match=r"(?s)watches 'eval/lost'.*'eval/loss'.*in epoch 1"):
        Line().trainer(tmp_path, hooks=[validation, watcher]).train(max_epochs=9)


def test_a_metric_or_the_clock_stops_the_run(tmp_path):
    attached = [Scores(1, 2, 3, 4), hooks.StopHook(hooks.Above("eval/score", 2))]
    trainer = Line().trainer(tmp_path / "a", hooks=attached)
    trainer.train(max_epochs=4)
    assert trainer.loop.step == 12 and "Above(metric='eval/score'" in trainer.loop.stop_reason
    trainer = Line().trainer(tmp_path / "b", hooks=[hooks.TimeLimitHook(1e-9)])
    trainer.train(max_epochs=4)
    assert (trainer.loop.step, trainer.loop.stop_reason) == (1, "the time limit was reached")


def test_the_log_marks_only_a_new_best_also_after_a_restart(tmp_path, log):
    for epochs in (2, 4):
        attached = [Scores(2, 1, 1.5, 3), hooks.KeepBestHook("eval/score", mode="max")]
        Line().trainer(tmp_path, hooks=attached).train(max_epochs=epochs)
    assert ["(best)" in m for m in log.messages if "eval/score" in m] == [True, False, False, True]


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=30))
def test_a_window_has_numpys_mean_and_deviation(values):
    window = Window()
    for value in values:
        window.add({"x": value})
    found = [window.means()["x"], window.deviations()["x"]]
    assert found == pytest.approx([np.mean(values), np.std(values)], abs=1e-6)


def test_every_hook_works_in_an_estimator(tmp_path):
    def model_fn(features, labels, mode):
        for name in ("annealed", "table", "plateau", "edited", "runs"):
            v1.get_variable(name, initializer=1.0, trainable=False)
        tf.identity(v1.placeholder_with_default(1.0, [], "fed"), "echo")
        tf.constant(["é"], name="text")
        return linear(features, labels, mode)

    class Pictures(hooks.Hook):
        def finish(self, loop):
            loop.history.record_images(loop.step, "noise", np.random.rand(2, 4, 4))

    (tmp_path / "schedule.txt").write_text("edited: 7")
    tenth = hooks.Every(steps=10)
    model = make(tmp_path, model_fn)
    attached = [
        hooks.ValidationHook([({"x": X}, -Y)], trigger=tenth),
        hooks.KeepBestHook(),
        hooks.AnnealHook("annealed", 0.5, trigger=tenth),
        hooks.ScheduleHook("table", {25: 3}, by="step"),
        hooks.ScheduleHook("fed", {29: 5}, by="step"),
        hooks.PlateauHook("plateau", patience=1, factor=0.5),
        hooks.FileScheduleHook("edited"),
        hooks.RunOpHook(lambda: v1.global_variables("runs")[0].assign_add(1), tenth, at_start=True),
        hooks.MovingAverageHook(["echo"], decay=0.5, trigger=hooks.Every(steps=30)),
        hooks.DumpTensorsHook(["echo", "text"], hooks.Every(steps=30)),
        hooks.ProfileHook(after=3, steps=2),
        hooks.JsonLinesHook(),
        hooks.StopHook(hooks.After(steps=30)),
        Pictures(),
    ]
    model.train(forever, hooks=attached)
    names = ("annealed", "table", "plateau", "edited", "runs", "global_step")
    assert [model.get_variable_value(name) for name in names] == [0.125, 3, 0.25, 7, 5, 30]
    assert saved(tmp_path / "best")["global_step"] == 10
    assert curve(tmp_path, "echo/average") == {30: pytest.approx(3)}
    dump = np.load(tmp_path / "dumps" / "step-30.npz")
    assert dump["echo"] == 5 and dump["text"][0].decode() == "é"
    assert list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))
    board = EventAccumulator(str(tmp_path)).Reload()
    assert {"noise/image/0", "noise/image/1", "step 3"} <= set(board.Tags()["tensors"])
    assert '"source": "eval"' in (tmp_path / "metrics.jsonl").read_text()


def test_keep_best_follows_train_and_evaluate_and_a_wrong_name_loses_nothing(tmp_path):
    def run(directory, keeper):
        train = estimator.TrainSpec(forever, 20, [keeper])
        evaluate = estimator.EvalSpec(once, every_n_steps=10)
        estimator.train_and_evaluate(make(directory), train, evaluate)

    run(tmp_path / "a", hooks.KeepBestHook("eval/mae"))
    assert saved(tmp_path / "a" / "best") == saved(tmp_path / "a")
    with pytest.raises(KeyError, match="eval/mae"):
        run(tmp_path / "b", hooks.KeepBestHook("eval/mse"))
    assert saved(tmp_path / "b")["global_step"] == 10


def test_a_cut_line_is_dropped_from_the_json_file(tmp_path):
    with pytest.raises(Crash):
        Line().trainer(tmp_path, hooks=[At(6, crash)]).train(max_epochs=2)
    with open(tmp_path / "metrics.jsonl", "a") as file:
        file.write('{"step": ')
    Line().trainer(tmp_path).train(max_epochs=2)
    records = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert [record["step"] for record in records if record["source"] == "epoch"] == [4, 8]
