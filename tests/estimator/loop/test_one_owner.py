"""What went wrong while several parts of the loop each kept their own idea of one fact."""

import json
import signal

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import estimator
import hooks
from estimator.loop.hook_states import HookStates
from estimator.speed import allocator
from hooks import tf_private
from tests.graphs import Line, batches, saved
from tests.support import At, X, Y, forever, make, weights


def lose_session(loop):
    raise tf.errors.UnavailableError(None, None, "gone")


class Own(estimator.Trainer):
    fails_at = None

    def run_step(self, batch):
        if self.loop.step == self.fails_at:
            self.fails_at = None
            lose_session(self.loop)
        self.loop.train_step(batch)


@pytest.mark.parametrize("saves", [{"save_checkpoints_steps": 6}, {"save_checkpoints_secs": None}])
def test_a_lost_session_ends_as_an_unbroken_run_with_its_schedules_and_records(saves, tmp_path):
    def train(name, *extra, fails_at=None):
        line = Line(fed=True)
        attached = [hooks.AnnealHook(line.rate, 0.5), hooks.ValidationHook(batches()), *extra]
        trainer = line.trainer(tmp_path / name, Own, hooks=attached, config=saves)
        trainer.fails_at = fails_at
        series = trainer.train(max_epochs=3).series("eval/loss")
        lines = (tmp_path / name / "metrics.jsonl").read_text().splitlines()
        return series, [json.loads(line)["step"] for line in lines if "/sec" not in line]

    assert train("broken", At(5, lose_session), fails_at=9) == train("whole")


def test_weights_set_through_the_session_are_saved_with_or_without_asking(tmp_path):
    line = Line()
    with line.graph.as_default():
        sets = [line.w.assign([value] * 3) for value in (1.0, 2.0)]
    with line.loop(tmp_path, max_epochs=1, config={"save_checkpoints_steps": 4}) as loop:
        for _ in loop.epochs():
            for batch in loop.steps():
                loop.train_step(batch)
        written = (tmp_path / "model.ckpt-4.index").stat().st_ino
        assert loop.save_checkpoint() and (tmp_path / "model.ckpt-4.index").stat().st_ino == written
        loop.session.run(sets[0])
        assert tf.train.load_variable(loop.save_checkpoint(), "w").tolist() == [1] * 3
        loop.session.run(sets[1])
    assert saved(tmp_path)["w"] == [2] * 3


@pytest.mark.parametrize("by_listener", [False, True])
def test_weights_that_are_spoiled_after_the_last_step_are_never_saved(by_listener, tmp_path):
    class Spoils(estimator.CheckpointSaverListener):
        def begin(self):
            self.op = v1.trainable_variables()[0].assign([np.nan] * 3)

        def before_save(self, session, step):
            if step and by_listener:
                session.run(self.op)

    listener, model = Spoils(), make(tmp_path)
    attached = [] if by_listener else [At(3, lambda loop: loop.session.run(listener.op))]
    with pytest.raises(estimator.NanLossDuringTrainingError):
        model.train(forever, attached, max_steps=3, saving_listeners=[listener])
    assert np.isfinite(model.get_variable_value("w")).all()


def test_run_at_the_end_of_the_graphs_input_raises_as_a_session_does_and_ends_the_epoch(tmp_path):
    with tf.Graph().as_default():
        x = v1.data.make_initializable_iterator(tf.data.Dataset.range(2)).get_next()
        with estimator.TrainLoop(x.op, max_epochs=2, model_dir=tmp_path) as loop:
            for _ in loop.epochs():
                steps = loop.steps()
                assert [(next(steps), loop.run(x))[1] for _ in range(2)] == [0, 1]
                with pytest.raises(tf.errors.OutOfRangeError):
                    next(steps), loop.run(x)
                assert list(steps) == []
    assert (loop.epochs_done, loop.step) == (2, 4)


class Counts(hooks.Hook):
    def __init__(self, name, rate=1, count=None):
        self.name, self.rate, self.count = name, rate, count

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


