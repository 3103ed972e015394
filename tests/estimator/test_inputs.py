"""numpy_input_fn and pandas_input_fn."""

import hypothesis
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import strategies as st
from tensorflow.compat import v1

from estimator.inputs import numpy_input_fn, pandas_input_fn


def batches(input_fn):
    with tf.Graph().as_default():
        v1.set_random_seed(1)
        batch, found = input_fn(), []
        with v1.train.MonitoredSession() as session:
            while True:
                found.append(session.run(batch))
    return found


@hypothesis.settings(max_examples=20)
@hypothesis.given(st.integers(0, 9), st.integers(1, 5), st.integers(0, 3), st.booleans())
def test_each_epoch_holds_each_row_once_with_its_label(rows, size, epochs, shuffle):
    x = np.arange(rows)
    found = batches(numpy_input_fn({"x": x}, -x, size, epochs, shuffle))
    assert all(len(y) == size for _, y in found[:-1])
    assert all((features["x"] == -y).all() for features, y in found)
    order = np.array([n for features, _ in found for n in features["x"]]).reshape(epochs, rows)
    assert ((np.sort(order) if shuffle else order) == x).all()


def test_each_epoch_is_shuffled_anew():
    first, second = batches(numpy_input_fn(np.arange(50), None, 50, 2, True))
    assert first.tolist() != second.tolist() != sorted(second)


@pytest.mark.parametrize("rows", [2, 200_000])
def test_pandas_columns_keep_their_types_and_text_becomes_bytes(rows):
    frame = pd.DataFrame(
        {
            "str": ["é", "b"],
            "object": pd.Series(["é", "b"], dtype=object),
            "category": pd.Categorical(["é", "b"]),
            "nullable": pd.array([1, 2], "Int32"),
            "float": pd.array([0.5, None], "Float32"),
            "flag": [True, False],
        }
    ).iloc[np.arange(rows) % 2]
    ((features, labels),) = batches(pandas_input_fn(frame, frame[["flag"]], rows, shuffle=False))
    for name in ("str", "object", "category"):
        assert features[name][:2].tolist() == ["é".encode(), b"b"]
    assert [features[n].dtype.name for n in ("nullable", "float")] == ["int32", "float32"]
    assert np.isnan(features["float"][1]) and labels["flag"][:2].tolist() == [True, False]


@pytest.mark.parametrize(
    ("column", "error", "words"),
    [
        (["a", None], ValueError, r"x\['c'\] has 1 missing values, the first at index.*1.*fillna"),
        (["a", 2], TypeError, r"x\['c'\].*only numbers or only text"),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]), TypeError, r"x\['c'\] has dtype datetime"),
    ],
)
def test_a_column_that_cannot_be_a_tensor_is_named(column, error, words):
    with pytest.raises(error, match=words):
        batches(pandas_input_fn(pd.DataFrame({"c": column}), shuffle=False))
