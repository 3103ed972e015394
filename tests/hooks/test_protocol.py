"""How the loop calls hooks, old and new."""

import itertools
import signal

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import estimator
import hooks
from tests.support import (
    At,
    Crash,
    crash,
    curve,
    forever,
    linear,
    make,
    once,
    saved_steps,
    step_of,
    weights,
)

EVENTS = "begin build after_create_session start before_epoch fire after_epoch finish end close"


def recorder(events):
    def recording(name):
        return lambda self, *_: events.append(name)

    return type("Recorder", (hooks.Hook,), {n: recording(n) for n in EVENTS.split()})(
        hooks.Every(steps=2)
    )


@pytest.mark.parametrize(
    ("action", "error", "rest"),
    [
        (lambda loop: None, None, "fire after_epoch finish end close"),
        (lambda loop: loop.request_stop("enough"), None, "after_epoch finish end close"),
        (lambda loop: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, "finish close"),
        (crash, Crash, "close"),
    ],
)
def test_the_order_of_events(action, error, rest, tmp_path):
    events, handler, raised = [], signal.getsignal(signal.SIGINT), None
    try:
        make(tmp_path).train(forever, steps=5, hooks=[recorder(events), At(3, action)])
    except (Crash, KeyboardInterrupt) as caught:
        raised = type(caught)
    assert events == EVENTS.split()[:6] + rest.split()
    assert (raised, signal.getsignal(signal.SIGINT)) == (error, handler)


def test_hooks_fire_by_phase_and_an_epoch_trigger_fires_once(tmp_path):
    fired = []

    class Marks(hooks.Hook):
        def __init__(self, phase, trigger):
            super().__init__(trigger)
            self.phase = phase

        def fire(self, loop):
            fired.append((self.phase, loop.step))

    attached = [Marks(phase, hooks.After(steps=8)) for phase in reversed(hooks.Phase)]
    make(tmp_path).train(once, hooks=[*attached, Marks(hooks.Phase.USER, hooks.Every(epochs=1))])
    assert fired == [*((phase, 8) for phase in hooks.Phase), (hooks.Phase.USER, 8)]


def test_a_session_run_hook_sees_every_step_with_its_fetches_feeds_and_trace(tmp_path):
    seen = []

    class Watches(v1.train.SessionRunHook):
        def begin(self):
            self.fed = v1.placeholder(tf.int32, [])
            self.doubled = 2 * self.fed

        def before_run(self, run_context):
            if len(seen) % 10 == 9:
                trace = v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE)
                return v1.train.SessionRunArgs({"d": self.doubled}, {self.fed: len(seen)}, trace)

        def after_run(self, run_context, run_values):
            seen.append((run_values.results, bool(run_values.run_metadata.step_stats.dev_stats)))
            if len(seen) == 25:
                run_context.request_stop()

    model = make(tmp_path / "a").train(forever, hooks=[Watches()])
    assert seen == [({"d": 2 * i}, True) if i % 10 == 9 else (None, False) for i in range(25)]
    assert weights(model) == weights(make(tmp_path / "b").train(forever, steps=25))


def test_tensorflows_own_hooks_work_unchanged(tmp_path):
    assert estimator.LoggingTensorHook is v1.train.LoggingTensorHook
    logged, numbers = [], itertools.count()

    def model_fn(features, labels, mode):
        fed = v1.placeholder(tf.int32, [])
        attached = [
            estimator.FeedFnHook(lambda: {fed: next(numbers)}),
            estimator.LoggingTensorHook({"n": fed}, 3, formatter=lambda v: logged.append(v["n"])),
            estimator.StopAtStepHook(last_step=7),
        ]
        profiler = estimator.ProfilerHook(save_steps=4, output_dir=str(tmp_path))
        spec = linear(features, labels, mode)
        return spec._replace(training_hooks=attached, training_chief_hooks=[profiler])

    assert step_of(make(tmp_path, model_fn).train(forever)) in (7, 8)  # Its own read may be stale.
    assert logged == [0, 3, 6]
    assert list(tmp_path.glob("timeline-*.json"))


def test_a_step_with_no_hook_due_does_not_go_through_session_run(tmp_path, monkeypatch):
    counts, run = [0], v1.Session.run

    def counting(*args, **kwargs):
        counts[-1] += 1
        return run(*args, **kwargs)

    monkeypatch.setattr(v1.Session, "run", counting)
    marks = [At(step, lambda loop: counts.append(0)) for step in (2, 99)]
    make(tmp_path).train(forever, steps=101, hooks=marks)
    assert counts[1] == 0 and counts[0] > 0


