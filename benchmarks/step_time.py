"""Steps a second: ours beside tf.estimator 2.15, Keras 3's fit and a bare prebuilt callable.

It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys

from environments import python_215
from rounds import Rounds, worker

TUNED = {"steps_per_loop": 100, "jit_compile": "auto"}
# The least that default settings and tuned ones must be of 2.15, and tuned ones of Keras.
TARGETS = {
    "small": (2, 4, 1.3),
    "medium": (1, 1.3, 1.1),
    "convolutions": (1, 1, 1),
    "embeddings": (1, 1.3, 1.3),
    "embeddings_adam": (1, 1.3, 1.3),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--models", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    options = parser.parse_args()
    rounds = Rounds(options.rounds)
    with (
        worker(python_215()) as old,
        worker(sys.executable) as ours,
        worker(sys.executable) as keras,
    ):
        for model in options.models:
            sides = {
                "2.15": old("steps_per_second", model),
                "default": ours("steps_per_second", model),
                "bare": ours("bare_steps_per_second", model),
                "tuned": ours("steps_per_second", model, **TUNED),
                "Keras": keras("keras_steps_per_second", model),
            }
            rounds.measure(f"{model}, steps a second", sides)
            pairs = [("default", "2.15"), ("tuned", "2.15"), ("tuned", "Keras")]
            for pair, least in zip(pairs, TARGETS[model], strict=True):
                rounds.compare(*pair, least)
            rounds.compare("default", "bare", 0.9)
    return int(bool(rounds.missed))


if __name__ == "__main__":
    sys.exit(main())