@pytest.mark.parametrize(
    ("later", "expected"),
    [("ab", [1, 2]), ("ba", [2, 1]), ("b", [2]), ("cba", [None, 2, 1]), ("xy", [1, 2])],
)
def test_hooks_of_one_class_get_their_own_state_in_any_order(later, expected):
    state = HookStates([Counts("a", count=1), Counts("b", count=2)]).collect((), as_json=True)
    resumed = [Counts(name, rate=2) for name in later]
    HookStates(resumed).hand_out(json.loads(json.dumps(state)))
    assert [hook.count for hook in resumed] == expected


def test_state_of_format_1_goes_to_hooks_by_their_place():
    resumed = [Counts("b"), Counts("a")]
    HookStates(resumed).hand_out({"hooks": {"Counts": {"count": 1}, "Counts#2": {"count": 2}}})
    assert [hook.count for hook in resumed] == [1, 2]


def test_a_signal_stops_a_validation_and_the_resume_makes_it_up(tmp_path):
    read = []

    def held_out(signalled):
        for index in range(3):
            read.append(index)
            if signalled and len(read) == 4:
                signal.raise_signal(signal.SIGINT)
            yield X, -Y

    def train(name, signalled=False):
        line = Line()
        attached = [
            hooks.ValidationHook(lambda: held_out(signalled)),
            hooks.PlateauHook(line.rate, patience=1, factor=0.5),
        ]
        line.trainer(tmp_path / name, hooks=attached).train(max_epochs=3)
        return saved(tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        train("broken", signalled=True)
    assert read == [0, 1, 2, 0]
    assert train("broken") == train("whole")


def test_a_signal_stops_the_endless_evaluation_of_train_and_evaluate(tmp_path):
    class Signals(v1.train.SessionRunHook):
        def after_create_session(self, session, coord):
            signal.raise_signal(signal.SIGINT)

    model = make(tmp_path, save_checkpoints_steps=2)
    evaluating = estimator.EvalSpec(forever, steps=None, hooks=[Signals()])
    with pytest.raises(KeyboardInterrupt):
        estimator.train_and_evaluate(model, estimator.TrainSpec(forever, 9), evaluating)
    assert model.latest_checkpoint().endswith("-2") and not (tmp_path / "eval").exists()


@pytest.mark.parametrize("by_variable", [False, True])
def test_with_optimize_off_every_step_is_a_plain_session_run(by_variable, tmp_path, monkeypatch):
    expected = make(tmp_path / "on").train(forever, steps=20).get_variable_value("w")
    if by_variable:
        monkeypatch.setenv("ESTIMATOR_OPTIMIZE", "0")
    for owner, name in (tf_private, "make_callable"), (tf_private, "_native"):
        monkeypatch.setattr(owner, name, None)
    monkeypatch.setattr(allocator, "tune", None)
    model = make(tmp_path / "off", optimize=by_variable, steps_per_loop=5, jit_compile=True)
    model.train(forever, steps=20).evaluate(forever, steps=2)
    next(model.predict(forever))
    assert model.get_variable_value("w") == pytest.approx(expected)
    assert "IteratorGetNextSync" not in (tmp_path / "off" / "graph.pbtxt").read_text()


def test_a_mistyped_switch_is_refused(monkeypatch):
    monkeypatch.setenv("ESTIMATOR_OPTIMIZE", "nope")
    with pytest.raises(ValueError, match="ESTIMATOR_OPTIMIZE is 'nope'"):
        _ = estimator.RunConfig().optimize


def test_without_the_cpp_symbols_training_gives_the_same_weights(tmp_path, monkeypatch):
    expected = weights(make(tmp_path / "a").train(forever, steps=15))
    monkeypatch.setattr(tf_private, "_native", lambda symbol: None)
    monkeypatch.setattr(tf_private, "flushing_denormals", None)
    assert weights(make(tmp_path / "b").train(forever, steps=15)) == expected
