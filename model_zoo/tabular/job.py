"""Trains on a table, evaluates, writes predictions and exports, as the flags say."""

from __future__ import annotations

import dataclasses
import math
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import logging

import estimator
from model_zoo.tabular import feeding, inference, model, predictions
from model_zoo.tabular.examples import Example, Reader
from model_zoo.tabular.schema import Options, Schema
from model_zoo.tabular.table import open_table


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each is a flag of the same name."""

    train_csv: str | None
    label: str | None
    eval_csv: str | None = None
    predict_csv: str | None = None
    predictions_csv: str | None = None
    mode: str = "train"
    eval_fraction: float = 0.2
    max_steps: int | None = None
    batch_size: int = 64
    learning_rate: float = 0.01


@dataclasses.dataclass(frozen=True)
class _Rows:
    """Some of a reader's examples, to be read any number of times."""

    reader: Reader
    read: Callable[[], Iterable[Example]]

    def count(self, purpose: str, fix: str) -> int:
        """Reads them all, so that a bad cell is found before training and not after it."""
        found = sum(1 for _ in self.read())
        if not found:
            raise ValueError(f"{self.reader.table.path} leaves no row to {purpose}. {fix}")
        return found


def run(settings: Settings, options: Options, config: estimator.RunConfig) -> dict[str, Any]:
    """Returns the metrics, and where the outputs are."""
    folder, seed, mode = Path(config.model_dir), config.tf_random_seed or 0, settings.mode
    output = settings.predictions_csv or str(folder / "predictions.csv")
    _check_output(output, settings)
    schema, source = _schema(settings, options, folder)
    share = 0.0 if settings.eval_csv else settings.eval_fraction

    def part(reader: Reader, held_out: bool) -> _Rows:
        return _Rows(reader, lambda: feeding.part(reader, share, seed, held_out))

    test = _rows_of(settings.eval_csv, schema, options, with_label=True)
    test = test or (part(source, held_out=True) if source else None)
    asked = _rows_of(settings.predict_csv, schema, options, with_label=False)
    if mode != "export" and not (test or (mode == "predict" and asked)):
        raise ValueError(f"--mode={mode} has no rows to read. Pass --eval_csv or --predict_csv.")
    tested = test.count("evaluate on", "Add rows, or raise --eval_fraction.") if test else 0
    if asked:
        asked.count("predict", "Add rows below its header.")

    trained = schema.rows - (0 if settings.eval_csv else tested)
    steps = settings.max_steps or _default_steps(trained, settings.batch_size)
    made = model.build(schema, config, settings.learning_rate, steps)
    if mode == "train" and source:
        _keep_schema(schema, folder, made)
        _train(made, part(source, held_out=False), schema, settings.batch_size, steps, seed)
    elif made.latest_checkpoint() is None:
        raise ValueError(f"{folder} has no checkpoint. Run with --mode=train first.")

    result: dict[str, Any] = {"task": "classification" if schema.label.vocabulary else "regression"}
    if test:
        result |= {**_evaluate(made, test, schema), "eval_rows": tested}
    if mode in ("train", "predict") and (rows := asked or test):
        predictor = made.predictor(lambda: model.receiver(schema))
        predictions.write(output, predictor, schema, rows.reader, rows.read())
        result["predictions_csv"] = output
    if mode in ("train", "export"):
        exported = made.export_saved_model(folder / "export/final", lambda: model.receiver(schema))
        result["export_dir"] = os.fsdecode(exported)
    return result


def _check_output(output: str, settings: Settings) -> None:
    inputs = filter(None, (settings.train_csv, settings.eval_csv, settings.predict_csv))
    if os.path.isdir(output) or os.path.realpath(output) in map(os.path.realpath, inputs):
        raise ValueError(f"{output} is a folder or an input. Name a new file in --predictions_csv.")


def _schema(settings: Settings, options: Options, folder: Path) -> tuple[Schema, Reader | None]:
    """Returns the schema, and the reader of --train_csv if that is given."""
    if settings.mode != "train":
        if not (folder / "table.json").exists():
            raise ValueError(f"{folder} has no trained model. Run with --mode=train first.")
        schema = Schema.from_json((folder / "table.json").read_text("utf-8"))
        rows = _rows_of(settings.train_csv, schema, options, with_label=True)
        return schema, rows.reader if rows else None
    if not (settings.train_csv and settings.label):
        raise ValueError("Training needs --train_csv=FILE and --label=COLUMN.")
    table = open_table(settings.train_csv, [settings.label], options.encoding)
    schema, reader = inference.infer(table, settings.label, options)
    for title, is_number in ("Numbers", True), ("Categories", False):
        names = [column.name for column in schema.features if column.is_number == is_number]
        logging.info("%s (%d): %.500s", title, len(names), ", ".join(names))
    logging.info("Label %r: %.500s", schema.label.name, schema.label.vocabulary or "a quantity")
    return schema, reader


def _rows_of(path: str | None, schema: Schema, options: Options, with_label: bool) -> _Rows | None:
    if path is None:
        return None
    table = open_table(path, [column.name for column in schema.features], options.encoding)
    reader = Reader(table, schema.features, schema.label if with_label else None, options)
    return _Rows(reader, lambda: reader)


def _keep_schema(schema: Schema, folder: Path, made: estimator.Estimator) -> None:
    path, text = folder / "table.json", schema.to_json()
    if made.latest_checkpoint() is None:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    elif not path.exists() or path.read_text("utf-8") != text:
        raise ValueError(
            f"{folder} holds a model of other data, or of other column flags. Give a new "
            "--model_dir, or delete that one to train afresh."
        )


def _default_steps(rows: int, batch_size: int) -> int:
    """Returns ten passes, within bounds that suit tiny tables and huge ones."""
    one_pass = math.ceil(rows / batch_size)
    return max(300, one_pass, min(10 * one_pass, 20_000))


def _paired(schema: Schema, columns: tf.data.Dataset) -> tf.data.Dataset:
    return columns.map(lambda *raw: (model.features_of(schema, raw[:-1]), raw[-1]))


def _train(
    made: estimator.Estimator, rows: _Rows, schema: Schema, batch_size: int, steps: int, seed: int
) -> None:
    scratch = os.path.join(made.model_dir, "shuffled_rows")
    try:
        paths = feeding.write_shuffled(rows.read(), schema, scratch, seed)
        if not paths:
            raise ValueError("No row is left to train on. Add rows, or lower --eval_fraction.")
        made.train(
            lambda: _paired(schema, feeding.training_batches(paths, schema, batch_size)),
            max_steps=steps,
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _evaluate(made: estimator.Estimator, rows: _Rows, schema: Schema) -> dict[str, Any]:
    found = made.evaluate(lambda: _paired(schema, feeding.one_pass(rows.read, schema)))
    metrics = {name: value.item() for name, value in found.items()}
    if schema.label.vocabulary is None:
        metrics["average_loss"] *= schema.label.deviation**2
        metrics["rmse"] = math.sqrt(metrics["average_loss"])
    metrics["loss"] = metrics["average_loss"]  # The mean over rows, not over uneven batches.
    return metrics
