"""Fills a new session's variables: from a checkpoint if there is one, else from initializers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from estimator import files
from estimator.checkpoints import (
    averages,
    learning_rates,
    mismatch,
    notes,
    reader,
    renumbered,
    vocabularies,
)
from hooks.support import graph_walk

_OPTIONAL = ("estimator_optional_variables",)
_READINESS = ("ready_op", "ready_for_local_init_op", "local_init_op")  # Collections too.
_VOCABULARY_FIX = (
    "Put the old vocabulary back, or warm-start a new model_dir with var_name_to_vocab_info."
)


def mark_optional(variable: tf.Variable) -> None:
    """Lets a checkpoint lack `variable`, which then starts from its initial value."""
    v1.add_to_collection(_OPTIONAL, variable)


class RestoringScaffold:
    """Stands in for the user's Scaffold, so that we restore and TensorFlow's search does not.

    `checkpoint` is called first with each new session. `on_saver` is called once with the Saver,
    while ops can still be added. `saver_options` shape the default Saver.
    """

    init_op = None
    init_feed_dict = None

    def __init__(
        self,
        scaffold: v1.train.Scaffold,
        checkpoint: Callable[[v1.Session], str | None],
        on_saver: Callable[[v1.train.Saver], None] = lambda saver: None,
        **saver_options: Any,
    ) -> None:
        self._scaffold = scaffold
        self._checkpoint, self._on_saver = checkpoint, on_saver
        self._fallback_saver: v1.train.Saver | None = None
        self._saver: Any = None
        self._default_saver = None
        if scaffold.saver is None and not v1.get_collection(v1.GraphKeys.SAVERS):
            self._default_saver = v1.train.Saver(
                sharded=True,
                allow_empty=True,
                defer_build=True,
                save_relative_paths=True,
                **saver_options,
            )
            v1.add_to_collection(v1.GraphKeys.SAVERS, self._default_saver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scaffold, name)

    def finalize(self) -> None:
        if self._saver is None:
            self.build_savers()
        own = any(
            getattr(self._scaffold, n) is not None or v1.get_collection(n) for n in _READINESS
        )
        # The default local_init_op leaves nothing for a second check to find. That check would add
        # an op for each variable, and a session takes tens of milliseconds over each new run.
        checks = v1.get_collection_ref(v1.GraphKeys.READY_OP)
        checks += [] if own else [tf.constant([], tf.string)]
        self._scaffold.finalize()
        if not own:
            checks[:] = [self._scaffold.ready_for_local_init_op]
            self.ready_op = checks[0]

    def build_savers(self) -> v1.train.Saver:
        """Adds the ops that `restore` needs. Call it once every variable exists."""
        self._optional = v1.get_collection(_OPTIONAL)
        if self._optional and self._default_saver is not None:
            optional = set(map(id, self._optional))
            everything = v1.global_variables() + v1.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS)
            required = [saved for saved in everything if id(saved) not in optional]
            self._fallback_saver = v1.train.Saver(required, sharded=True, name="restore_required")
        self._saver = self._scaffold.saver or v1.get_collection(v1.GraphKeys.SAVERS)[0]
        if isinstance(self._saver, v1.train.Saver):
            self._saver.build()
        self._on_saver(self._saver)
        return self._saver

    def init_fn(self, session: v1.Session) -> None:
        prefix = self._checkpoint(session)
        if prefix is not None:
            self.restore(session, prefix)
            return
        session.run(self._scaffold.init_op, self._scaffold.init_feed_dict)
        if self._scaffold.init_fn:
            self._scaffold.init_fn(session)

    def restore(self, session: v1.Session, prefix: str) -> None:
        graph, saver = session.graph, self._scaffold.saver or self._saver
        source, saved = notes.Notes(prefix), reader.variable_shapes(prefix)
        if self._optional:
            session.run([variable.initializer for variable in self._optional])
            present = [variable for variable in self._optional if variable.op.name in saved]
            if self._fallback_saver is not None and len(present) < len(self._optional):
                saver = self._fallback_saver
                for variable in present:
                    value = reader.variable_value(prefix, variable.op.name)
                    session.run(variable.initializer, {variable.initializer.inputs[1]: value})
        wanted = mismatch.wanted_by(saver, graph)
        keys = {key: key for key in wanted} | renumbered.keys(graph, wanted, saved)
        mismatch.check(prefix, {keys[key]: want for key, want in wanted.items()})
        vocabularies.check(graph, source, keys.get, _VOCABULARY_FIX)
        averaged = averages.in_checkpoint(source, saved, graph)
        keys = {key: averaged.get(theirs, theirs) for key, theirs in keys.items()}
        if initializers := graph.get_collection("saved_model_initializers"):
            session.run(initializers)  # The tables of a model that tf.saved_model.load brought in.
        with files.glob_safe(prefix) as readable:
            _restore(saver, session, readable, keys)
        learning_rates.apply_changes(session, source)


def _restore(saver: Any, session: v1.Session, prefix: str, keys: Mapping[str, str]) -> None:
    """Has `saver` read each of its keys from the one that `keys` gives for it."""
    if all(ours == theirs for ours, theirs in keys.items()):
        saver.restore(session, prefix)
        return
    restore = session.graph.as_graph_element(saver.saver_def.restore_op_name)
    feeds = {
        op.inputs[1]: [keys[key.decode()] for key in mismatch.constant_value(op.inputs[1])]
        for op in graph_walk.ancestors([restore])
        if op.type == "RestoreV2"
    }
    session.run(restore, {**feeds, saver.saver_def.filename_tensor_name: prefix})
