"""This process's place in a cluster, read from the TF_CONFIG environment variable."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

CHIEF, MASTER, WORKER, PS, EVALUATOR = "chief", "master", "worker", "ps", "evaluator"


@dataclasses.dataclass(frozen=True)
class Task:
    """With no `jobs` it is the only process."""

    jobs: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    type: str = WORKER
    index: int = 0

    @property
    def is_chief(self) -> bool:
        return not self.jobs or self.type in (CHIEF, MASTER)

    def count(self, *types: str) -> int:
        return sum(len(self.jobs.get(job, ())) for job in types)

    @property
    def rank(self) -> int:
        """The task's number among all: the chief first, the parameter servers last."""
        order = sorted(self.jobs, key=lambda job: (job not in (CHIEF, MASTER), job == PS, job))
        return self.count(*order[: order.index(self.type)]) + self.index if self.jobs else 0


def read_tf_config() -> dict[str, Any]:
    text = os.environ.get("TF_CONFIG", "").strip() or "{}"
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise ValueError(f"TF_CONFIG is not JSON ({error}): {text:.300}") from None
    if not isinstance(parsed, dict):
        raise ValueError(f'TF_CONFIG must be an object with "cluster" and "task"; got {text:.300}')
    return parsed


def parse_task(tf_config: Mapping[str, Any]) -> Task:
    """Raises ValueError, naming the field, if the description is wrong."""
    cluster, task = (_section(tf_config, name) for name in ("cluster", "task"))
    jobs = {job: _addresses(job, addresses) for job, addresses in cluster.items()}
    kind, index = task.get("type"), task.get("index")
    if isinstance(index, str) and index.isdigit():
        index = int(index)
    if not jobs:
        if kind not in (None, WORKER) or index not in (None, 0):
            raise ValueError(f'TF_CONFIG: task is {task}, but there is no "cluster". Add one.')
        return Task()

    chiefs = [address for job in (CHIEF, MASTER) for address in jobs.get(job, ())]
    if len(chiefs) != 1:
        raise ValueError(
            f'TF_CONFIG: cluster needs exactly one "chief" (or "master") address; it has '
            f"{len(chiefs)}, in the jobs {sorted(jobs)}."
        )
    if kind != EVALUATOR and (not isinstance(kind, str) or kind not in jobs):
        raise ValueError(
            f"TF_CONFIG: task.type is {kind!r}; it must be one of {sorted({*jobs, EVALUATOR})}."
        )
    if not isinstance(index, int) or index < 0 or (kind != EVALUATOR and index >= len(jobs[kind])):
        last = len(jobs.get(kind, ("",))) - 1
        raise ValueError(
            f"TF_CONFIG: task.index is {index!r}; for {kind!r} it must be 0 to {last}."
        )
    return Task(jobs, kind, index)


def _section(tf_config: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = tf_config.get(name) or {}
    if not isinstance(section, dict):
        raise ValueError(f"TF_CONFIG: {name} must be a JSON object; got {section!r}.")
    return section


def _addresses(job: str, addresses: Any) -> tuple[str, ...]:
    if not isinstance(addresses, list) or not all(isinstance(a, str) for a in addresses):
        raise ValueError(
            f'TF_CONFIG: cluster.{job} must be a list like ["host:2222"]; got {addresses!r}.'
        )
    return tuple(addresses)