def test_a_hook_gets_its_fetches_records_metrics_and_keeps_its_state(tmp_path, log):
    class Norm(hooks.Hook):
        fires = 0

        def build(self, loop):
            self.norm = tf.norm(v1.trainable_variables()[0])

        def fetches(self, loop):
            return self.norm

        def fire(self, loop):
            self.fires += 1
            loop.history.record(loop.step, {"norm": loop.fetched})
            self.series = loop.history.series("norm")

        def state_dict(self):
            return {"fires": np.int64(self.fires)}

        def load_state_dict(self, state):
            self.fires = state["fires"]

    model, second = make(tmp_path), Norm(hooks.Every(steps=10))
    model.train(forever, steps=25, hooks=[Norm(hooks.Every(steps=10))])
    model.train(forever, steps=20, hooks=[second])
    assert second.fires == 4
    assert list(curve(tmp_path, "norm").items())[2:] == second.series
    assert f"norm = {second.series[-1][1]:.6g}" in log.text


def test_state_that_is_not_json_fails_before_the_first_step(tmp_path):
    class Keeps(hooks.Hook):
        def state_dict(self):
            return {"seen": {1, 2}}

    with pytest.raises(TypeError, match=r"Keeps\.state_dict.*\{1, 2\}"):
        make(tmp_path).train(forever, hooks=[Keeps(), At(1, crash)])


def test_a_triggered_hook_is_refused_where_it_would_never_fire(tmp_path):
    with pytest.raises(ValueError, match="only in training"):
        make(tmp_path).evaluate(once, hooks=[At(1, crash)])


@pytest.mark.parametrize(
    "saver",
    [
        lambda directory: hooks.CheckpointHook(hooks.Every(steps=3)),
        lambda directory: estimator.CheckpointSaverHook(directory, save_steps=3),
    ],
)
def test_a_users_saver_replaces_the_default_and_gets_the_listeners(saver, tmp_path):
    class StopsAtSix(estimator.CheckpointSaverListener):
        def after_save(self, session, step):
            return step == 6

    model, hook = make(tmp_path, save_checkpoints_steps=2), saver(str(tmp_path))
    model.train(forever, hooks=[hook], saving_listeners=[StopsAtSix()])
    assert saved_steps(tmp_path) == [0, 3, 6]


@pytest.mark.parametrize(
    ("train_op", "words"),
    [
        (tf.no_op, "has no op that changes it"),
        (lambda: v1.train.get_global_step().assign_add(0), "does not advance it"),
    ],
)
def test_a_train_op_that_never_advances_the_step_raises_with_the_fix(train_op, words, tmp_path):
    def model_fn(features, labels, mode):
        return estimator.EstimatorSpec(mode, loss=labels[0], train_op=train_op())

    with pytest.raises(RuntimeError, match=rf"{words}[\s\S]*global_step=tf"):
        make(tmp_path, model_fn).train(forever, steps=1)


def test_a_short_input_that_never_advances_the_step_warns_and_keeps_its_weights(tmp_path, warnings):
    def model_fn(features, labels, mode):
        count = v1.get_variable("runs", initializer=0.0)
        return estimator.EstimatorSpec(
            mode, loss=labels[0], train_op=count.assign_add(1 + 0 * labels[0])
        )

    model = make(tmp_path, model_fn).train(lambda: once().take(3))
    assert model.get_variable_value("runs") == 3
    assert "never advanced" in warnings()[0]


@pytest.mark.parametrize("failures", [1, 99])
def test_a_lost_session_is_replaced_from_the_checkpoint_but_not_for_ever(failures, tmp_path):
    remaining = [failures]

    class Fails(v1.train.SessionRunHook):
        def after_run(self, run_context, run_values):
            if remaining[0] and run_context.session.run(v1.train.get_global_step()) == 17:
                remaining[0] -= 1
                raise tf.errors.UnavailableError(None, None, "gone")

    model = make(tmp_path / "a", save_checkpoints_steps=5)
    if failures == 1:
        model.train(forever, steps=30, hooks=[Fails()])
        assert weights(model) == weights(make(tmp_path / "b").train(forever, steps=30))
    else:
        with pytest.raises(tf.errors.UnavailableError, match="6 times"):
            model.train(forever, steps=30, hooks=[Fails()])


def test_a_hook_may_be_what_advances_the_step(tmp_path):
    class Advances(v1.train.SessionRunHook):
        def begin(self):
            self.op = v1.train.get_global_step().assign_add(1)

        def after_run(self, run_context, run_values):
            run_context.session.run(self.op)

    def model_fn(features, labels, mode):
        return estimator.EstimatorSpec(mode, loss=labels[0], train_op=tf.no_op())

    assert step_of(make(tmp_path, model_fn).train(forever, steps=4, hooks=[Advances()])) == 4
    assert saved_steps(tmp_path) == [0, 4]


def test_weights_that_a_hook_sets_at_the_finish_are_saved(tmp_path):
    class Zeroes(hooks.Hook):
        def finish(self, loop):
            loop.session.run(v1.trainable_variables()[0].initializer)

    model = make(tmp_path, save_checkpoints_steps=4).train(forever, steps=4, hooks=[Zeroes()])
    assert not model.get_variable_value("w").any()
