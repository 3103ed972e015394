"""Lists the programs whose answers on tf.estimator 2.15 are kept in data/."""

import functools
from pathlib import Path

from tests.estimator.canned import estimator_programs, head_programs, keras_programs, observing

DATA = Path(__file__).parent / "data"
RESUMED = ("combined", "dnn_v1", "keras_objects")


def _head(api, name, directory):
    eager = {} if name.endswith("_v1") else {"eager": head_programs.eagerly(api, name)}
    return head_programs.in_graphs(api, name) | eager


def programs(api):
    """Returns, by name, a function from an empty directory to what the program observed."""
    found = {
        "refusals": lambda _: head_programs.refusals(api),
        "small_helpers": lambda _: head_programs.small_helpers(api),
        "variable_names": lambda _: estimator_programs.variable_names(api),
    }
    for name in head_programs.cases(api):
        found[f"head_{name}"] = functools.partial(_head, api, name)
    for name in estimator_programs.cases(api):
        found[name] = functools.partial(estimator_programs.run, api, name)
    for name in keras_programs.CASES:
        found[name] = functools.partial(keras_programs.run, api, name)
    return {
        name: lambda directory, program=program: observing.plain(program(directory))
        for name, program in found.items()
    }


def resume(api, name, directory):
    """Evaluates the checkpoint in `directory`, and trains on from it."""
    module = keras_programs if name in keras_programs.CASES else estimator_programs
    model, input_fn = module.make(api, name, directory)
    found = {"metrics": model.evaluate(input_fn)}
    return observing.plain(found | {"variables": observing.variables(model.train(input_fn))})
