"""The names under tf.contrib. Most have moved, to TensorFlow itself or to tf_slim."""

from __future__ import annotations

import functools
import importlib
import types
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

try:
    import tf_slim
except ModuleNotFoundError as error:
    raise ImportError(
        f"tf.contrib needs {error.name}. Run `pip install 'estimator-runner[compat]'`."
    ) from error

from estimator import api, tpu
from estimator.compat import internal_names, public_names
from estimator.compat.contrib import crf, extenders, predictor, sequences
from estimator.compat.contrib.hparams import HParams
from estimator.compat.public_names import pick
from estimator.runner import input_hook
from hooks.tf_private import old_programs as tf_private


def _everything(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}


def _slim(package: str, modules: str) -> dict[str, types.ModuleType]:
    return {name: importlib.import_module(f"tf_slim.{package}.{name}") for name in modules.split()}


def _contents(modules: dict[str, types.ModuleType]) -> dict[str, Any]:
    found = (pick(m) if hasattr(m, "__all__") else _everything(m) for m in modules.values())
    return {name: value for names in found for name, value in names.items()}


def _inside(path: str) -> dict[str, Any]:
    return internal_names.MODULES[f"python.{path}"]


def _mean_head(name: str) -> Any:
    """tf.contrib's heads were the first canned ones, but for a loss that is the batch's mean."""
    reduction = v1.losses.Reduction.SUM_OVER_BATCH_SIZE
    return functools.partial(_inside("canned.head")[name], loss_reduction=reduction)


def _batch_and_drop_remainder(batch_size: int) -> Any:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def _padded_batch_and_drop_remainder(
    batch_size: int, padded_shapes: Any, padding_values: Any = None
) -> Any:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


class _LearnModeKeys(api.ModeKeys):
    INFER = api.ModeKeys.PREDICT


_LAYER_MODULES = _slim(
    "layers", "initializers layers normalization optimizers regularizers rev_block_lib summaries"
)
_FRAMEWORK_MODULES = _slim("ops", "arg_scope variables")
_TRAINING_MODULES = _slim("training", "evaluation training")
_DATA_MODULES = _slim(
    "data",
    "data_decoder dataset dataset_data_provider parallel_reader prefetch_queue tfexample_decoder",
)
_NET_MODULES = _slim(
    "nets", "alexnet inception overfeat resnet_utils resnet_v1 resnet_v2 vgg"
) | _slim("nets", "inception_v1 inception_v2 inception_v3")
_LAYERS = {**_contents(_LAYER_MODULES), **pick(sequences, "embed_sequence")}
_FRAMEWORK = _contents(_FRAMEWORK_MODULES)
_DATA = {
    **_everything(v1.data.experimental),
    **pick(v1.data, "Dataset FixedLengthRecordDataset Iterator TFRecordDataset TextLineDataset"),
    **pick(input_hook, "CheckpointInputPipelineHook"),
    "batch_and_drop_remainder": _batch_and_drop_remainder,
    "padded_batch_and_drop_remainder": _padded_batch_and_drop_remainder,
    "sloppy_interleave": functools.partial(v1.data.experimental.parallel_interleave, sloppy=True),
}
_RNN = {
    **_everything(v1.nn.rnn_cell),
    **pick(v1.nn, "static_bidirectional_rnn static_rnn static_state_saving_rnn"),
    **pick(sequences, "stack_bidirectional_dynamic_rnn"),
}

