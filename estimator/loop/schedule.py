"""Keeps a run's hooks in phase order, and knows when each last fired and what state it has."""

from __future__ import annotations

import collections
import copy
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorflow.compat import v1

from estimator import files
from hooks import CheckpointHook, Hook, LoopState, Moment, Phase
from hooks.triggers import Horizon, horizon, watched_metrics


def _phase(hook: v1.train.SessionRunHook) -> Phase:
    return hook.phase if isinstance(hook, Hook) else Phase.USER


class Schedule:
    """`all` holds every hook once, and `ours` those that are a hooks.Hook."""

    def __init__(self, hooks: Sequence[v1.train.SessionRunHook]) -> None:
        self.all = sorted({id(hook): hook for hook in hooks}.values(), key=_phase)
        self.ours = [hook for hook in self.all if isinstance(hook, Hook)]
        self._fetching = [
            index for index, hook in enumerate(self.ours) if type(hook).fetches is not Hook.fetches
        ]
        self._last: list[Moment] = []
        self.quiet_until = Horizon(batches=0)  # No hook is due before it.

    def reset(self, now: Moment) -> None:
        """Counts every trigger from `now`."""
        self._last = [now] * len(self.ours)
        self.quiet_until = Horizon(batches=0)

    def look_ahead(self, now: Moment) -> None:
        """Works out `quiet_until`. Call it whenever hooks have run, as they may change triggers."""
        pairs = zip(self.ours, self._last, strict=True)
        horizons = (horizon(hook.trigger, last, now) for hook, last in pairs)
        self.quiet_until = functools.reduce(Horizon.sooner, horizons, Horizon())

    def requests(self, loop: LoopState, expected: Moment) -> dict[int, v1.train.SessionRunArgs]:
        """Asks the hooks that will be due after the next step what they want computed in it."""
        found = {}
        for index in self._fetching:
            hook = self.ours[index]
            if hook.trigger is not None and hook.trigger.due(self._last[index], expected):
                asked = hook.fetches(loop)
                is_args = isinstance(asked, v1.train.SessionRunArgs)
                found[index] = asked if is_args else v1.train.SessionRunArgs(asked)
        return found

    def due(self, index: int, now: Moment, fetched: Mapping[Any, Any]) -> bool:
        """Says whether a hook fires now, and if so notes that it did."""
        trigger = self.ours[index].trigger
        if trigger is None or not trigger.due(self._last[index], now):
            return False
        if index in self._fetching and index not in fetched:
            return False  # Not foreseen, so its tensors were not computed. It stays due.
        self._last[index] = now
        return True

    def waits_for_epoch(self, index: int, now: Moment) -> bool:
        """Says whether it is the epoch that has just ended which makes a hook due."""
        trigger, last = self.ours[index].trigger, self._last[index]
        if trigger is None or any(watched_metrics(trigger)):  # The epoch's end brings metrics.
            return trigger is not None
        return not trigger.due(last, now._replace(epochs=now.epochs - 1))

    @staticmethod
    def acts_on_weights(hook: Hook) -> bool:
        """Says whether a checkpoint of this step could be out of date once `hook` has run."""
        return Phase.GUARD < hook.phase < Phase.LOG

    def may_change_weights(self, event: str) -> bool:
        return any(
            getattr(type(hook), event) is not getattr(Hook, event)
            for hook in filter(self.acts_on_weights, self.ours)
        )

    def waits_for_saves(self) -> bool:
        """Says whether a listener or a user's hook expects the files to exist in `after_save`."""
        return any(
            bool(hook.listeners)
            if isinstance(hook, CheckpointHook)
            else type(hook).after_save is not Hook.after_save
            and not type(hook).__module__.startswith("estimator.")
            for hook in self.ours
        )

    def _keyed(self) -> Iterator[tuple[str, Hook]]:
        seen: collections.Counter[str] = collections.Counter()
        for hook in self.ours:
            name = type(hook).__name__
            seen[name] += 1
            yield name if seen[name] == 1 else f"{name}#{seen[name]}", hook

    def states(self) -> dict[str, Any]:
        """Returns a snapshot of each hook's state, under its class name."""
        found = {}
        for key, hook in self._keyed():
            if (state := hook.state_dict()) is not None:
                try:
                    found[key] = json.loads(json.dumps(state, default=files.plain_value))
                except (TypeError, ValueError) as error:
                    raise TypeError(f"{key}.state_dict() cannot be saved: {error}.") from None
        return found

    def load_states(self, states: Mapping[str, Any]) -> None:
        for key, hook in self._keyed():
            if key in states:
                hook.load_state_dict(copy.deepcopy(states[key]))
