"""Synchronous training: each worker has all the weights, and they average their gradients."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from signal import Signals
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from estimator import cluster, files, placement
from estimator.checkpoints.store import CheckpointStore
from estimator.checkpoints.values import Assigner
from estimator.config import RunConfig, task_of
from estimator.distributed import all_reduce, averaging, collectives, peers
from estimator.distributed.job_status import JobStatus, describe_failure, failure_of
from estimator.distributed.replica_api import ReplicaApi
from estimator.graphs import inlining
from estimator.loop.context import LoopContext
from estimator.loop.counters import StepResult
from estimator.loop.role import ClusterRole, Idle
from hooks import Hook, Phase
from hooks.protocol import HookContext, StepGraph
from hooks.support import console


@contextlib.contextmanager
def join(
    config: RunConfig, store: CheckpointStore | None, status: JobStatus
) -> Iterator[ClusterRole]:
    task = task_of(config)
    others = task.peers(*cluster.TRAINERS)
    with contextlib.ExitStack() as leading:
        if store is not None:
            leading.enter_context(status.leading(store))
        channel = collectives.channel(config)
        if not peers.wait_for(config, others, bool if store else status.is_over):
            console.info(f"The job has ended, so there is nothing for {task} to do.")
            yield Idle(config, None)
            return
        console.info(f"{task} trains by all-reduce, as one of {channel.size} workers.")
        role = Replicas(config, store, channel)
        try:
            yield role
        except Exception as error:
            role.announce_failure(error)
            raise
        leading.close()
        role.part()


class Replicas(ClusterRole):
    """Each method that the loop calls is made by all workers, or is met by another's meeting.

    A worker whose shard has ended sits the steps out. It takes the weights of one that made them
    at the next meeting that is not for gradients, which the chief asks for when a hook is due.
    """

    in_step = True

    def __init__(
        self, config: RunConfig, store: CheckpointStore | None, channel: collectives.Channel
    ) -> None:
        super().__init__(config, store)
        self._channel, self._task = channel, task_of(config)
        self._all_reduce = all_reduce.FusedAllReduce(channel, self._task.rank)
        self._heard: Signals | None = None  # A signal that all workers have heard of.
        self._own_signal: Callable[[], Signals | None] = lambda: None
        self._cut_in: all_reduce.Outcome | Exception | None = None  # What ended the latest step.
        self._alone = self._stopped = self._failed = False
        self._behind: set[int] = set()  # The ranks that have sat out a step. All workers know it.
        self._weights_wanted = False
        self._api = ReplicaApi(config.train_distribute, channel.size)
        if devices := placement.devices_of(config.train_distribute):
            self.device_fn = config.device_fn or placement.device_fn(config.train_distribute)
            self.session_config = placement.with_devices(config.session_config, devices[:1])
        if devices[1:]:
            console.warn(
                f"Each worker trains on one device, {devices[0]}, and not on all of {devices}. "
                "Start one worker for each device."
            )
        self._latest: dict[int, tuple[Any, Any]] = {}  # Each exchange's own and averaged gradients.

    def own_hooks(self) -> list[Hook]:
        self._weights = _Weights()
        return [self._weights]

    def building(self) -> contextlib.AbstractContextManager[None]:
        return self._api.watched()

    def replicate(self, step: StepGraph) -> StepGraph:
        return inlining.expose_gradients(step)

    def signal(self) -> Signals | None:
        return self._heard

    def prepare(self, loop: LoopContext) -> None:
        super().prepare(loop)
        self._own_signal = super().signal
        has_strategy = hasattr(self.config.train_distribute, "extended")
        self._parts = averaging.install(
            loop.step_graph, self._average, has_strategy=has_strategy, optimize=self.config.optimize
        )

    def _average(self, number: int, dense: int, rows: Any, *own: np.ndarray) -> list[np.ndarray]:
        if self._alone:
            return list(own)
        try:
            sums = self._api.sums
            weight = float(bool(rows) if sums else rows)
            purpose = all_reduce.GRADIENTS + number
            outcome = self._meet(purpose, weight, own[:dense], own[dense:], sums=sums)
            if outcome.means is not None:
                self._latest[number] = (own, outcome.means)
                return outcome.means
            self._cut_in = outcome
        except Exception as error:
            self._cut_in = error
        raise StopIteration  # The step ends as it does without input, and `input_ended` sees why.

    def _meet(self, purpose: int, *gradients: Any, **options: Any) -> all_reduce.Outcome:
        outcome = self._all_reduce.hold(purpose, self._own_signal() or 0, *gradients, **options)
        if outcome.means is not None:
            ended = (r for r, each in enumerate(outcome.purposes) if each == all_reduce.INPUT_ENDED)
            self._behind.update(ended)
            self._weights_wanted |= outcome.weights_wanted
        if outcome.signal:
            self._heard = Signals(outcome.signal)
        if all_reduce.FAILED in outcome.purposes and purpose != all_reduce.FAILED:
            self._failed = True
            rank = outcome.purposes.index(all_reduce.FAILED)
            described = json.loads(self._channel.broadcast(None, rank))
            self._channel.leave()
            raise failure_of(self._by_rank(rank), described)
        return outcome

    def _by_rank(self, rank: int) -> cluster.Task:
        everyone = [self._task, *self._task.peers(*cluster.TRAINERS)]
        return next(task for task in everyone if task.rank == rank)

    def _settle(self, outcome: all_reduce.Outcome) -> bool:
        """Does what the other workers' purposes call for. Says whether all had the same one."""
        purposes = set(outcome.purposes)
        if self._behind:
            self._catch_up(outcome)
        if all_reduce.RESYNC in purposes:
            checkpointer = self.loop.checkpointer
            checkpointer.take_state(self._copy(checkpointer.state()))
        elif all_reduce.STOP in purposes:
            rank = outcome.purposes.index(all_reduce.STOP)
            reason = self._channel.broadcast(str(self.loop.stop_reason).encode(), rank).decode()
            self._stopped = True
            if self._heard:  # A signal ends the process before `part`.
                self._channel.leave()
            self.loop.counters.request_stop(f"{self._by_rank(rank)} stopped: {reason}")
        elif len(purposes - {all_reduce.INPUT_ENDED}) > 1:
            raise RuntimeError(
                f"The workers are out of step at step {self.loop.step:,}. All must run the same "
                "updates, and validate or read a schedule by steps or epochs, not by seconds."
            )
        return len(purposes) == 1

    def _catch_up(self, outcome: all_reduce.Outcome) -> None:
        """Gives the workers that have sat out the weights and the counts of one that has not."""
        behind, self._behind, self._weights_wanted = self._behind, set(), False
        ahead = [rank for rank in range(self._channel.size) if rank not in behind]
        # One that has just found the end of its input has counted a batch too many.
        source = min(ahead, key=lambda rank: outcome.purposes[rank] == all_reduce.INPUT_ENDED)
        counters, saver = self.loop.counters, self.loop.checkpointer.saver
        own = {"step": counters.step, "batches": counters.batches, "metrics": counters.metrics}
        theirs = self._copy({**own, "reads": saver.input.counts()}, source, behind)
        if self._task.rank in behind:
            self.sat_out = theirs["batches"] - counters.batches
            counters.advance(StepResult(theirs["step"], theirs["metrics"], self.sat_out))
            saver.input.set_counts(theirs["reads"])  # The chief's are saved for all.

    def _agree(self, purpose: int) -> None:
        """Meets until no worker is busy with an earlier matter."""
        while not self._settle(outcome := self._meet(purpose)):
            stops = all_reduce.STOP in outcome.purposes and purpose != all_reduce.SHARE
            if stops and all_reduce.RESYNC not in outcome.purposes:
                return

    def starting_state(self, saved: Mapping[str, Any]) -> Mapping[str, Any]:
        self._agree(all_reduce.SHARE)
        return self._copy(saved)

    def _copy(
        self, state: Mapping[str, Any], sender: int = 0, takers: Collection[int] | None = None
    ) -> Mapping[str, Any]:
        """Gives the sender's variables to `takers`, or to all. Returns the sender's `state`."""
        session, assigner, rank = self.loop.session, self._weights.assigner, self._task.rank
        sends, takes = rank == sender, rank != sender if takers is None else rank in takers
        shared = self._broadcast({"state": state, "names": [*assigner.variables]}, sender)
        for name in shared["names"]:  # One at a time, so that it takes little memory.
            value = session.run(assigner.variables[name]) if sends else None
            data = self._channel.broadcast(
                tf.make_tensor_proto(value).SerializeToString() if sends else None, sender
            )
            if takes and name in assigner.variables:
                proto = tf.make_tensor_proto(0)
                proto.ParseFromString(data)
                assigner.assign(session, {name: tf.make_ndarray(proto)})
        trainable = session.graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES)
        if extra := sorted({v.op.name for v in trainable} - set(shared["names"])):
            raise ValueError(
                f"{self._task} has the variables {console.format_names(extra)}, and the chief has "
                "not. Every worker must build the same model."
            )
        return shared["state"]

    def _broadcast(self, value: Any, sender: int = 0) -> Any:
        text = json.dumps(value, default=files.plain_value) if self._task.rank == sender else ""
        return json.loads(self._channel.broadcast(text.encode(), sender))

    def before_epoch(self) -> None:
        self._agree(all_reduce.CONTINUE)

    def between_steps(self) -> None:
        if self._weights_wanted:
            self._settle(self._meet(all_reduce.CATCH_UP))

    def input_ended(self) -> None:
        cut_in, self._cut_in = self._cut_in, None
        if isinstance(cut_in, Exception):
            raise cut_in from None
        if cut_in is not None:
            self._settle(cut_in)
        if cut_in is not None or self._sit_out():
            self.loop.counters.more_input()

    def _sit_out(self) -> bool:
        """Lets the others use up their shards. Says whether they may have more."""
        exchanges = 0
        while True:
            is_due = self.is_chief and self.loop.hooks.is_due_within(exchanges // self._parts + 1)
            outcome = self._meet(all_reduce.INPUT_ENDED, wants_weights=is_due)
            if outcome.means is not None:
                exchanges += 1
                continue
            others_were_behind = bool(self._behind)
            self._settle(outcome)
            if exchanges or {all_reduce.STOP, all_reduce.RESYNC} & set(outcome.purposes):
                return True
            if not others_were_behind:  # Else they come again, once their hooks have run.
                return False

    def stop(self) -> None:
        if not self._stopped:
            self._agree(all_reduce.STOP)

    def recover(self, handle: Callable[[], bool]) -> bool:
        """The worker whose own gradients went wrong decides, and then all go on as the chief."""
        own, means = ([a for pair in self._latest.values() for a in pair[i]] for i in (0, 1))
        if not (_finite(own) and not _finite(means)):
            with self._on_its_own():
                if not handle():
                    return False
        self._latest.clear()
        self._settle(self._meet(all_reduce.RESYNC))
        return True

    def from_chief(self, function: Callable[[], Any]) -> Any:
        with self._on_its_own():
            result = function() if self.is_chief else None
        self._agree(all_reduce.SHARE)
        return self._broadcast(result)

    @contextlib.contextmanager
    def _on_its_own(self) -> Iterator[None]:
        self._alone = True
        try:
            yield
        finally:
            self._alone = False

    def announce_failure(self, error: Exception) -> None:
        with contextlib.suppress(ConnectionError):
            if not self._failed:
                rank = self._meet(all_reduce.FAILED).purposes.index(all_reduce.FAILED)
                self._channel.broadcast(json.dumps(describe_failure(error)).encode(), rank)
                self._channel.leave()

    def part(self) -> None:
        """Waits for the chief's last save, and learns if that failed."""
        self._meet(all_reduce.FINISHED)
        self._channel.leave()


def _finite(arrays: Any) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


class _Weights(Hook):
    """Built late, so that it has the variables that other hooks make."""

    phase = Phase.STOP

    def build(self, loop: HookContext) -> None:
        self.assigner = Assigner(v1.global_variables())
