"""Runs a TensorFlow 1 script on 2.15, whose tf.contrib is gone: gives it the moved names."""

import builtins
import runpy
import sys
import types

import tensorflow.compat.v1 as v1
import tf_slim
from tf_slim.training import training

v1.disable_v2_behavior()
v1.contrib = types.SimpleNamespace(
    data=v1.data.experimental,
    layers=tf_slim,
    metrics=tf_slim.metrics,
    rnn=v1.nn.rnn_cell,
    slim=tf_slim,
    tpu=v1.estimator.tpu,
    training=training,
)
original = builtins.__import__


def as_tf1(name, importer=None, local_names=None, fromlist=(), level=0):
    if name.startswith("tensorflow") and importer and importer.get("__name__") == "__main__":
        return v1.contrib if fromlist else v1
    return original(name, importer, local_names, fromlist, level)


builtins.__import__ = as_tf1
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
