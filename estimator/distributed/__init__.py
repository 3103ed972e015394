"""Training across the processes that TF_CONFIG describes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from estimator.config import RunConfig
from estimator.loop.plan import Plan
from estimator.loop.team import Team, owning_directory


@contextlib.contextmanager
def join(config: RunConfig, plan: Plan) -> Iterator[Team]:
    """Yields this process's part in one run of the loop."""
    if config.master or not config.is_chief or config.train_distribute is not None:
        cause = "train_distribute is set" if config.train_distribute else "TF_CONFIG has a cluster"
        raise NotImplementedError(f"{cause}, but training runs in one process only. Unset it.")
    with owning_directory(config) as store:
        yield Team(config, store)
