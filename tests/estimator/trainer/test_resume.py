"""An interrupted epoch run ends as an unbroken one does."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator
import hooks
from tests.graphs import Line, batches, saved
from tests.support import At, Crash, X, Y, crash, rows


def numbered(epoch):
    order = np.random.default_rng(epoch).permutation(64).reshape(4, 16)
    return ((X[part], Y[part]) for part in order)


def shuffled():
    return rows().map(lambda x, y: (x["x"], y)).shuffle(64, seed=3).batch(16)


def in_graph(line):
    with line.graph.as_default():
        return shuffled()


DATA = {
    "arrays": lambda line: batches(),
    "function": lambda line: estimator.DataFlow(numbered).map(lambda x, y: (x, y)).prefetch(3),
    "eager dataset": lambda line: shuffled(),
    "graph dataset": in_graph,
}


def train(directory, *extra, data="arrays", fed=False, every=3, **options):
    line = Line(fed=fed)
    attached = [
        hooks.ValidationHook([(X, -Y)]),
        hooks.AnnealHook(line.rate, 0.9),
        hooks.PlateauHook(line.rate, "epoch/loss", patience=2, min_delta=9, factor=0.5),
        hooks.KeepBestHook(keep=2),
        hooks.CheckpointHook(hooks.Every(steps=every) | hooks.Every(epochs=2)),
    ]
    trainer = line.trainer(directory, data=DATA[data](line), hooks=[*attached, *extra], **options)
    trainer.train(max_epochs=5)


def outcome(directory):
    lines = map(json.loads, (directory / "metrics.jsonl").read_text().splitlines())
    records = [(r["step"], r["metrics"]) for r in lines if "global_step/sec" not in r["metrics"]]
    return saved(directory), (directory / "best" / "best.json").read_text(), records


@pytest.mark.parametrize(
    "options",
    [*({"data": kind} for kind in DATA), {"fed": True, "every": 4}, {"steps_per_epoch": 5}],
    ids=str,
)
def test_a_run_that_fails_in_mid_epoch_ends_with_the_same_weights_and_records(options, tmp_path):
    train(tmp_path / "whole", **options)
    for step in (7, 9, 14):
        with pytest.raises(Crash):
            train(tmp_path / "broken", At(step, crash), **options)
    train(tmp_path / "broken", **options)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_ctrl_c_saves_in_mid_epoch_and_an_unseeded_shuffle_carries_on(tmp_path):
    seen = []

    def run(*attached):
        data = estimator.DataFlow.arrays(np.arange(64), 16, shuffle=True)
        options = {"data": data, "hooks": attached, "config": {"tf_random_seed": None}}
        with Line().loop(tmp_path, max_epochs=1, **options) as loop:
            for _ in loop.epochs():
                for (batch,) in loop.steps():
                    seen.extend(batch)
                    loop.train_step((X, Y))

    with pytest.raises(KeyboardInterrupt):
        run(At(2, lambda loop: os.kill(os.getpid(), signal.SIGINT)))
    assert saved(tmp_path)["global_step"] == 2
    run()
    assert sorted(seen) == list(range(64)) != seen


def test_a_run_killed_at_its_last_step_still_ends_that_epoch(tmp_path):
    class Late(At):
        phase = hooks.Phase.STOP

    def run(*attached):
        attached = [hooks.ValidationHook(batches()), *attached]
        trainer = Line().trainer(tmp_path, hooks=attached, config={"save_checkpoints_steps": 3})
        return trainer.train(max_steps=3)

    with pytest.raises(Crash):
        run(Late(3, crash))
    assert [step for step, _ in run().series("eval/loss")] == [3]


def test_a_dataset_is_reshuffled_for_each_pass(tmp_path):
    line = Line()
    for name, data in ("eager", shuffled()), ("graph", in_graph(line)):
        with line.loop(tmp_path / name, data=data, max_epochs=2) as loop:
            first, second = (
                [y for _, b in loop.steps() for y in np.array(b)] for _ in loop.epochs()
            )
        assert sorted(first) == sorted(second) == sorted(Y) and first != second


def test_two_calls_on_one_eager_dataset_equal_one(tmp_path):
    Line().trainer(tmp_path / "once", data=shuffled()).train(max_epochs=4)
    trainer = Line().trainer(tmp_path / "twice", data=shuffled())
    for epochs in (2, 4):
        trainer.train(max_epochs=epochs)
    assert saved(tmp_path / "twice") == saved(tmp_path / "once")


def test_the_epoch_commits_with_the_weights_and_nothing_is_a_pickle(tmp_path):
    train(tmp_path)
    os.truncate(tf.train.latest_checkpoint(tmp_path) + ".index", 10)
    with Line().loop(tmp_path, max_epochs=9) as loop:
        assert (loop.step, next(loop.epochs())) == (18, 5)
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        assert not (path.read_bytes().startswith(b"\x80") and path.read_bytes().endswith(b"."))


def test_an_epoch_run_of_format_1_resumes_whole(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")
    for directory in (run, tmp_path / "unbroken"):
        train(directory, fed=True)
    found, expected = outcome(run), outcome(tmp_path / "unbroken")
    assert found[0]["w"] == pytest.approx(expected[0]["w"], rel=1e-5)
    assert json.loads(found[1])["scores"] == pytest.approx(json.loads(expected[1])["scores"])
    assert [step for step, _ in found[2]] == [step for step, _ in expected[2]]
