import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

import estimator
from estimator import StartingWeights
from tests.graphs import Line, saved


def start(directory, start_from, **shapes):
    with tf.Graph().as_default():
        for name, shape in shapes.items():
            v1.get_variable(name.replace("_", "/"), shape, initializer=v1.zeros_initializer())
        halves = v1.fixed_size_partitioner(2)
        v1.get_variable("parts", [4], initializer=v1.zeros_initializer(), partitioner=halves)
        options = {"model_dir": directory, "start_from": start_from, "steps_per_epoch": 0}
        estimator.Trainer(tf.no_op(), **options).train(max_epochs=1)
    return saved(directory)


def test_a_checkpoint_is_loaded_under_a_prefix_and_reported(tmp_path, log):
    Line().trainer(tmp_path / "old").train(max_epochs=1)
    settings = StartingWeights(tmp_path / "old", prefix="tower", ignore=["rat*"])
    found = start(tmp_path / "new", settings, tower_w=[3], tower_rate=[], head=[2])
    assert found["tower/w"] == saved(tmp_path / "old")["w"] != [0, 0, 0]
    assert found["tower/rate"] == found["global_step"] == 0
    for words in ("Loaded (1): tower/w", "Ignored (1): tower/rate", "initialised (2): head, parts"):
        assert words in log.text


def test_arrays_fill_partitions_and_a_checkpoint_in_model_dir_comes_first(tmp_path):
    np.savez(tmp_path / "w.npz", **{"parts:0": [1, 2, 3, 4]})
    assert start(tmp_path / "run", tmp_path / "w.npz")["parts"] == [1, 2, 3, 4]
    assert start(tmp_path / "run", {"parts": [9] * 4})["parts"] == [1, 2, 3, 4]


def test_shapes_must_fit_unless_they_are_relaxed(tmp_path):
    arrays = {"a": np.arange(4.0), "b": np.ones(5)}
    with pytest.raises(ValueError, match=r"a \(float32 \(2, 2\) here, float64 \(4,\)\)"):
        start(tmp_path, arrays, a=[2, 2], b=[2])
    found = start(tmp_path, StartingWeights(arrays, relax_shapes=True), a=[2, 2], b=[2])
    assert (found["a"], found["b"]) == ([[0, 1], [2, 3]], [0, 0])


def test_no_match_and_pickled_arrays_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"(?s)parts \(nearest: part\).*Nothing matches"):
        start(tmp_path, {"part": [1] * 4})
    np.savez(tmp_path / "objects.npz", parts=np.array([{}], object))
    with pytest.raises(ValueError, match="pickled objects are never loaded"):
        start(tmp_path, tmp_path / "objects.npz")
