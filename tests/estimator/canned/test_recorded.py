"""Canned estimators and heads against the answers recorded from the real tf.estimator 2.15."""

import json
import shutil

import pytest

from tests.estimator.canned import recordings
from tests.estimator.canned.ours import API
from tests.oracle.test_parity import leaves

PROGRAMS = recordings.programs(API)


def roughly(value):
    return pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value


def assert_recorded(name, result):
    ours = leaves(result)
    theirs = leaves(json.loads((recordings.DATA / f"{name}.json").read_text()))
    differences = [
        f"{path}: ours {ours.get(path)}, 2.15 {theirs.get(path)}"
        for path in ours | theirs
        if ours.get(path) != roughly(theirs.get(path))
    ]
    assert not differences, "\n".join(differences[:40])


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_gives_what_it_gave_on_2_15(name, tmp_path):
    assert_recorded(name, PROGRAMS[name](str(tmp_path)))


@pytest.mark.parametrize("name", recordings.RESUMED)
def test_a_model_trained_on_2_15_evaluates_the_same_and_trains_on(name, tmp_path):
    directory = shutil.copytree(recordings.DATA / name, tmp_path / "run")
    assert_recorded(f"{name}_resumed", recordings.resume(API, name, str(directory)))
