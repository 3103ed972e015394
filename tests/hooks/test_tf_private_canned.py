"""The private names of feature columns and tf-keras still do what we use them for.

Those that rebuild a model in a graph are tested through model_to_estimator, in test_conversion.py
and in the recorded Keras programs.
"""

import tensorflow as tf
import tf_keras
from tensorflow.python.feature_column import feature_column as old_columns

from estimator.canned.models.keras_models import RNNModel
from hooks.tf_private import canned as tf_private

NEW = tf.feature_column.numeric_column("w", normalizer_fn=tf.negative)
OLD = old_columns._numeric_column("w", normalizer_fn=tf.negative)


def test_the_two_generations_of_columns_are_told_apart_and_both_read():
    assert tf_private.are_v2_columns([NEW]) and not tf_private.are_v2_columns([NEW, OLD])
    assert not tf_private.is_numeric_column(tf.feature_column.bucketized_column(NEW, [0]))
    for column in NEW, OLD:
        assert tf_private.is_numeric_column(column)
        assert tf_private.numeric_tensor(column, {"w": [2.0]}).numpy().tolist() == [[-2]]


def test_an_rnn_model_survives_its_config_and_marks_the_real_steps():
    steps, context = (
        tf.feature_column.sequence_numeric_column("s"),
        tf.feature_column.numeric_column("c"),
    )
    layer = tf_keras.layers.SimpleRNN(2, return_sequences=True)
    config = RNNModel(layer, 3, [steps], [context], return_sequences=True).get_config()
    features = {"s": tf.sparse.from_dense([[1.0, 2.0], [3.0, 0.0]]), "c": tf.ones([2, 1])}
    logits = RNNModel.from_config(config)(features)
    assert logits.shape == (2, 2, 3)
    assert tf_private.keras_mask(logits).numpy().tolist() == [[True, True], [True, False]]
