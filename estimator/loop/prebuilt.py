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
from hooks.feeding import Feeds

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
        places = {tensor.name: index for index, tensor in enumerate(feeds)}
        self._echoes = [(at, places[t.name]) for at, t in enumerate(fetches) if t.name in places]
        fetches = [tensor for tensor in fetches if tensor.name not in places]
        self._signature: dict[str, Any] = {"feeds": feeds, "fetches": fetches, "targets": targets}
        self._callable: Any = None
        self._timings: list[float] = []
        self.inline = False

    def __call__(self, *values: Any) -> list[Any]:
        try:
            settled = len(self._timings) >= _TIMED_RUNS
            results = self._callable(*values) if settled else self._timed(values)
        except tf.errors.OpError as error:
            raise _with_origin(error, self._session.graph) from None
        for at, place in self._echoes:  # A callable refuses to fetch what it is fed.
            results.insert(at, values[place][()])
        return results

    def _timed(self, values: Sequence[Any]) -> list[Any]:
        if not (self._signature["fetches"] or self._signature["targets"]):
            return []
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


class PrebuiltRuns:
    """Builds each run the first time that it is asked for."""

    def __init__(self, session: tf.compat.v1.Session) -> None:
        self._session = session
        self._runs: dict[Any, PrebuiltRun] = {}

    def find(
        self, fetches: tuple[tf.Tensor, ...], targets: tuple[tf.Operation, ...], feeds: Feeds
    ) -> PrebuiltRun:
        key = (*map(id, fetches), None, *map(id, targets), None, *map(id, feeds))
        if key not in self._runs:  # The graph keeps its tensors alive, so their ids stay theirs.
            self._runs[key] = PrebuiltRun(self._session, fetches, targets=targets, feeds=[*feeds])
        return self._runs[key]

    def __call__(
        self, fetches: tuple[tf.Tensor, ...], targets: tuple[tf.Operation, ...], feeds: Feeds
    ) -> list[Any]:
        return self.find(fetches, targets, feeds)(*feeds.values())


def _with_origin(error: tf.errors.OpError, graph: tf.Graph) -> tf.errors.OpError:
    """Adds the line of Python that made the failing op, as `Session.run` would."""
    if error.op is not None or isinstance(error, tf.errors.OutOfRangeError):
        return error
    for name in reversed(re.findall(r"\[\[(?:\{\{node )?([^\]} ]+)", error.message)):
        with contextlib.suppress(KeyError, ValueError):
            op = graph.get_operation_by_name(name)
            return type(error)(op.node_def, op, error.message)
    return error
