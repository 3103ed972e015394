"""Finds the gradients in a finished graph, where they leave backpropagation for an update.

That is before any clipping, scaling or optimizer, so what is put there sees them as they came.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence

import tensorflow as tf
from tensorflow.compat import v1

from hooks import graph_walk, tf_private
from hooks.finite_gate import is_float

_BACKPROPAGATING = frozenset({"_GradientsHelper", "imperative_grad"})
_SCOPE = re.compile(r"(?:^|/)(gradients(?:_\d+)?|gradient_tape)/")
_PER_BATCH = ("Iterator", "Placeholder", "Queue", "PyFunc", "EagerPyFunc", "Random", "Truncated")


@dataclasses.dataclass(frozen=True)
class Gradients:
    """Those of one call of tf.gradients or of a tape."""

    dense: list[tf.Tensor]
    sparse: list[tuple[tf.Tensor, tf.Tensor]]  # The values and the indices of each.
    users: frozenset[tf.Operation]  # The ops between them and the variables.

    def tensors(self) -> list[tf.Tensor]:
        return [*self.dense, *(tensor for pair in self.sparse for tensor in pair)]

    def replace(self, new: Sequence[tf.Tensor]) -> None:
        """Makes the updates take `new`, which is laid out like `tensors()`."""
        for old, tensor in zip(self.tensors(), new, strict=True):
            for op in self.users.intersection(old.consumers()):
                tf_private.replace_input(op, old, tensor)


def find(graph: tf.Graph) -> list[Gradients]:
    """Raises ValueError if data reaches a weight by some other way, which we could not average."""
    ops = graph.get_operations()
    writers = [op for op in ops if graph_walk.variables_written(op)]
    backward = {op for op in graph_walk.ancestors(writers, data_only=True) if _is_backward(op)}
    # A gradient that goes back into a loss, as in a gradient penalty, is the model's own business.
    before = graph_walk.ancestors(backward, data_only=True)
    after = frozenset(graph_walk.ancestors(writers, data_only=True) - before)
    per_batch = _following({op for op in ops if _is_per_batch(op)})

    calls: dict[tuple[int, str], list[tf.Tensor]] = {}
    run = 0
    for op in ops:
        run += op in after and bool(graph_walk.variables_written(op))
        for tensor in op.outputs if op in backward else ():
            wanted = is_float(tensor) or (tensor.dtype.is_integer and op in per_batch)
            if wanted and not after.isdisjoint(tensor.consumers()):
                scope = _SCOPE.search(op.name)
                calls.setdefault((run, scope.group(1) if scope else "gradient_tape"), []).append(
                    tensor
                )
    found = [_paired(tensors, after) for tensors in calls.values()]
    _check_complete(graph, writers, found)
    return found


def _is_backward(op: tf.Operation) -> bool:
    # An imported graph has lost its tracebacks, and a tape adds some ops outside its scope.
    return bool(_SCOPE.search(op.name)) or any(
        f.name in _BACKPROPAGATING for f in op.traceback or ()
    )


def _is_per_batch(op: tf.Operation) -> bool:
    if op.type.startswith("Placeholder"):  # A scalar is a setting, such as the learning rate.
        return op.outputs[0].shape.rank not in (0, None)
    return op.type.startswith(_PER_BATCH)


def _following(roots: set[tf.Operation]) -> set[tf.Operation]:
    found, pending = set(roots), list(roots)
    while pending:
        for user in (user for tensor in pending.pop().outputs for user in tensor.consumers()):
            if user not in found:
                found.add(user)
                pending.append(user)
    return found


def _paired(tensors: list[tf.Tensor], users: frozenset[tf.Operation]) -> Gradients:
    """TensorFlow makes the indices of a sparse gradient right after its values."""
    dense: list[tf.Tensor] = []
    sparse = []
    for previous, tensor in zip([None, *tensors], tensors, strict=False):
        if is_float(tensor):
            dense.append(tensor)
        elif dense and dense[-1] is previous and tensor.shape.rank in (1, None):
            sparse.append((dense.pop(), tensor))
    return Gradients(dense, sparse, users)


def _check_complete(graph: tf.Graph, writers: list[tf.Operation], found: list[Gradients]) -> None:
    trainable = {v.op for v in graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES)}
    cut = {tensor.name for gradients in found for tensor in gradients.tensors()}
    for writer in writers:
        changed = trainable.intersection(graph_walk.variables_written(writer))
        # Setting a value, as an initializer or a restore does, is no training update.
        if not changed or writer.type in ("Assign", "AssignVariableOp"):
            continue
        seen, pending = {writer}, [writer]
        while pending:
            op = pending.pop()
            if _is_per_batch(op) and not op.type.startswith(("Random", "Truncated")):
                where = " inside a tf.function or a loop" * (writer.type in graph_walk.CALLS)
                raise ValueError(
                    f"{writer.name} changes {changed.pop().name} from {op.name}{where}, not from a "
                    "gradient that we can average, so the replicas would drift apart. Compute "
                    "gradients with tf.gradients or a GradientTape outside any tf.function."
                )
            earlier = {tensor.op for tensor in op.inputs if tensor.name not in cut} - seen
            seen |= earlier
            pending += earlier


def rows_behind(gradients: Gradients, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Returns the number of examples that `gradients` come from, or 1 if that is not known."""
    needed = graph_walk.ancestors(gradients.tensors())
    for title, tensor in inputs.items():
        # The parts of a sparse tensor do not have one row for each example.
        if tensor.op in needed and tensor.shape.rank and "(part " not in title:
            return tf.shape(tensor)[0]
    return tf.constant(1)
