"""Our classes, arranged as the recorded programs expect tf.estimator's."""

import types

import tf_keras

import estimator
from estimator.canned import old_names


def _namespace(names):
    parts = {name.rpartition(".")[2]: value for name, value in names.items() if "." in name}
    return types.SimpleNamespace(
        **names,
        experimental=types.SimpleNamespace(**parts),
        RunConfig=estimator.RunConfig,
        export=estimator.export,
    )


API = types.SimpleNamespace(
    v1=_namespace(old_names.V1),
    v2=_namespace(old_names.V2),
    keras=tf_keras,
    model_to_estimator=old_names.MODEL_TO_ESTIMATOR_V2,
    module=lambda path: types.SimpleNamespace(**old_names.MODULES[path]),
)
