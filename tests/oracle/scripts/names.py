"""Lists the public names and signatures of tf.estimator, and tries each way to import it."""

import inspect
import json

import tensorflow as tf

IMPORTS = """
import tensorflow.estimator as e
import tensorflow.compat.v1.estimator as e
import tensorflow.compat.v2.estimator as e
import tensorflow_estimator; e = tensorflow_estimator.estimator
import tensorflow.compat.v1 as t; e = t.estimator
import tensorflow.compat.v1 as t; e = t.compat.v2.estimator
import tensorflow.compat.v2 as t; e = t.compat.v1.estimator
from tensorflow import estimator as e
from tensorflow.compat.v1 import estimator as e
from tensorflow.compat.v2 import estimator as e
from tensorflow_estimator import estimator as e
from tensorflow._api.v2.compat.v1 import estimator as e
from tensorflow.estimator import export as e
from tensorflow.compat.v1.estimator import tpu as e
import tensorflow.compat.v1.estimator.inputs as e
from tensorflow.estimator.export import PredictOutput as e
from tensorflow.estimator import *; e = TrainSpec
from tensorflow.python.estimator.run_config import RunConfig as e
from tensorflow.python.estimator.canned.head import _Head as e
from tensorflow.python.estimator.export.export import ServingInputReceiver as e
from tensorflow.python.estimator.inputs.numpy_io import numpy_input_fn as e
from tensorflow.python.estimator.util import fn_args as e
from tensorflow.python.tpu.tpu_estimator import TPUEstimator as e
from tensorflow_estimator.python.estimator.estimator_lib import DNNClassifier as e
from tensorflow_estimator.python.estimator.canned.optimizers import get_optimizer_instance as e
from tensorflow_estimator.python.estimator.canned import dnn; e = dnn.dnn_model_fn_v2
from tensorflow_estimator.python.estimator.hooks.hooks import InMemoryEvaluatorHook as e
from tensorflow_estimator.python.estimator.tpu import tpu_config; e = tpu_config.TPUConfig
from tensorflow.keras.estimator import model_to_estimator as e
from tensorflow.compat.v1.data.experimental import CheckpointInputPipelineHook as e
"""


def signature(function):
    """Our additions are keyword-only, which is how they are left out."""

    def shown(parameter):
        if parameter.default is parameter.empty:
            return parameter.name
        simple = isinstance(parameter.default, int | float | str | None)
        return f"{parameter.name}={parameter.default!r}" if simple else f"{parameter.name}=..."

    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    return " ".join(map(shown, named))


def public(value):
    return {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}


def describe(path, value):
    if inspect.ismodule(value):
        for name, inner in public(value).items():
            yield from describe(f"{path}.{name}", inner)
    elif inspect.isclass(value) and issubclass(value, BaseException):
        yield path, "exception"
    elif inspect.isclass(value):
        yield path, signature(value)
        for name, member in public(value).items():
            if inspect.isfunction(member):
                yield f"{path}.{name}()", signature(member)
            else:
                yield f"{path}.{name}:", member if isinstance(member, int | str) else "attribute"
    else:
        yield path, signature(value)


def imported(statement):
    names = {}
    exec(statement, names)
    value = names["e"]
    return sorted(public(value))[-3:] if inspect.ismodule(value) else signature(value)


result = {
    **dict(describe("v1", tf.compat.v1.estimator)),
    **dict(describe("v2", tf.estimator)),
    **{statement: imported(statement) for statement in IMPORTS.strip().splitlines()},
}
print(json.dumps(result))
