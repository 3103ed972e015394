"""RunConfig, TF_CONFIG and the flags that build a RunConfig."""

import json

import pytest
from absl import flags

import estimator

CLUSTER = {"chief": ["localhost:1"], "worker": ["localhost:2"]}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("save_checkpoints_steps", "10"),
        ("keep_checkpoint_max", -1),
        ("resume_input", True),
        ("model_dir", 3),
    ],
)
def test_a_wrong_setting_names_the_field_and_the_value(field, value):
    for build in (estimator.RunConfig, estimator.RunConfig().replace):
        with pytest.raises(ValueError, match=f"{field} must be.*got {value!r}"):
            build(**{field: value})


def test_a_subclass_keeps_its_own_fields_through_an_estimator(tmp_path):
    class Tagged(estimator.RunConfig):
        def __init__(self, tag):
            super().__init__()
            self.tag = tag

    config = estimator.Estimator(lambda features: None, tmp_path, Tagged("a")).config
    assert (type(config), config.tag, config.model_dir) == (Tagged, "a", str(tmp_path))


@pytest.mark.parametrize(
    ("tf_config", "words"),
    [
        ("{", "not JSON"),
        ({"cluster": {"worker": ["localhost:1"]}}, '"chief"'),
        ({"cluster": {"chief": "localhost:1"}}, r"cluster\.chief"),
        ({"cluster": CLUSTER, "task": {"type": "ps", "index": 0}}, r"task\.type is 'ps'"),
        ({"cluster": CLUSTER, "task": {"type": "worker", "index": 1}}, r"task\.index is 1"),
    ],
)
def test_a_wrong_tf_config_names_the_field(tf_config, words, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", tf_config if tf_config == "{" else json.dumps(tf_config))
    with pytest.raises(ValueError, match=words):
        estimator.RunConfig()


def parse(*argv, **defaults):
    values = flags.FlagValues()
    estimator.flags.define_flags(values, **defaults)
    values(["script", *argv])
    return estimator.flags.run_config(values)


def test_flags_build_a_config_and_beat_the_scripts_defaults():
    config = parse("--model_dir=d", "--seed=3", "--resume_input=never", save_checkpoints_steps=5)
    assert (config.model_dir, config.tf_random_seed, config.resume_input) == ("d", 3, "never")
    assert (config.save_checkpoints_steps, config.save_checkpoints_secs) == (5, None)
    config = parse("--save_checkpoints_secs=9", save_checkpoints_steps=5)
    assert (config.save_checkpoints_steps, config.save_checkpoints_secs) == (None, 9)
    assert repr(parse()) == repr(estimator.RunConfig())


@pytest.mark.parametrize(
    "argv",
    [
        ["--seed=x"],
        ["--keep_checkpoint_max=-1"],
        ["--model_dir="],
        ["--save_checkpoints_secs=1", "--save_checkpoints_steps=1"],
    ],
)
def test_a_wrong_flag_is_named(argv):
    with pytest.raises(flags.Error, match=argv[0].partition("=")[0]):
        parse(*argv)