MODULES: dict[str, dict[str, Any]] = {
    "contrib.cluster_resolver": _everything(v1.distribute.cluster_resolver),
    "contrib.cluster_resolver.python.training": _everything(v1.distribute.cluster_resolver),
    "contrib.crf": pick(crf),
    "contrib.data": _DATA,
    "contrib.data.python.ops.batching": _DATA,
    "contrib.data.python.ops.interleave_ops": _DATA,
    "contrib.distribute": {
        **pick(v1.distribute, "MirroredStrategy OneDeviceStrategy"),
        **pick(v1.distribute.experimental, "ParameterServerStrategy"),
        "CollectiveAllReduceStrategy": v1.distribute.experimental.MultiWorkerMirroredStrategy,
    },
    "contrib.estimator": {
        **public_names.MODULES["v2.experimental"],
        **public_names.MODULES["v1.experimental"],
        **pick(api, "add_metrics"),
        **pick(extenders, "clip_gradients_by_norm forward_features"),
        "read_eval_metrics": _inside("early_stopping")["read_eval_metrics"],
        **{
            name: public_names.MODULES["v1"][name]
            for name in (
                "BaselineEstimator",
                "DNNEstimator",
                "DNNLinearCombinedEstimator",
                "LinearEstimator",
            )
        },
        "binary_classification_head": _mean_head(
            "_binary_logistic_head_with_sigmoid_cross_entropy_loss"
        ),
        "multi_class_head": _mean_head("_multi_class_head_with_softmax_cross_entropy_loss"),
        "regression_head": _mean_head("_regression_head"),
        "multi_head": public_names.MODULES["v1"]["MultiHead"],
        "multi_label_head": public_names.MODULES["v1"]["MultiLabelHead"],
    },
    "contrib.estimator.python.estimator.early_stopping": _inside("early_stopping"),
    "contrib.framework": {
        **_FRAMEWORK,
        **pick(tf, "argsort is_tensor sort"),
        **pick(v1.train, "init_from_checkpoint list_variables load_checkpoint load_variable"),
        **pick(tf_private, "nest smart_cond smart_constant_value"),
        "get_name_scope": lambda: v1.get_default_graph().get_name_scope(),
    },
    "contrib.framework.python.ops": {**_FRAMEWORK_MODULES, **_FRAMEWORK},
    "contrib.keras": _everything(v1.keras),
    "contrib.layers": {**_LAYERS, **pick(tf_slim, "summaries utils")},
    "contrib.layers.python.layers": {**_LAYERS, **_LAYER_MODULES, **pick(tf_slim, "utils")},
    "contrib.learn": {"ModeKeys": _LearnModeKeys, **pick(api, "RunConfig")},
    "contrib.lookup": {
        **pick(v1.lookup, "KeyValueTensorInitializer TextFileIndex TextFileInitializer"),
        **pick(
            tf_private.lookup_ops,
            "HashTable IdTableWithHashBuckets MutableHashTable index_table_from_file "
            "index_to_string_table_from_file",
        ),
        "index_table_from_tensor": lambda mapping, *args, **kwargs: (
            tf_private.lookup_ops.index_table_from_tensor(mapping, *args, **kwargs)
        ),
        "index_to_string_table_from_tensor": lambda mapping, *args, **kwargs: (
            tf_private.lookup_ops.index_to_string_table_from_tensor(mapping, *args, **kwargs)
        ),
    },
    "contrib.losses": _everything(tf_slim.losses),
    "contrib.metrics": _everything(tf_slim.metrics),
    "contrib.predictor": pick(predictor),
    "contrib.rnn": _RNN,
    "contrib.seq2seq": pick(sequences, "sequence_loss"),
    "contrib.slim": _everything(tf_slim),
    "contrib.slim.python.slim": pick(tf_slim, "evaluation learning model_analyzer queues"),
    "contrib.slim.python.slim.nets": _NET_MODULES,
    "contrib.slim.python.slim.data": _DATA_MODULES,
    "contrib.summary": {
        **pick(v1.summary, "initialize"),
        **pick(
            tf_private.summary_ops_v2,
            "always_record_summaries audio create_file_writer flush generic histogram image "
            "never_record_summaries record_summaries_every_n_global_steps scalar",
        ),
        "all_summary_ops": v1.summary.all_v2_summary_ops,
    },
    "contrib.tpu": {**_everything(v1.tpu), **pick(tpu)},
    "contrib.tpu.python.ops.tpu_ops": pick(v1.tpu, "cross_replica_sum"),
    "contrib.tpu.python.tpu": {
        **pick(tf_private, "tpu_function"),
        "bfloat16": v1.tpu,
        "tpu": v1.tpu,
        "tpu_optimizer": v1.tpu,
    },
    "contrib.tpu.python.tpu.tpu_config": _inside("tpu.tpu_config"),
    "contrib.tpu.python.tpu.tpu_estimator": _inside("tpu.tpu_estimator"),
    "contrib.training": {
        **_contents(_TRAINING_MODULES),
        **pick(tf.train, "checkpoints_iterator"),
        **pick(tf_private, "wait_for_new_checkpoint"),
        "HParams": HParams,
    },
    "contrib.training.python.training": _TRAINING_MODULES,
    "contrib.training.python.training.hparam": {"HParams": HParams},
    "contrib.util": {
        **pick(tf, "make_ndarray make_tensor_proto"),
        "constant_value": tf.get_static_value,
    },
}
