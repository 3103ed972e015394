"""The exporter that keeps copies of the best checkpoints by a metric."""

from __future__ import annotations

import math
import os
from typing import Any

from estimator import files
from estimator.checkpoints import journal, layout
from estimator.runner.exporters import Exporter, Result, check_keep
from hooks import console

SCORES_FILE = "best.json"


class BestCheckpointExporter(Exporter):
    """Keeps the `checkpoints_to_keep` checkpoints with the lowest or highest `metric`.

    They go to model_dir/export/<name>, which as a `checkpoint_path` or `warm_start_from` means the
    best of them. Their scores are kept beside them, so a restart forgets nothing.
    """

    def __init__(
        self,
        name: str = "best_checkpoints",
        *,
        metric: str = "loss",
        mode: str = "min",
        checkpoints_to_keep: int = 1,
    ) -> None:
        if mode not in ("min", "max"):
            raise ValueError(f'mode must be "min" or "max"; got {mode!r}.')
        check_keep("checkpoints_to_keep", checkpoints_to_keep)
        self._name, self._metric, self._mode, self._keep = name, metric, mode, checkpoints_to_keep

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str,
        eval_result: Result,
        is_the_final_export: bool,
    ) -> str | None:
        if self._metric not in eval_result:
            raise ValueError(
                f"BestCheckpointExporter watches {self._metric!r}, but the evaluation reports "
                f"{sorted(eval_result)}. Set metric to one of those."
            )
        directory = os.fsdecode(export_path)
        source, name = os.path.split(checkpoint_path)
        score = float(eval_result[self._metric])
        journal.recover(directory)
        scores = self._saved_scores(directory)
        if math.isnan(score) or scores.get(name) == score:
            return None
        entries = {**scores, name: score}
        sign = 1 if self._mode == "min" else -1
        ranked = sorted(entries, key=lambda entry: sign * entries[entry])[: self._keep]
        if name not in ranked:
            return None

        with journal.transaction(directory) as change:
            for member in layout.group_files(source)[name]:
                files.gfile.copy(os.path.join(source, member), os.path.join(change.staging, member))
            kept = {entry: entries[entry] for entry in ranked}
            record = files.to_json({"metric": self._metric, "mode": self._mode, "scores": kept})
            files.write_bytes(os.path.join(change.staging, SCORES_FILE), record)
            listing = layout.Listing(tuple(reversed(ranked)))
            files.write_bytes(os.path.join(change.staging, layout.LISTING), listing.encode())
            here = layout.group_files(directory)
            for dropped in {name, *(set(entries) - set(ranked))}:
                change.deletions.update(here.get(dropped, ()))
        place = ranked.index(name) + 1
        console.info(f"Kept {name} in {directory}: number {place} by {self._metric} = {score:.6g}.")
        return os.path.join(directory, name)

    def _saved_scores(self, directory: str) -> dict[str, float]:
        record = files.read_json(os.path.join(directory, SCORES_FILE))
        if record is None:
            return {}
        if (record["metric"], record["mode"]) != (self._metric, self._mode):
            raise ValueError(
                f"{directory} holds the best checkpoints by {record['mode']} {record['metric']!r}, "
                f"not by {self._mode} {self._metric!r}. Give this exporter another name."
            )
        here = layout.group_files(directory)
        return {name: score for name, score in record["scores"].items() if name in here}
