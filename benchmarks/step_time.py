"""Six realistic programs beside tf.estimator 2.15: step time, start-up, memory and losses.

It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics
import sys
import tempfile
from typing import Any

from environments import python_215
from rounds import Rounds, spread
from workload_process import STEPS, Run, answer, difference

TUNED = {"steps_per_loop": 100, "jit_compile": "auto"}
SETTINGS = {"2.15": {}, "default": {}, "tuned": TUNED, "bfloat16": {"precision": "bfloat16"}}
# The least that 2.15's time must be of ours.
TARGETS = {
    "census": {"default": 5, "tuned": 8},
    "ctr": {"default": 1.8, "tuned": 2},
    "transformer": {"default": 1, "tuned": 1.25, "bfloat16": 1.6},
    "lstm": {"default": 1.5, "tuned": 2},
    "resnet": {"default": 1.1, "tuned": 1.1, "bfloat16": 1.7},
    "small": {"default": 3, "tuned": 4},
}
_MOST_MEMORY, _ROUNDING, _FIRST_STEPS = 1.1, 1e-4, 5
_RACE_STEPS = 54  # Enough for "auto" to try XLA, and to choose.


def _python(side: str) -> str:
    return python_215() if side == "2.15" else sys.executable


def _judge(rounds: Rounds, name: str, line: str, met: bool) -> None:
    print(f"  {line}{'' if met else '  MISSED'}", flush=True)
    rounds.missed += [] if met else [f"{name}: {line}"]


def _time_steps(rounds: Rounds, name: str, data: str, sides: list[str]) -> None:
    """Each side is one call of train(), which waits at every save for its next turn."""
    with contextlib.ExitStack() as stack:
        runs = {}
        for side in sides:
            given = {"name": name, "steps": STEPS[name], "settings": SETTINGS[side]}
            runs[side] = stack.enter_context(Run(_python(side), "in_turns", data, **given))
        for run in runs.values():
            run.read()
        for side, run in runs.items():
            for _ in range(1 + (_RACE_STEPS // STEPS[name] + 1) * (side == "tuned")):
                run.turn()
        rounds.measure(f"{name}, ms a step", {side: run.turn for side, run in runs.items()})
        for side in sides[1:]:
            rounds.compare("2.15", side, TARGETS[name][side])
        old, ours = runs["2.15"].finish(), runs["default"].finish()
    memory = ", ".join(
        f"{side} {end['peak']:,.0f} ({end['imported']:,.0f} imported, {end['mapped']:,.0f} mapped)"
        for side, end in (("2.15", old), ("default", ours))
    )
    ratio = ours["peak"] / old["peak"]
    _judge(rounds, name, f"peak MB: {memory}; {ratio:.2f} times", ratio <= _MOST_MEMORY)
    print(f"  loss at step {old['step']:,}: 2.15 {old['loss']:.6g}, default {ours['loss']:.6g}")


def _time_start(rounds: Rounds, name: str, data: str, count: int) -> None:
    """Each start is a new process."""
    starts: dict[str, list[Any]] = {"2.15": [], "default": []}
    for side in [*starts] * count:
        starts[side].append(
            answer(_python(side), "first_steps", data, name=name, steps=_FIRST_STEPS)
        )
    for title, with_imports in ("from train()", False), ("with the imports", True):
        old, ours = (
            [each["ends"][0] + with_imports * each["before_train"] for each in side]
            for side in starts.values()
        )
        line = f"seconds to the first step, {title}: 2.15 {spread(old)}, default {spread(ours)}"
        _judge(rounds, name, line, statistics.median(ours) <= statistics.median(old))
    gap = difference(starts["default"][0]["losses"], starts["2.15"][0]["losses"])
    _judge(rounds, name, f"the first {_FIRST_STEPS} losses differ by {gap:.1e}", gap <= _ROUNDING)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--starts", type=int, default=1, help="new processes for each side")
    parser.add_argument("--workloads", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    options = parser.parse_args()
    rounds = Rounds(options.rounds)
    with tempfile.TemporaryDirectory() as data:
        answer(python_215(), "write_data", data)
        lowers = answer(sys.executable, "machine", data)["bfloat16"]
        if not lowers:
            print("bfloat16 is not measured: this CPU lacks its instructions.")
        for name in options.workloads:
            sides = ["2.15", *(side for side in TARGETS[name] if lowers or side != "bfloat16")]
            _time_steps(rounds, name, data, sides)
            if options.starts:
                _time_start(rounds, name, data, options.starts)
    print(f"{len(rounds.missed)} target(s) missed.")
    return int(bool(rounds.missed))


if __name__ == "__main__":
    sys.exit(main())
