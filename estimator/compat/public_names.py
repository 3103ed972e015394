"""The names in tf.estimator ("v2") and in tf.compat.v1.estimator ("v1")."""

from __future__ import annotations

import types
from typing import Any

from estimator import api, experimental, export, inputs, tpu
from estimator.canned import old_names

_SHARED = """
    BestExporter CheckpointSaverHook CheckpointSaverListener Estimator EstimatorSpec EvalSpec
    Exporter FeedFnHook FinalExporter FinalOpsHook GlobalStepWaiterHook LatestExporter
    LoggingTensorHook ModeKeys NanLossDuringTrainingError NanTensorHook ProfilerHook RunConfig
    SecondOrStepTimer SessionRunArgs SessionRunContext SessionRunHook SessionRunValues
    StepCounterHook StopAtStepHook SummarySaverHook TrainSpec VocabInfo WarmStartSettings
    add_metrics train_and_evaluate
"""
_SHARED_EXPERIMENTAL = """
    InMemoryEvaluatorHook build_raw_supervised_input_receiver_fn make_early_stopping_hook
    make_stop_at_checkpoint_step_hook stop_if_higher_hook stop_if_lower_hook
    stop_if_no_decrease_hook stop_if_no_increase_hook
"""


def pick(module: types.ModuleType, names: str | None = None) -> dict[str, Any]:
    """Returns the values of these names, or of all the public ones that are not modules."""
    found = {name: getattr(module, name) for name in (names.split() if names else module.__all__)}
    return {k: v for k, v in found.items() if names or not isinstance(v, types.ModuleType)}


def _version(root: str, canned: dict[str, Any]) -> dict[str, dict[str, Any]]:
    modules = {
        root: pick(api, _SHARED),
        f"{root}.experimental": pick(experimental, _SHARED_EXPERIMENTAL),
        f"{root}.export": pick(export),
    }
    for dotted, value in canned.items():
        key, _, name = f"{root}.{dotted}".rpartition(".")
        modules[key][name] = value
    return modules


MODULES = {
    **_version("v2", old_names.V2),
    **_version("v1", old_names.V1),
    "v1.inputs": pick(inputs),
    "v1.tpu": pick(tpu),
    "v1.tpu.experimental": pick(tpu.experimental),
}
