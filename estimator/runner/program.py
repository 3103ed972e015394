"""What training, evaluation, prediction and export need from an Estimator."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator.checkpoints.warm_start import WarmStartSettings, warm_started
from estimator.config import RunConfig
from estimator.graphs import model
from estimator.graphs.batches import Batch
from estimator.spec import EstimatorSpec, ModeKeys
from hooks import console

_NEEDED = {ModeKeys.TRAIN: "train_op", ModeKeys.EVAL: "loss"}


@dataclasses.dataclass(frozen=True)
class Program:
    """The user's functions, with their arguments bound."""

    config: RunConfig
    params: Any
    warm_start: WarmStartSettings | None
    create_global_step: Callable[[tf.Graph], tf.Variable]
    read_input: Callable[[Callable[..., Any], str], Batch]
    call_model_fn: Callable[[Any, Any, str], EstimatorSpec]
    warned: set[str]

    @contextlib.contextmanager
    def new_graph(self) -> Iterator[tf.Graph]:
        with model.new_graph(self.config) as graph:
            self.create_global_step(graph)
            yield graph

    def build(self, features: Any, labels: Any, mode: str) -> model.Model:
        built = model.run_model_fn(
            lambda: self.call_model_fn(features, labels, mode), mode, self.config
        )
        spec = built.spec
        missing = (
            [f for f in ("loss", _NEEDED[mode]) if getattr(spec, f) is None]
            if mode in _NEEDED
            else []
        )
        if mode == ModeKeys.PREDICT and isinstance(spec.predictions, dict) and not spec.predictions:
            missing = [] if spec.export_outputs else ["predictions"]
        if missing:
            raise ValueError(
                f"model_fn was called in mode {mode!r}, but returned a spec for mode "
                f"{spec.mode!r} with no {missing[0]}. Pass on the mode that it is given."
            )
        return built

    def initial_weights(self, checkpoint: str | None) -> contextlib.AbstractContextManager[None]:
        """Applies the warm start, if there is no checkpoint. Open the session inside the block."""
        if checkpoint is None and self.warm_start is not None:
            return warm_started(self.warm_start)
        return contextlib.nullcontext()

    def warn_once(self, message: str) -> None:
        """Keeps a loop around train() from repeating a warning."""
        if message not in self.warned:
            self.warned.add(message)
            console.warn(message)
