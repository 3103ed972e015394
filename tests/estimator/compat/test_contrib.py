"""The parts of tf.contrib that are our own code."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compat import v1

from estimator.compat.contrib import crf, extenders, predictor
from estimator.compat.contrib.hparams import HParams
from tests import support


def hparams():
    return HParams(rate=0.1, steps=5, name="a", deep=False, sizes=[8, 4])


def test_hparams_parse_by_the_types_of_their_defaults():
    parsed = hparams().parse("rate=1,steps=7, name=b/c,deep=True,sizes=[3, 2,1],sizes[0]=9")
    expected = {"rate": 1.0, "steps": 7, "name": "b/c", "deep": True, "sizes": [9, 2, 1]}
    assert parsed.values() == expected and isinstance(parsed.rate, float)
    assert hparams().parse_json(parsed.to_json()).values() == expected


@pytest.mark.parametrize("text", ["steps=1.5", "stepz=1", "sizes=3", "rate=[1]", "deep=2", "rate"])
def test_hparams_name_a_wrong_setting(text):
    with pytest.raises(ValueError, match=text.partition("=")[0]):
        hparams().parse(text)


def test_crf_agrees_with_trying_every_path():
    random = np.random.RandomState(0)
    scores, moves = random.randn(3, 4, 3).astype("f"), random.randn(3, 3).astype("f")
    tags, lengths = random.randint(3, size=(3, 4)), np.array([4, 2, 1])
    with tf.Graph().as_default(), v1.Session() as session:
        fed = v1.placeholder_with_default(scores, [None, None, 3])
        likelihoods = session.run(crf.crf_log_likelihood(fed, tags, lengths, moves)[0])
        decoded, best = session.run(crf.crf_decode(fed, moves, lengths))
    for row, length in enumerate(lengths):
        paths = {
            path: scores[row, range(length), path].sum() + moves[path[:-1], path[1:]].sum()
            for path in itertools.product(range(3), repeat=length)
        }
        winner, total = max(paths, key=paths.get), np.logaddexp.reduce(list(paths.values()))
        assert likelihoods[row] == pytest.approx(paths[tuple(tags[row, :length])] - total, abs=1e-5)
        assert decoded[row].tolist() == [*winner, *[0] * (4 - length)]
        assert best[row] == pytest.approx(paths[winner], abs=1e-5)
        assert crf.viterbi_decode(scores[row, :length], moves)[0] == list(winner)


def test_a_forwarded_feature_reaches_a_predictor(tmp_path):
    model = support.make(tmp_path).train(support.once)
    predict = predictor.from_estimator(extenders.forward_features(model, "x"), support.receiver)
    result = predict({"x": support.X[:1]})
    assert result["y"][0] == pytest.approx(next(model.predict(support.once))["y"])
    assert (result["x"] == support.X[:1]).all()
    with pytest.raises(ValueError, match=r"takes \['x'\]"):
        predict({"z": 1})


def test_a_clipping_optimizer_scales_the_gradients_together():
    with tf.Graph().as_default(), v1.Session() as session:
        a, b = v1.Variable(0.0), v1.Variable(0.0)
        optimizer = extenders.clip_gradients_by_norm(v1.train.GradientDescentOptimizer(1), 1)
        step = optimizer.minimize(30 * a + 40 * b)
        session.run(v1.global_variables_initializer())
        session.run(step)
        assert session.run([a, b]) == pytest.approx([-0.6, -0.8])
