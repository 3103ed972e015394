"""model_zoo.tabular: reading tables as people save them, and the job around the model."""

import csv
import io
import json
import random
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

import estimator
from model_zoo.tabular import cells, feeding, inference, job, predictions
from model_zoo.tabular.schema import Options
from model_zoo.tabular.table import open_table
from tests.support import python

HEADER = ["city", "size m²", "income", "kind", "price"]


def houses(count):
    draws = random.Random(0)
    for index in range(count):
        city = draws.choice(["Köln", "Paris, TX", 'The "Hague"'])
        size = round(draws.uniform(20, 200), 2)
        income = "" if index % 9 == 4 else draws.randrange(900, 90000)
        kind = "=big" if size > 140 else "mid" if size > 80 else "007"
        yield [city, size, income, kind, round(1000 * size + 50000 * (city == "Köln"), 1)]


def text_of(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def numbers_as(spell):
    return [[cell if isinstance(cell, str) else spell(cell) for cell in row] for row in houses(30)]


def read(tmp_path, content, label="price", **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = open_table(str(path), [label], options.get("encoding"))
    schema, reader = inference.infer(table, label, Options(**options))
    return schema, [example.values for example in reader]


CLEAN = text_of(houses(30))
GERMAN = str.maketrans(",.", ".,")
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": text_of(houses(30), lineterminator="\r\n").encode("cp1252"),
    "excel's unicode text": text_of(houses(30), delimiter="\t").encode("utf-16"),
    "decimal commas": text_of(numbers_as(lambda n: f"{n:,}".translate(GERMAN)), delimiter=";"),
    "thousands and currency": text_of(numbers_as(lambda n: f"${n:,}")),
    "title": "sep=,\nHouses by price,,,,\nprice\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,\n\n"),
    "spaces": text_of([[f" {cell} " for cell in row] for row in houses(30)]),
    "missing as a word": CLEAN.replace(",,", ",N/A,"),
    "another order": text_of([row[::-1] for row in houses(30)], HEADER[::-1]),
    "a row with no label": CLEAN + "Rome,1,2,mid,\n",
    "a repeated header": CLEAN + text_of([]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(way, tmp_path):
    np.testing.assert_equal(read(tmp_path, SAVED[way]), read(tmp_path, CLEAN))


def test_columns_get_their_kinds(tmp_path):
    rows = [[i, f"r{i}", f"2024-01-{i + 1:02}", f"0{i % 3}", i % 7, i % 3 * 1.0] for i in range(25)]
    schema, values = read(tmp_path, text_of(rows, ["n", "id", "day", "zip", "x", "y"]), "y")
    assert [(c.name, c.vocabulary) for c in schema.features] == [
        ("x", None),
        ("zip", ["00", "01", "02"]),
    ]
    assert schema.label.vocabulary == ["0", "1", "2"]
    assert values[5] == [5.0, "02", "2"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x;price\n1.234;1\n5;2\n", r"line 2: '1.234' in 'x' could be 1.234 or 1234.*--decimal"),
        ('x,price\n"1,234",1\n5,2\n', r"line 2: '1,234' in 'x' could be"),
        ("x;price\n1,5;1\n2.5;2\n", r"line 3: 'x' has '2.5', but line 2 has '1,5'"),
        (CLEAN + "Rome,big,2,mid,3\n", r"line 32: 'big' is not a number.*--missing='big'"),
        (CLEAN + "Rome,1,5,2,mid,3\n", r"line 32 has 6 cell\(s\), and the header has 5"),
        (CLEAN + 'Rome,1,2,"mid,3\n', r"line 32 is not valid CSV"),
        (CLEAN + "Total,1,2,,3\n", r"line 32 starts with 'Total'"),
        (CLEAN + "Rome,1e99,2,mid,3\n", r"line 32: '1e99' in 'size m²' is too large"),
        (CLEAN.encode() + "Zürich,1,2,mid,3\n".encode("cp1252"), r"line 32 has the bytes"),
        (CLEAN.replace("price", "prices"), r"no column 'price'.*Did you mean 'prices'"),
        (CLEAN.replace("kind", "city"), r"2 columns 'city'"),
        ("x,price\n1,yes\n2,Yes\n", r"line 3 has the class 'Yes', and line 2 has 'yes'"),
        ("x,price\n1,5\n3,5\n", r"the same in every row"),
        ("x,price\n", r"no row with a value"),
        ("", r"is empty"),
        (b"PK\x03\x04", r"is a workbook"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_doubtful_file_gets_the_line_the_value_and_the_fix(content, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        read(tmp_path, content)


def test_flags_settle_what_a_file_leaves_open(tmp_path):
    content = "x;code;price\n1.234;1;1\nlost;2;2\n".encode("cp1250")
    flags = {"decimal": ",", "missing": ["lost"], "categorical": ["code"], "task": "regression"}
    _, values = read(tmp_path, content, encoding="cp1250", **flags)
    np.testing.assert_equal(values, [["1", 1234, 1], ["2", np.nan, 2]])


@pytest.mark.parametrize(
    ("cell", "value"),
    [("(1,200.50)", -1200.5), ("\u22123", -3), ("12%", 0.12), ("1 200 €", 1200), ("1,2", None)],
)
def test_a_number_is_read_as_it_is_written(cell, value):
    assert cells.number(cell, ".") == value


def test_text_that_a_spreadsheet_would_run_or_change_gets_an_apostrophe():
    for cell in "=1+1", "+a", "-a", "@a", "007", "1E5", "3-4":
        assert predictions.as_text(cell) == f"'{cell}"
    for cell in "a=1", "-3.5", "7", "2024-01-02":
        assert predictions.as_text(cell) == cell


def test_the_held_out_rows_are_a_share_of_every_stretch_and_no_training_row():
    held, rest = (list(feeding.part(range(1000), 0.2, 1, flag)) for flag in (True, False))
    assert sorted(held + rest) == list(range(1000))
    assert [row // 5 for row in held] == list(range(200))


def test_reading_and_shuffling_ten_times_the_rows_takes_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(feeding, "_CELLS_IN_MEMORY", 500)
    peaks = []
    for count in 1100, 11000:
        path = tmp_path / "sorted.csv"
        path.write_text(text_of([[i % 1009, i] for i in range(count)], ["x", "y"]))
        tracemalloc.start()
        schema, reader = inference.infer(open_table(str(path), ["y"]), "y", Options())
        paths = feeding.write_shuffled(reader, schema, str(tmp_path / "rows"), 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    first_labels = np.loadtxt(paths[0], delimiter=",")[:100, 1]
    assert first_labels.min() < 1000 and first_labels.max() > 10000


def rows_in(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_classifies_writes_safe_predictions_and_exports(tmp_path):
    (tmp_path / "houses.csv").write_text(text_of(sorted(houses(500), key=lambda row: row[3])))
    flags = ["--train_csv=houses.csv", "--label=kind", "--seed=1"]
    done = python("-m", "model_zoo.tabular", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "deprecated" not in done.stderr and "left out" not in done.stderr
    result = json.loads(done.stdout)
    assert result["accuracy"] > 0.9 and result["eval_rows"] == 100

    rows = rows_in(tmp_path / result["predictions_csv"])
    assert {row["prediction"] for row in rows} == {"'=big", "mid", "'007"}
    right = np.mean([row["prediction"] == row["kind"] for row in rows])
    assert right == pytest.approx(result["accuracy"])

    loaded = tf.saved_model.load(str(tmp_path / result["export_dir"]))
    numbers = {"size_m_": 190, "income": np.nan, "price": 190000}
    inputs = {name: tf.constant([value], tf.float64) for name, value in numbers.items()}
    found = loaded.signatures["serving_default"](city=tf.constant(["Rome"]), **inputs)
    assert found["classes"] == b"=big"


def test_a_regression_evaluates_on_one_file_and_predicts_another(tmp_path):
    train, test, new = (str(tmp_path / f"{name}.csv") for name in ("train", "test", "new"))
    for path, content in {
        train: text_of(list(houses(400))[30:]),
        test: SAVED["decimal commas"],
        new: "kind;income;size m²;city\nmid;;100,5;Köln\n",
    }.items():
        with open(path, "w", encoding="utf-8") as file:
            file.write(content)
    config = estimator.RunConfig(model_dir=str(tmp_path / "run"), tf_random_seed=1)
    result = job.run(job.Settings(train, "price", eval_csv=test, max_steps=200), Options(), config)
    errors = [
        float(r["prediction"]) - float(r["price"]) for r in rows_in(result["predictions_csv"])
    ]
    assert result["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-3)
    assert result["rmse"] < 6000  # The prices' deviation is over 50,000.

    result = job.run(job.Settings(None, None, predict_csv=new, mode="predict"), Options(), config)
    (row,) = rows_in(result["predictions_csv"])
    assert float(row["prediction"]) == pytest.approx(150500, rel=0.1)

    with pytest.raises(ValueError, match="holds a model of other data"):
        job.run(job.Settings(test, "price"), Options(), config)
    with pytest.raises(ValueError, match="is a folder or an input"):
        job.run(job.Settings(train, "price", predictions_csv=train), Options(), config)
