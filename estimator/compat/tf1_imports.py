"""Presents `tensorflow` as `tensorflow.compat.v1` to a TensorFlow 1 program.

`sys.modules` cannot be changed for that, because TensorFlow, Keras and we need the real one. So the
import statement looks at who is asking.
"""

from __future__ import annotations

import builtins
import importlib
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator import shadowing
from estimator.compat import after_import, old_modules, patches

_V1 = "tensorflow.compat.v1"
_OUTSIDE_THE_API = ("python", "core", "compiler", "tools")
_NOT_VERSIONED = (*_OUTSIDE_THE_API, "compat", "contrib", "_api")
_TF2_LIBRARIES = ("tensorflow", "tensorboard", "keras", "tf_keras", "tf_slim", "transformers")
_OUR_FOLDERS = tuple(
    os.path.join(shadowing.ROOT, package, "") for package in ("estimator", "hooks", "model_zoo")
)


def _wants_tf1(importer: Mapping[str, Any]) -> bool:
    name, file = str(importer.get("__name__")), importer.get("__file__")
    if not file:  # Either a prompt, or the wrappers that TensorFlow generates for an op library.
        return name == "__main__"
    if name.startswith(_TF2_LIBRARIES):
        # A program's own tensorflow_utils.py is not one of them.
        return "site-packages" not in file and "dist-packages" not in file
    return not file.startswith(_OUR_FOLDERS)


class _Import:
    def __init__(self, original: Callable[..., Any]) -> None:
        self._original = original

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        top, dot, rest = name.partition(".")
        if top != "tensorflow" or level or not globals or not _wants_tf1(globals):
            return self._original(name, globals, locals, fromlist, level)
        if rest.partition(".")[0] not in _NOT_VERSIONED:
            name = _V1 + dot + rest
        found = self._original(name, globals, locals, fromlist, level)
        return found if fromlist else importlib.import_module(_V1)


def _behave_as_tf1(tf: Any) -> None:
    logger = logging.getLogger("tensorflow")
    disabled, logger.disabled = logger.disabled, True  # It warns that this is deprecated.
    try:
        tf.compat.v1.disable_v2_behavior()
    finally:
        logger.disabled = disabled


def _add_contrib(v1: Any) -> None:
    v1.contrib = old_modules.module("contrib")
    for name in _OUTSIDE_THE_API:  # For `import tensorflow.python.ops.x as x`.
        if inner := sys.modules.get(f"tensorflow.{name}"):
            setattr(v1, name, inner)


def redirect() -> None:
    if not isinstance(builtins.__import__, _Import):
        builtins.__import__ = _Import(builtins.__import__)
    old_modules.serve_contrib()
    after_import.register(patches.V1, _add_contrib)
    after_import.register("tensorflow", _behave_as_tf1)
