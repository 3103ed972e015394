"""What a program finds after `install()`. That changes a whole process, so they share two."""

import json

import pytest
import tensorflow as tf

from estimator.compat import keras_choice
from tests.support import python

PROBE = """
import json, sys
found = {}
for statement in json.loads(sys.argv[1]):
    try:
        exec(statement)
        found[statement] = repr(e)
    except Exception as error:
        found[statement] = f"{type(error).__name__}: {error}"
print(json.dumps(found))
"""
LACKS = "has no 'absent' in estimator-runner"
INSIDE = "tensorflow_estimator.python.estimator"

# Statements that run in order, each with words of the value that it gives `e`, or of its error.
TF2 = {
    "import tensorflow as tf, hooks, estimator.compat; estimator.compat.install(); e = 0": "0",
    "estimator.compat.install(); e = tf.keras.layers.Dense": "tf_keras.src",
    "from tensorflow.keras.layers import DenseFeatures as e": "tf_keras.src",
    "from tensorflow.compat.v1.layers import dense; e = dense.__module__": "tf_keras.src",
    "e = tf.estimator.Estimator is estimator.Estimator": "True",
    "e = tf.compat.v1.estimator.tpu.TPUEstimator is estimator.tpu.TPUEstimator": "True",
    "e = hooks.WHOSE": "mine",
    "e = tf.compat.v1.data.experimental.CheckpointInputPipelineHook": "class",
    "e = hasattr(tf.estimator, 'inputs'), hasattr(tf, 'contrib')": "(False, False)",
    "tf.estimator.absent": f"AttributeError: tensorflow.estimator {LACKS}",
    "from tensorflow.estimator import absent": f"ModuleNotFoundError: tensorflow.estimator {LACKS}",
    f"from {INSIDE}.training import absent": f"{INSIDE}.training {LACKS}",
    f"import {INSIDE}.canned.absent": f"ModuleNotFoundError: {INSIDE}.canned {LACKS}",
    "import pickle; e = pickle.dumps(tf.estimator.RunConfig('d'))": "RunConfig",
    f"import {INSIDE}.gc as a, tensorflow.python.estimator.gc as b; e = a is b": "True",
    f"from unittest import mock\nwith mock.patch('{INSIDE}.gc.Path', 7): e = a.Path": "7",
    "from tensorflow.python import estimator as old; e = old.training._EvalStatus": "class",
    "from tensorflow.python.saved_model.model_utils import PredictOutput as P\n"
    "e = issubclass(P, tf.estimator.export.ExportOutput)": "True",
    "from tensorflow.python.estimator.export import export_lib as x\n"
    "e = x.EXPORT_TAG_MAP['infer'], x.get_temp_export_dir('a/1')": "(['serve'], b'a/temp-1')",
    "from tensorflow.python.estimator import util; e = util.fn_args(lambda a, b: 0)": "('a', 'b')",
    "from tensorflow.python.eager import profiler; import glob; profiler.start()\n"
    "profiler.save('log', profiler.stop()); e = glob.glob('log/plugins/*/*/*')": "xplane.pb",
}
TF1 = {
    "import estimator.compat; estimator.compat.install(tf1=True); e = 0": "0",
    "import tensorflow as tf; s = tf.Session(); e = tf.executing_eagerly()": "False",
    "from tensorflow import logging, estimator; e = estimator.inputs.numpy_input_fn": "function",
    "from tensorflow.train import AdamOptimizer as e": "class",
    "import tensorflow.keras.layers as layers; e = layers.CuDNNLSTM": "class",
    "import tensorflow.python.framework.ops as ops; e = ops.Graph is tf.Graph": "True",
    "import tensorflow.compat.v2 as v2; e = hasattr(v2, 'Session')": "False",
    "import tensorflow_own; e = tensorflow_own.tf is tf": "True",
    "from tensorflow.contrib.tpu.python.tpu import tpu_config, tpu_function, tpu_optimizer\n"
    "e = tpu_config.RunConfig is tf.estimator.tpu.RunConfig": "True",
    "e = tpu_function.get_tpu_context().number_of_shards": "None",
    "from tensorflow.contrib.slim.nets import resnet_v2 as e": "tf_slim.nets.resnet_v2",
    "from tensorflow.contrib.layers.python.layers.layers import batch_norm as e": "function",
    "from tensorflow.contrib.training import HParams; e = HParams(a=1)": "[('a', 1)]",
    "tf.contrib.layers.absent": f"tensorflow.contrib.layers {LACKS}",
    "from tensorflow.contrib import absent": f"tensorflow.contrib {LACKS}",
    "f = tf.contrib.framework; e = f.smart_cond(True, lambda: f.nest.flatten([[1]]), list)": "[1]",
    "e = f.smart_constant_value(tf.constant(True))": "True",
    "e = tf.contrib.training.wait_for_new_checkpoint('.', None, 0, timeout=0)": "None",
    "t = tf.contrib.lookup.index_table_from_tensor(mapping=['a', 'b'])\n"
    "s.run(tf.tables_initializer())\n"
    "e = s.run(t.lookup(tf.constant(['b', 'z']))).tolist()": "[1, -1]",
    "c = tf.contrib.summary\n"
    "with c.create_file_writer('log').as_default(), c.always_record_summaries():\n"
    "    c.scalar('a', 1.0, step=1); e = [len(c.all_summary_ops())]": "[1]",
    "x = tf.contrib.layers.embed_sequence([[1, 2]], 5, 3)\n"
    "e = tf.global_variables()[-1].name": "EmbedSequence/embeddings",
    "g = lambda: [tf.contrib.rnn.GRUCell(2), tf.contrib.rnn.GRUCell(4)]\n"
    "y, fw, _ = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(g(), g(), x, dtype=x.dtype)\n"
    "e = y.shape.as_list(), len(fw)": "([1, 2, 8], 2)",
    "z = tf.contrib.seq2seq.sequence_loss(tf.zeros([1, 2, 4]), [[0, 1]], tf.constant([[1., 0]]))\n"
    "e = round(float(s.run(tf.exp(z))), 3)": "4.0",
    "model = tf.estimator.LinearClassifier([tf.feature_column.numeric_column('x')])\n"
    "tf.train.create_global_step(); model.model_fn({'x': [[1.]]}, [[1]], 'train', model.config)\n"
    "e = s.graph.get_tensor_by_name('linear/head/truediv:0')": "shape=()",
    "head = tf.contrib.estimator.regression_head()\n"
    "spec = head.create_estimator_spec({}, 'eval', tf.ones([2, 1]), tf.fill([2, 1], 3.0))\n"
    "e = float(s.run(spec.loss))": "4.0",
}


def matches(words, answer):
    return words in answer and ("Error: " not in answer or LACKS in words)


@pytest.mark.parametrize("statements", [TF2, TF1], ids=["after_tensorflow", "tf1"])
def test_each_statement_gives_what_an_old_program_expects(statements, tmp_path):
    (tmp_path / "hooks.py").write_text("WHOSE = 'mine'")
    (tmp_path / "tensorflow_own.py").write_text("import tensorflow as tf")
    done = python("-c", PROBE, json.dumps(list(statements)), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    wrong = [f"{s}\n  {found[s]}" for s in statements if not matches(statements[s], found[s])]
    assert not wrong, "\n".join(wrong)


def test_install_says_when_it_is_too_late_to_choose_keras(monkeypatch):
    assert tf.keras.Model.__module__.startswith("keras.")
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "")
    with pytest.warns(UserWarning, match="Call install.. before importing tensorflow"):
        keras_choice.select_tf_keras()
