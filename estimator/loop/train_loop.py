"""TrainLoop: opens the training session, counts epochs and steps, and calls the hooks."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import files, iterators
from estimator.checkpoints import run_record
from estimator.checkpoints.store import CheckpointStore
from estimator.config import RunConfig
from estimator.loop.hooked_run import EndOfInput, HookedRun, ends_input
from estimator.loop.prebuilt import PrebuiltRun
from estimator.loop.saving import ForeignSaves, Saving
from estimator.loop.schedule import Schedule
from estimator.loop.session import TrainingSession
from estimator.loop.signals import SignalGuard
from hooks import CheckpointHook, History, Moment, Phase, console, tf_private
from hooks.protocol import StepGraph


class TrainLoop:
    """Drive it in the default graph, while holding the directory's lock:

        with TrainLoop(...) as loop:
            for _ in loop.epochs():
                for _ in loop.steps():
                    loop.run()

    Its public attributes are described in `hooks.LoopState`.
    """

    def __init__(
        self,
        step_graph: StepGraph,
        store: CheckpointStore,
        config: RunConfig,
        hooks: Sequence[v1.train.SessionRunHook],
        *,
        scaffold: v1.train.Scaffold,
        steps: int | None = None,
        max_steps: int | None = None,
        max_epochs: int | None = None,
        setup_ops: Sequence[tf.Operation] = (),
        warn_once: Callable[[str], None] = console.warn,
    ) -> None:
        self.step_graph = step_graph
        self.model_dir = store.directory
        self.scaffold = scaffold
        self.max_steps = max_steps
        self.history = History()
        self.step = 0
        self.epoch = 1
        self.loss: float | None = None
        self.fetched: Any = None
        self.stop_reason: str | None = None
        self.resumed_input = False

        self._config, self._steps, self._max_epochs = config, steps, max_epochs
        self._setup_ops = list(setup_ops)
        self._schedule = Schedule(hooks)
        self._saver_hooks = [h for h in hooks if isinstance(h, v1.train.CheckpointSaverHook)]
        saves = any(isinstance(hook, CheckpointHook) for hook in hooks)
        self._saving = Saving(store, config, step_graph, scaffold, saves=saves, warn_once=warn_once)
        self._signals = SignalGuard()
        self._epochs_done = self._batches = 0
        self._weights_changed = False  # Since the latest checkpoint.
        self.input_ended = self._step_ran = self._finishing = self._cut_short = False
        self._started = time.monotonic()

    def __enter__(self) -> TrainLoop:
        with contextlib.ExitStack() as stack:
            stack.push(self._record_outcome)
            for hook in self._schedule.ours:
                stack.callback(hook.close)
            self._build(stack)
            self._session = stack.enter_context(
                TrainingSession(self._saving.scaffold, self._config, self._on_session)
            )
            stack.enter_context(self._signals)
            self._start()
            self._cleanup = stack.pop_all()
        return self

    def _build(self, stack: contextlib.ExitStack) -> None:
        self._global_step = v1.train.get_global_step()
        listener = ForeignSaves(self._saving, self._check_before_save)
        for saver_hook in self._saver_hooks:
            stack.callback(tf_private.add_saver_listeners(saver_hook, [listener]))
        for hook in self._schedule.all:
            hook.begin()
        for hook in self._schedule.ours:
            hook.build(self)
        self._step_now = self._global_step.read_value()
        # Fetched beside train_op, global_step may be the value from before the update.
        with tf.control_dependencies([self.step_graph.train_op]):
            self._step_after = self._global_step.read_value()
        iterators.add_direct_reads()

    def _on_session(self, session: v1.Session, coordinator: tf.train.Coordinator) -> None:
        """Takes the first session, and each one that replaces a lost one."""
        self.session = session
        self._saving.attach(session)
        if self._setup_ops:
            session.run(self._setup_ops)
        for hook in self._schedule.all:
            hook.after_create_session(session, coordinator)
        self._read_step = PrebuiltRun(session, [self._step_now])
        graph = self.step_graph
        self._run = HookedRun(
            session,
            self._schedule.all,
            [graph.loss, self._step_after],
            shown_fetches=[graph.train_op, graph.loss],
        )
        self._take_saved_state()
        self.resumed_input = self._saving.resume_input()
        state = self._saving.state
        if state and not state["finished"]:
            self._batches = state["batches"]
        self._schedule.reset(self._now())

    def _take_saved_state(self) -> None:
        self.step = int(self._read_step()[0])
        self._schedule.load_states(self._saving.state.get("hooks", {}))
        self._weights_changed = False

    def _start(self) -> None:
        if self._steps is not None:
            self.max_steps = self.step + self._steps
        if self.last_checkpoint:
            where = ", where the input left off" if self.resumed_input else ""
            console.info(f"Resuming from {self.last_checkpoint}{where}.")
        self._saving.write_graph()
        for hook in self._schedule.ours:
            hook.start(self)
        self._write_record("running")

    def epochs(self) -> Iterator[int]:
        """Yields each epoch's number until a limit or a stop request."""
        while not self._should_stop():
            self.epoch = self._epochs_done + 1
            self.input_ended = False
            for hook in self._schedule.ours:
                hook.before_epoch(self)
            self._schedule.look_ahead(self._now())
            yield self.epoch
            if self.interrupted:
                return
            self._epochs_done += 1
            for hook in self._schedule.ours:
                hook.after_epoch(self)
            self._fire({}, epoch_ended=True)
            if self._max_epochs is not None and self._epochs_done >= self._max_epochs:
                self.request_stop("the input ended" if self.input_ended else "max_epochs reached")

    def steps(self) -> Iterator[int]:
        """Yields before each step of an epoch, and calls the hooks that are due after it."""
        while not self.input_ended and not self._should_stop():
            self._step_ran = False
            yield self.step
            if self._step_ran and not self._is_quiet(self.step, self._batches):
                self._fire(self._run.results)

    def run(self) -> None:
        """Runs the train op once, with whatever the hooks want computed beside it."""
        requests = None
        if not self._is_quiet(self.step + 1, self._batches + 1):
            expected = self._now()._replace(step=self.step + 1, batches=self._batches + 1)
            requests = self._schedule.requests(self, expected)
        try:
            loss, step = self._run.run(requests=requests)
            self.loss, self.step = float(loss), int(step)
            self._batches += 1
            self._step_ran = self._weights_changed = True
            if self._run.has_hooks:
                self._run.notify()
                self.step = int(self._read_step()[0])  # A hook may have advanced it.
        except EndOfInput:
            self.input_ended = True
        except files.RETRIED_ERRORS as error:
            self._step_ran = False
            self._session.replace(error, self.step)
        except tf.errors.OpError as error:
            self._weights_changed = True  # Some of the failed step's updates may have run.
            if self._step_ran or not any(h.handle_error(self, error) for h in self._schedule.ours):
                raise
            self.step = int(self._read_step()[0])

    def _fire(self, fetched: Mapping[Any, Any], *, epoch_ended: bool = False) -> None:
        now = self._now()
        schedule = self._schedule
        for index, hook in enumerate(schedule.ours):
            if epoch_ended and not schedule.waits_for_epoch(index, now):
                continue
            if schedule.due(index, now, fetched):
                self.fetched = fetched.get(index)
                hook.fire(self)
                now = now._replace(step=self.step)  # A hook may have rolled back.
        schedule.look_ahead(now)

    def _is_quiet(self, step: int, batches: int) -> bool:
        until = self._schedule.quiet_until
        return step < until.step and batches < until.batches and self._seconds() < until.seconds

    def _should_stop(self) -> bool:
        if self.stop_reason is None:
            if self._signals.received is not None:
                self.request_stop(f"received {self._signals.received.name}")
            elif self.max_steps is not None and self.step >= self.max_steps:
                self.request_stop(f"reached the limit of {self.max_steps:,} steps")
            elif self._run.stop_requested:
                self.request_stop("a hook asked to stop")
            elif self._session.threads_ended():
                self.input_ended = True
                self.request_stop("the input's threads ended")
        return self.stop_reason is not None

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                with self._cleanup:
                    self._finish()
            else:
                self._cleanup.__exit__(kind, error, traceback)
        finally:
            # Raised inside a py_func, the second Ctrl-C would come out as an UnknownError.
            if self._signals.repeated and not isinstance(error, KeyboardInterrupt | None):
                raise KeyboardInterrupt
        if error is None:
            self._signals.deliver()

    def _finish(self) -> None:
        self._finishing = True
        self._cut_short = self.interrupted
        self._weights_changed |= self._schedule.may_change_weights_at_the_end()
        for hook in self._schedule.ours:
            hook.finish(self)
        # After a signal `end` would tell hooks that training is complete; savers still need it.
        for hook in self._saver_hooks if self._cut_short else self._schedule.all:
            try:
                hook.end(self.session)
            except tf.errors.OutOfRangeError as error:
                if not ends_input(error):
                    raise
        saved = f" The latest checkpoint is {self.last_checkpoint}." if self.last_checkpoint else ""
        say = console.warn if self._cut_short else console.info
        say(f"Training stopped at step {self.step:,}: {self.stop_reason}.{saved}")

    def _record_outcome(self, kind: type | None, error: BaseException | None, _: object) -> None:
        if error is None:
            self._write_record("interrupted" if self._cut_short else "finished", self.stop_reason)
        else:
            status = "failed" if isinstance(error, Exception) else "interrupted"
            self._write_record(status, f"{type(error).__name__}: {str(error)[:2000]}")

    def _write_record(self, status: Any, reason: str | None = None) -> None:
        try:
            run_record.write(self.model_dir, status, self.step, reason)
        except files.DISK_ERRORS as error:  # It must not hide the error that ended the run.
            console.warn(f"Could not write {run_record.RECORD_FILE}: {files.describe(error)}")

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _now(self) -> Moment:
        return Moment(self.step, self._epochs_done, self._seconds(), self._batches)

    # What hooks may ask of the loop.

    @property
    def interrupted(self) -> bool:
        return self._signals.received is not None

    @property
    def last_checkpoint(self) -> str | None:
        return self._saving.latest

    @property
    def feeds(self) -> Mapping[Any, Any]:
        return self._run.feeds

    def graph_def(self) -> v1.GraphDef:
        return self._saving.graph_def

    def request_stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def _check_before_save(self) -> None:
        for hook in self._schedule.ours:
            if hook.phase == Phase.GUARD:
                hook.before_save(self)

    def save_checkpoint(self) -> str:
        for hook in self._schedule.ours:
            hook.before_save(self)
        finished = self._finishing and not self._cut_short
        resumable = self._config.resume_input == "always" and not self.input_ended
        content = {
            "step": self.step,
            "batches": self._batches,
            "finished": finished,
            "hooks": self._schedule.states(),
        }
        before = self.last_checkpoint if not self._weights_changed else None
        path = self._saving.save(
            content, new_weights=self._weights_changed, keep_position=resumable or not finished
        )
        self._weights_changed = False
        if path != before and not self._finishing:
            console.info(f"Saved {path}.")
        for hook in self._schedule.ours:
            hook.after_save(self)
        return path

    def roll_back(self) -> None:
        assert self.last_checkpoint is not None
        with console.quiet_tensorflow():
            self._saving.scaffold.restore(self.session, self.last_checkpoint)
        self._take_saved_state()
        self._schedule.reset(self._now())
