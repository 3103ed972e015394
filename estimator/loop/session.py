"""The one MonitoredTrainingSession, with TensorFlow's default hooks and endless retries off."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import files
from estimator.checkpoints.restore import RestoringScaffold
from estimator.loop.role import ClusterRole
from estimator.session.hooked_run import Capture
from estimator.speed import allocator, narrow_ops, optimizer_passes, precision
from hooks.support import console

_MOST_RETRIES = 5


class TrainingSession:
    """Calls `on_session(session, coordinator)` for the first session and for each replacement.

    The caller runs steps and hooks on that raw session itself: MonitoredTrainingSession would run
    chief-only hooks before the guards, and take a failed save for the end of input.
    """

    def __init__(
        self,
        scaffold: RestoringScaffold,
        role: ClusterRole,
        on_session: Callable[[v1.Session, tf.train.Coordinator], None],
    ) -> None:
        self._scaffold, self._role, self._on_session = scaffold, role, on_session
        self._capture = Capture()
        self._retries, self._furthest_step = 0, -1

    def __enter__(self) -> TrainingSession:
        role = self._role
        role.before_session()
        if role.config.optimize:
            allocator.tune()
        config = optimizer_passes.session_config(role.config, role.session_config)
        config = precision.session_config(role.config, config)
        with console.quiet_tensorflow():
            create = functools.partial(
                v1.train.MonitoredTrainingSession,
                master=role.master,
                is_chief=role.owns_variables,
                scaffold=self._scaffold,
                hooks=[self._capture],
                save_checkpoint_secs=None,
                save_checkpoint_steps=None,
                save_summaries_steps=None,
                save_summaries_secs=None,
                log_step_count_steps=None,
                config=narrow_ops.session_config(config),
                # SyncReplicasOptimizer leaves a thread waiting for gradients that never come.
                stop_grace_period_secs=1 if role.master else 120,
                max_wait_secs=role.config.session_creation_timeout_secs,
            )
            self._monitored = role.blocking(create)
        with contextlib.ExitStack() as stack:
            stack.push(self)
            self._on_session(self._capture.session, self._capture.coordinator)
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._role.blocking(self._monitored.close)

    def replace(self, error: tf.errors.OpError, step: int) -> None:
        """Opens a new session after Aborted or Unavailable; raises if that keeps happening."""
        self._retries = 1 if step > self._furthest_step else self._retries + 1
        self._furthest_step = max(step, self._furthest_step)
        if self._retries > _MOST_RETRIES:
            error.add_note(f"It happened {self._retries} times without getting past step {step:,}.")
            raise error
        console.warn(f"Step {step + 1:,} failed ({files.describe(error)}); starting a new session.")
        self._role.before_session()
        pending = [error]

        def fail_once(step_context: Any) -> None:
            if pending:  # This is how MonitoredTrainingSession is told to make a new session.
                raise pending.pop()

        with console.quiet_tensorflow():
            self._role.blocking(lambda: self._monitored.run_step_fn(fail_once))
        self._on_session(self._capture.session, self._capture.coordinator)
