"""Feature columns that are looked up together train to the weights that they have one by one."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from tensorflow.compat import v1

from estimator.speed import packed_columns, report, rewiring
from hooks.support import graph_walk

fc = tf.feature_column
WORDS = np.array(["", "a", "b", "c", "unknown"])
CATEGORIES = {
    "hashed": lambda: fc.categorical_column_with_hash_bucket("word", 7),
    "listed": lambda: fc.categorical_column_with_vocabulary_list("words", ["a", "b", "c"]),
    "numbered": lambda: fc.categorical_column_with_identity("id", 5),
    "one listed": lambda: fc.categorical_column_with_vocabulary_list("choice", ["a", "b", "c"]),
    "hashed number": lambda: fc.categorical_column_with_hash_bucket("code", 4, tf.int64),
    "bucketized": lambda: fc.bucketized_column(fc.numeric_column("x"), [-1.0, 0.0, 1.0]),
    "crossed": lambda: fc.crossed_column(["word", "words"], 11),
    "weighted": lambda: fc.weighted_categorical_column(
        fc.categorical_column_with_hash_bucket("tags", 5), "weights"
    ),
}
ONE_A_ROW = {"hashed", "numbered", "one listed", "hashed number"}
OPTIMIZERS = [
    lambda: v1.train.AdagradOptimizer(0.1),
    lambda: v1.train.FtrlOptimizer(0.1),
    lambda: v1.train.MomentumOptimizer(0.05, 0.9),
    lambda: v1.train.GradientDescentOptimizer(0.05),
]


def features_of(rows):
    dtypes = {"word": tf.string, "id": tf.int64, "x": tf.float32}
    features = {key: v1.placeholder(dtype, [rows], key) for key, dtype in dtypes.items()}
    features["choice"], features["code"] = features["word"][::-1], features["id"][::-1, None]
    features["words"] = v1.placeholder(tf.string, [rows, 3], "words")
    features["tags"] = tf.sparse.from_dense(features["words"])
    weights = tf.cast(tf.strings.length(features["tags"].values), tf.float32)
    features["weights"] = features["tags"].with_values(weights)
    return features


def batch(seed, rows):
    random = np.random.RandomState(seed)
    words = random.choice(WORDS, (rows, 4), p=[0.4, 0.2, 0.2, 0.1, 0.1])
    numbers = {"id:0": random.randint(-1, 5, rows), "x:0": random.randn(rows)}
    return {"word:0": words[:, 0], "words:0": words[:, 1:], **numbers}


def input_layer(features, categories, combiner):
    columns = [fc.embedding_column(each, 3, combiner) for each in categories]
    return v1.feature_column.input_layer(features, [*columns, fc.numeric_column("x")])


def dense_features(features, categories, combiner):
    columns = [fc.embedding_column(each, 2, combiner, max_norm=0.5) for each in categories]
    pair = [fc.categorical_column_with_hash_bucket(key, 6) for key in ("word", "words")]
    shared = fc.shared_embeddings(pair, 2, combiner)
    return tf_keras.layers.DenseFeatures([*columns, *shared])(features)


def linear_model(features, categories, combiner):
    with v1.variable_scope("split", partitioner=v1.fixed_size_partitioner(2)):
        return v1.feature_column.linear_model(features, categories, 2, combiner)


class Model:
    def __init__(self, layer, names, combiner="mean", optimizer=OPTIMIZERS[0], rows=None, *, pack):
        with tf.Graph().as_default() as self.graph:
            self.output = layer(features_of(rows), [CATEGORIES[n]() for n in names], combiner)
            self.loss = tf.reduce_mean(tf.square(tf.sin(self.output) - 0.3))
            self.train_op = optimizer().minimize(self.loss)
            if pack:
                step = graph_walk.ancestors([self.train_op])
                packed_columns.speed_up(step, rewiring.Rewiring(self.train_op))
            config = v1.ConfigProto()
            config.graph_options.rewrite_options.disable_meta_optimizer = (
                True  # It only takes time.
            )
            self.session = v1.Session(config=config)
            rewiring.watch(self.session)
            self.session.run([v1.global_variables_initializer(), v1.tables_initializer()])
            self.variables = {variable.name: variable for variable in v1.global_variables()}
            starts = {
                v.initializer: np.sin(np.arange(v.shape.num_elements())).reshape(v.shape)
                for v in v1.trainable_variables()
            }
            self.session.run([*starts], {op.inputs[1]: value for op, value in starts.items()})

    def weights_after(self, batches):
        for feeds in batches:
            self.session.run(self.train_op, feeds)
        return self.session.run(self.variables)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-7, err_msg=name)


@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@given(
    layer=st.sampled_from([input_layer, dense_features, linear_model]),
    names=st.lists(st.sampled_from(list(CATEGORIES)), min_size=3, max_size=3, unique=True),
    combiner=st.sampled_from(["sum", "mean", "sqrtn"]),
    optimizer=st.sampled_from(OPTIMIZERS),
    rows=st.sampled_from([None, 6]),
)
@example(dense_features, ["weighted", "listed"], "sqrtn", OPTIMIZERS[1], None)
@example(linear_model, ["crossed", "bucketized", "numbered"], "sum", OPTIMIZERS[2], 6)
@example(input_layer, ["hashed", "one listed", "hashed number"], "sqrtn", OPTIMIZERS[0], None)
@example(linear_model, ["numbered", "one listed"], "mean", OPTIMIZERS[1], 6)
def test_weights_and_slots_are_the_same(layer, names, combiner, optimizer, rows):
    batches = [batch(seed, rows or size) for seed, size in enumerate([6, 6, 6, 1, 2])]
    plain, packed = (Model(layer, names, combiner, optimizer, rows, pack=p) for p in (False, True))
    assert_same(packed.weights_after(batches), plain.weights_after(batches))
    step = graph_walk.ancestors([packed.train_op])
    fills = sum(op.type == "SparseFillEmptyRows" for op in step)
    is_sparse = layer is dense_features or not ONE_A_ROW.issuperset({*names} - {"weighted"})
    assert fills == is_sparse + 2 * ("weighted" in names), report.of(packed.graph)


@pytest.fixture(scope="module")
def pair():
    return [Model(input_layer, ["hashed", "numbered"], pack=pack) for pack in (False, True)]


@pytest.mark.parametrize("kind", ["SparseSegmentMean", "Select", "ResourceGather"])
def test_a_tensor_that_the_step_no_longer_uses_can_be_fed_and_fetched(pair, kind):
    name = next(op for op in pair[0].graph.get_operations() if op.type == kind).outputs[0].name
    found = []
    for model in pair:
        value, _ = model.session.run([name, model.train_op], batch(0, 4))
        found.append({**model.weights_after([{**batch(0, 4), name: value + 1}]), "value": value})
    assert_same(*found)


def test_one_column_can_be_run_with_only_its_own_feature(pair):
    part = pair[0].output.op.inputs[0].name
    plain, packed = (model.session.run(part, {"id:0": [1, -1]}) for model in pair)
    np.testing.assert_allclose(packed, plain, rtol=1e-5)


def test_a_batch_of_no_rows_gives_no_rows(pair):
    assert pair[1].session.run(pair[1].output, batch(0, 0)).shape == (0, 7)


@pytest.mark.parametrize("bad", [5, 2**63 - 1])
def test_an_id_past_its_table_still_fails(pair, bad):
    with pytest.raises(tf.errors.InvalidArgumentError):
        pair[1].weights_after([{**batch(0, 2), "id:0": [0, bad]}])


@pytest.mark.parametrize("row", [-1, 2])
@pytest.mark.parametrize("first", [False, True])
def test_an_entry_outside_its_matrix_still_fails(first, row):
    def outside(features, categories, combiner):
        bad = tf.SparseTensor([[row, 0]], ["a"], [2, 1])
        return input_layer({**features, "word" if first else "words": bad}, categories, combiner)

    with pytest.raises(tf.errors.InvalidArgumentError):
        Model(outside, ["hashed", "listed"], pack=True).weights_after([batch(0, 2)])


def test_a_lookup_that_needs_anothers_result_is_left_alone():
    def chained(features, categories, combiner):
        first = input_layer(features, categories[:1], combiner)
        return input_layer({**features, "id": tf.argmax(first, 1)}, categories[1:], combiner)

    (verdict,) = report.of(Model(chained, ["hashed", "numbered"], pack=True).graph)
    assert not verdict.acted
