"""TPUEstimator off a TPU. tests/oracle/scripts/bert_like.py compares its numbers with 2.15's."""

import pytest
import tensorflow as tf

import estimator
from estimator import tpu
from estimator.compat.contrib.hparams import HParams
from tests import support


def input_fn(params):
    return support.rows().batch(params["batch_size"])


def model_fn(features, labels, mode, params):
    spec = support.linear(features, labels, mode)
    return tpu.TPUEstimatorSpec(mode, spec.predictions, spec.loss, spec.train_op)


def make(directory, function=model_fn, **options):
    options = {"use_tpu": False, "train_batch_size": 16, "eval_batch_size": 8, **options}
    return tpu.TPUEstimator(function, config=tpu.RunConfig(model_dir=directory), **options)


def test_a_mode_on_a_tpu_is_refused_and_the_others_run(tmp_path):
    make(tmp_path).train(input_fn)
    model = make(tmp_path, use_tpu=True, eval_on_tpu=False)
    assert model.evaluate(input_fn)["global_step"] == 4
    export = model.export_saved_model(tmp_path, support.receiver)
    assert tf.saved_model.contains_saved_model(export.decode())
    with pytest.raises(NotImplementedError, match="use_tpu=False"):
        model.train(input_fn, steps=1)


def test_the_batch_size_reaches_hparams_and_leaves_the_original_alone(tmp_path):
    model = make(tmp_path, params=HParams(rate=0.1))
    model.train(lambda params: support.rows().batch(params.batch_size))
    assert support.step_of(model) == 4 and model.params.values() == {"rate": 0.1}


def test_a_host_call_runs_with_each_batch_of_an_evaluation(tmp_path):
    sizes = []

    def with_host_call(features, labels, mode, params):
        def host(y):
            return tf.numpy_function(lambda y: sizes.append(len(y)), [y], [])

        return model_fn(features, labels, mode, params)._replace(host_call=(host, {"y": labels}))

    make(tmp_path, with_host_call).evaluate(input_fn)
    assert sizes == [8] * 8


def test_replace_keeps_the_class_and_the_tpu_settings():
    config = tpu.RunConfig(master="local").replace(tpu_config=tpu.TPUConfig(7), tf_random_seed=2)
    config = config.replace(save_summary_steps=5)
    assert (config.tpu_config.iterations_per_loop, config.tf_random_seed) == (7, 2)
    assert (config.master, config.evaluation_master) == ("", "")


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda d: make(d, params={"batch_size": 1}), ValueError, "train_batch_size"),
        (lambda d: make(d).train(support.once), ValueError, "input_fn needs .* params"),
        (lambda d: make(d, support.linear).train(input_fn), ValueError, "model_fn needs"),
        (lambda d: tpu.TPUEstimator(model_fn, d, estimator.RunConfig()), ValueError, "tpu.RunC"),
        (
            lambda d: tpu.TPUEstimator(
                model_fn, d, tpu.RunConfig(master="unused"), use_tpu=False
            ).train(input_fn),
            NotImplementedError,
            "Leave out master",
        ),
        (lambda d: tpu.TPUConfig(iterations_per_loop="x"), ValueError, "iterations_per_loop"),
        (lambda d: tpu.TPUConfig(num_shards=0), ValueError, "num_shards"),
        (lambda d: tpu.TPUEstimatorSpec("eval", eval_metrics=(len,)), ValueError, "a list or dict"),
        (lambda d: tpu.TPUEstimatorSpec("eval", host_call=(len, [1, 2])), RuntimeError, "2 tens"),
    ],
)
def test_a_mistake_is_named(mistake, error, words, tmp_path):
    with pytest.raises(error, match=words):
        mistake(tmp_path)
