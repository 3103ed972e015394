"""A TensorFlow 1 program: graph mode, reference variables, tf.layers, an RNN and tf.contrib."""

import json

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib import layers

tf.app.flags.DEFINE_float("rate", 0.05, "The learning rate.")
X = np.random.RandomState(0).randn(48, 5, 3).astype("float32")
Y = (X[:, -1, 0] > 0).astype("int64")


def input_fn():
    rows = tf.data.Dataset.from_tensor_slices((X, Y))
    batches = rows.apply(tf.contrib.data.map_and_batch(lambda x, y: (x * 2, y), 16))
    return batches.make_one_shot_iterator().get_next()


def model_fn(features, labels, mode):
    training = mode == tf.estimator.ModeKeys.TRAIN
    cell = tf.contrib.rnn.GRUCell(2 * features.shape[-1].value)
    _, x = tf.nn.dynamic_rnn(cell, features, dtype=tf.float32)
    with slim.arg_scope([slim.fully_connected], weights_regularizer=layers.l2_regularizer(0.01)):
        x = slim.fully_connected(layers.layer_norm(x), 4)
    logits = tf.layers.dense(tf.layers.batch_normalization(x, training=training), 2)
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
    loss = tf.losses.get_total_loss()
    optimizer = tf.train.AdamOptimizer(tf.app.flags.FLAGS.rate)
    return tf.estimator.EstimatorSpec(
        mode,
        loss=loss,
        train_op=tf.contrib.training.create_train_op(loss, optimizer) if training else None,
        eval_metric_ops={
            "correlation": tf.contrib.metrics.streaming_pearson_correlation(
                logits[:, 1], tf.to_float(labels)
            )
        },
    )


def main(argv):
    model = tf.estimator.Estimator(
        model_fn, config=tf.contrib.tpu.RunConfig(model_dir=argv[1], tf_random_seed=4)
    )
    model.train(input_fn)
    with tf.Session() as session:
        outside = session.run(tf.constant(3) * 2)
    result = {
        "metrics": {name: float(value) for name, value in model.evaluate(input_fn).items()},
        "variables": model.get_variable_names(),
        "session": int(outside),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    tf.app.run()
