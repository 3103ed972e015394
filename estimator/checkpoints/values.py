"""Moves variables' values between sessions, as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1


class Assigner:
    """Adds ops to the default graph that read and set `variables`, which go by their op names."""

    def __init__(self, variables: Iterable[tf.Variable]) -> None:
        self.variables = {variable.op.name: variable for variable in variables}
        self._setters: dict[str, tuple[tf.Tensor, tf.Operation]] = {}
        with tf.name_scope("assign_value"):
            for name, variable in self.variables.items():
                new = v1.placeholder(variable.dtype.base_dtype)
                if hasattr(variable, "handle"):
                    setter = tf.raw_ops.AssignVariableOp(resource=variable.handle, value=new)
                else:
                    setter = v1.assign(variable, new, validate_shape=False).op
                self._setters[name] = (new, setter)

    def read(self, session: v1.Session) -> dict[str, Any]:
        return session.run(self.variables)

    def assign(self, session: v1.Session, values: Mapping[str, Any]) -> None:
        feeds = {self._setters[name][0]: value for name, value in values.items()}
        session.run([self._setters[name][1] for name in values], feeds)
