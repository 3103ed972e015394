"""Synchronous workers, as real processes."""

import functools

import numpy as np
import pytest

from tests.estimator.distributed import programs
from tests.graphs import saved
from tests.support import curve

pytestmark = pytest.mark.xdist_group("clusters")

TWO = {"chief": 1, "worker": 1}
HALVES = {"rows": [8, 8]}
SMALL_HALVES = {**HALVES, "small": True}
IN_PARTS = {**HALVES, "in_parts": True}


def assert_same_weights(found, expected):
    found, expected = saved(found), saved(expected)
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Returns a function that gives the directory of one process's run, trained once."""

    @functools.cache
    def trained(**options):
        directory = tmp_path_factory.mktemp("alone")
        programs.train(directory, **options)
        return directory

    kept = ("optimizer", "small", "in_parts")
    return lambda options: trained(**{key: options[key] for key in kept if key in options})


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        (TWO, IN_PARTS),
        ({"worker": 3}, {"rows": [9, 2, 5], "strategy": "all_reduce", "optimizer": "keras"}),
        (TWO, {**HALVES, "strategy": "multi_worker"}),
        (
            {"master": 1, "worker": 1},
            {**HALVES, "max_steps": [7, 7, 20], "config": {"resume_input": "always"}},
        ),
    ],
    ids=["in parts", "uneven batches", "strategy", "several calls"],
)
def test_workers_reach_the_weights_of_one_on_whole_batches(counts, options, cluster, alone):
    job = cluster(counts, **options)
    job.start_all(**{job.names[-1]: {"seed": 2}}).succeeds()  # It must start from the chief's.
    assert_same_weights(job.directory, alone(options))


def test_the_longer_shard_is_used_up_and_the_evaluator_exports_the_end(cluster):
    options = {**IN_PARTS, "max_steps": 99, "evaluate": True, "optimizer": "keras"}
    job = cluster({**TWO, "evaluator": 1}, **options)
    job.start_all(chief0={"batches": 7}, worker0={"batches": 12}).succeeds()
    assert saved(job.directory)["global_step"] == saved(job.directory)["adam/iteration"] == 12
    assert max(curve(job.directory / "eval", "loss")) == 12
    assert len(list((job.directory / "export" / "final").iterdir())) == 1
    assert "Exported" in job.tasks["evaluator0"].log and "eval at" not in job.tasks["chief0"].log


def test_a_stop_on_any_worker_stops_all_at_that_step(cluster):
    job = cluster(TWO, **SMALL_HALVES).start_all(worker0={"at": 7, "action": "stop"}).succeeds()
    assert "stopped at step 7: worker 0" in job.tasks["chief0"].log
    assert saved(job.directory)["global_step"] == 7


def test_a_nan_on_a_worker_stops_all_with_its_cause_or_is_skipped_by_all(cluster):
    job = cluster(TWO, **HALVES).start_all(worker0={"nan_at": 7})
    assert job.statuses() == [1, 1]
    for task in job.tasks.values():
        assert "NanLossDuringTrainingError" in task.log and "labels tensor has 8 nan" in task.log
    assert saved(job.directory)["global_step"] == 5
    job = cluster(TWO, **IN_PARTS, skip_nan=True).start_all(worker0={"nan_at": 7}).succeeds()
    assert saved(job.directory)["global_step"] == 20


@pytest.mark.parametrize(
    ("victim", "action", "status", "words"),
    [
        ("worker0", "kill", 1, "is gone"),
        ("chief0", "kill", 1, "is gone"),
        ("worker0", "freeze", 1, "has not answered for peer_timeout_secs=1"),
        ("worker0", "term", 143, "stopped at step 13: received SIGTERM"),
    ],
)
def test_the_loss_of_a_peer_ends_the_others_and_the_group_resumes(
    victim, action, status, words, cluster, alone
):
    options = HALVES if (victim, action) == ("chief0", "kill") else SMALL_HALVES
    job = cluster(TWO, **options, config={"peer_timeout_secs": 1})
    job.start_all(**{victim: {"at": 12, "action": action}})
    survivor = job.tasks["chief0" if victim == "worker0" else "worker0"]
    assert survivor.wait() == status and words in survivor.log
    if status == 1:
        assert job.jobs[victim[:-1]][0] in survivor.log.splitlines()[-1]
    if action == "freeze":
        job.tasks[victim].kill()
    job.statuses()
    job.start_all().succeeds()
    assert_same_weights(job.directory, alone(options))
    assert job.start("worker0").wait() == job.start("chief0").wait() == 0  # After the end.


def test_a_worker_that_exits_first_does_not_fail_a_finished_job(cluster):
    job = cluster(TWO, programs.train_and_vanish).start_all().succeeds()
    assert saved(job.directory)["global_step"] == 2


def test_a_peer_that_never_comes_is_named(cluster):
    job = cluster(TWO, small=True, config={"session_creation_timeout_secs": 1})
    chief = job.start("chief0")
    assert chief.wait() == 1
    assert f"worker 0 ({job.jobs['worker'][0]}) did not come within 1 seconds" in chief.log


def test_a_trainer_validates_and_anneals_in_step(cluster, tmp_path):
    job = cluster(TWO, programs.train_epochs, workers=2).start_all().succeeds()
    programs.train_epochs(tmp_path / "alone")
    assert_same_weights(job.directory, tmp_path / "alone")
    assert saved(job.directory)["rate"] == pytest.approx(0.1 / 8)


def test_packed_columns_give_the_same_weights_in_both_kinds_of_cluster(cluster, tmp_path):
    programs.train_columns(tmp_path, optimize=False)
    for counts in (TWO, {"chief": 1, "ps": 1}):
        job = cluster(counts, programs.train_columns).start_all().succeeds()
        assert_same_weights(job.directory, tmp_path)
