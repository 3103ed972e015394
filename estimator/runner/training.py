"""Estimator.train: builds the training graph and drives the loop over the input once."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import files
from estimator.checkpoints import layout, lock, reader
from estimator.config import RunConfig
from estimator.graphs.batches import NO_DATA
from estimator.loop.defaults import default_hooks
from estimator.loop.saving import open_store
from estimator.loop.train_loop import TrainLoop
from estimator.runner.program import Program
from estimator.spec import ModeKeys
from hooks import CheckpointHook, console, summary_v2, tf_private
from hooks.protocol import StepGraph


def checked_listeners(listeners: Any) -> tuple[v1.train.CheckpointSaverListener, ...]:
    kind = v1.train.CheckpointSaverListener
    listed = tuple(listeners or ()) if not isinstance(listeners, kind) else (None,)
    if not all(isinstance(listener, kind) for listener in listed):
        raise TypeError(
            f"saving_listeners must be a list of CheckpointSaverListeners; got {listeners!r:.200}."
        )
    return listed


def train(
    program: Program,
    input_fn: Callable[..., Any],
    hooks: Sequence[v1.train.SessionRunHook],
    listeners: Sequence[v1.train.CheckpointSaverListener],
    *,
    steps: float | None,
    max_steps: float | None,
) -> None:
    config = program.config
    _require_one_process(config)
    files.gfile.makedirs(config.model_dir)
    with contextlib.ExitStack() as stack:
        stack.enter_context(lock.training_lock(config.model_dir))
        store = open_store(config.model_dir, config)
        checkpoint = store.latest.prefix if store.latest else None
        if checkpoint and max_steps is not None and _saved_step(checkpoint) >= max_steps:
            console.info(f"Nothing to train: {checkpoint} has reached max_steps={max_steps:,}.")
            return

        stack.enter_context(program.new_graph())
        batch = program.read_input(input_fn, ModeKeys.TRAIN)
        inputs = batch.named_tensors()  # Before model_fn can change the dict of features.
        with summary_v2.capture(config.model_dir) as summaries:
            model = program.build(batch.features, batch.labels, ModeKeys.TRAIN)
        spec = model.spec
        loss = tf.convert_to_tensor(spec.loss)
        v1.add_to_collection(v1.GraphKeys.LOSSES, loss)
        _summarize_loss(loss)
        train_op = tf.group(spec.train_op, *model.updates, *summaries.every_step, name="train_step")

        given = [*batch.hooks, *hooks, *spec.training_hooks, *spec.training_chief_hooks]
        all_hooks = [*default_hooks(config, config.model_dir, given, program.params), *given]
        stack.enter_context(_listening(all_hooks, listeners))
        stack.enter_context(program.initial_weights(checkpoint))
        with TrainLoop(
            StepGraph(train_op, loss, inputs),
            store,
            config,
            all_hooks,
            scaffold=spec.scaffold,
            steps=_whole(steps),
            max_steps=_whole(max_steps),
            max_epochs=1,
            setup_ops=summaries.initializers,
            warn_once=program.warn_once,
        ) as loop:
            for _ in loop.epochs():
                for _ in loop.steps():
                    loop.run()
        if loop.loss is None and loop.input_ended and not loop.resumed_input:
            console.warn(f"Training made no steps: {NO_DATA}")


def _summarize_loss(loss: tf.Tensor) -> None:
    """Adds a summary tagged "loss", unless model_fn has made one in either form."""
    for summary in v1.get_collection(v1.GraphKeys.SUMMARIES):
        if summary.op.inputs and _is_loss_tag(summary.op.inputs[0]):
            return
    scopes = (
        written.op.name.partition("/write_summary")[0]
        for written in v1.summary.all_v2_summary_ops()
    )
    if not any(re.fullmatch(r"loss(_\d+)?", scope) for scope in scopes):
        # tf.compat.v1.summary.scalar would tag it "loss_1" if any op were named "loss".
        v1.add_to_collection(
            v1.GraphKeys.SUMMARIES, tf.raw_ops.ScalarSummary(tags="loss", values=loss)
        )


def _is_loss_tag(tag: tf.Tensor) -> bool:
    return tag.op.type == "Const" and tag.op.get_attr("value").string_val == [b"loss"]


def _whole(limit: float | None) -> int | None:
    return None if limit is None or math.isinf(limit) else math.ceil(limit)


def _saved_step(checkpoint: str) -> int:
    try:
        return int(reader.variable_value(checkpoint, v1.GraphKeys.GLOBAL_STEP))
    except tf.errors.NotFoundError:
        return layout.step_of(checkpoint) or 0


def _require_one_process(config: RunConfig) -> None:
    if config.master or not config.is_chief or config.train_distribute is not None:
        cause = "train_distribute is set" if config.train_distribute else "TF_CONFIG has a cluster"
        raise NotImplementedError(f"{cause}, but training runs in one process only. Unset it.")


@contextlib.contextmanager
def _listening(
    hooks: Sequence[Any], listeners: Sequence[v1.train.CheckpointSaverListener]
) -> Iterator[None]:
    """Lends `listeners` to the hook that saves."""
    savers = [h for h in hooks if isinstance(h, CheckpointHook | v1.train.CheckpointSaverHook)]
    if listeners and not savers:
        raise ValueError(
            "saving_listeners were given, but no checkpoints are saved. Set save_checkpoints_steps "
            "or save_checkpoints_secs in RunConfig."
        )
    with contextlib.ExitStack() as stack:
        if listeners and isinstance(savers[0], CheckpointHook):
            stack.callback(setattr, savers[0], "listeners", savers[0].listeners)
            savers[0].listeners += tuple(listeners)
        elif listeners:
            stack.callback(tf_private.add_saver_listeners(savers[0], listeners))
        yield
