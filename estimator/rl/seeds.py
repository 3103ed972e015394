"""Separate streams of random numbers for training and evaluation, all from the run's one seed."""

from __future__ import annotations

import numpy as np

TRAINING, VALIDATION, EVALUATION = range(3)


def stream(seed: int | None, purpose: int, *position: int) -> np.random.Generator:
    """The same arguments give the same numbers, so a resume has no generator to restore."""
    entropy = None if seed is None else int(seed) % 2**64
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(purpose, *position)))


def for_reset(seed: int | None, random: np.random.Generator) -> int | None:
    """Without a seed for the run, an environment keeps the generator that its owner gave it."""
    return None if seed is None else int(random.integers(2**32))
