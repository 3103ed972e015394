"""A session run that is set up once and then repeated at the least cost."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator import iterators
from hooks import tf_private

_TIMED_RUNS = 10
_SHORT_SECONDS = 0.001


class PrebuiltRun:
    """Runs fixed fetches. Short runs move to the calling thread once they are seen to be short.

    Handing ops to a thread pool costs more than the ops of a small model do. A large model keeps
    the pool, which runs its branches side by side. The results are the same either way.
    """

    def __init__(
        self,
        session: tf.compat.v1.Session,
        fetches: Sequence[tf.Tensor],
        *,
        targets: Sequence[tf.Operation] = (),
        feeds: Sequence[tf.Tensor] = (),
    ) -> None:
        self._session = session
        self._signature: dict[str, Any] = {"feeds": feeds, "fetches": fetches, "targets": targets}
        self._callable: Any = None
        self._timings: list[float] = []
        self.inline = False

    def __call__(self, *values: Any) -> list[Any]:
        try:
            if len(self._timings) >= _TIMED_RUNS:
                return self._callable(*values)
            return self._timed(values)
        except tf.errors.OpError as error:
            raise _with_origin(error, self._session.graph) from None

    def _timed(self, values: Sequence[Any]) -> list[Any]:
        if self._callable is None:
            self._callable = self._build()
        start = time.perf_counter()
        results = self._callable(*values)
        self._timings.append(time.perf_counter() - start)
        short = len(self._timings) == _TIMED_RUNS and min(self._timings) < _SHORT_SECONDS
        if short and not self._session.sess_str:
            self.inline = True
            self._callable = self._build()
        return results

    def _build(self) -> Any:
        swaps = iterators.direct_reads(self._session.graph) if self.inline else []
        return tf_private.make_callable(
            self._session, inline=self.inline, swaps=swaps, **self._signature
        )


def _with_origin(error: tf.errors.OpError, graph: tf.Graph) -> tf.errors.OpError:
    """Adds the line of Python that made the failing op, as `Session.run` would."""
    if error.op is not None or isinstance(error, tf.errors.OutOfRangeError):
        return error
    for name in reversed(re.findall(r"\[\[(?:\{\{node )?([^\]} ]+)", error.message)):
        with contextlib.suppress(KeyError, ValueError):
            op = graph.get_operation_by_name(name)
            return type(error)(op.node_def, op, error.message)
    return error
