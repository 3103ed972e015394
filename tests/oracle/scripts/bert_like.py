"""A small attention classifier, written as BERT's scripts are: flags, TFRecords, TPUEstimator."""

import glob
import json
import os
import random

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.training import training_ops

tpu = tf.estimator.tpu
FLAGS = tf.flags.FLAGS
tf.flags.DEFINE_bool("use_tpu", False, "Whether to use a TPU.")
tf.flags.DEFINE_string("master", None, "The TensorFlow master.")
SPEC = {"ids": tf.FixedLenFeature([6], tf.int64), "label": tf.FixedLenFeature([], tf.int64)}
seen = []
random.seed(0)  # Keras 2's initializers take their seeds from here, and not from the graph.


class Descent(tf.train.Optimizer):
    def _apply_dense(self, grad, var):
        return training_ops.apply_gradient_descent(var, 0.3, grad)

    def _resource_apply_dense(self, grad, var):
        return training_ops.resource_apply_gradient_descent(var.handle, 0.3, grad)


def model_fn_builder(output_dir, init_checkpoint):
    def model_fn(features, labels, mode, params):
        seen.append([mode, sorted(params.items())])
        x = tf.matmul(tf.one_hot(features["ids"], 20), tf.get_variable("bert/words", [20, 8]))
        query = tf.layers.dense(x, 8, name="bert/query")
        x += tf.matmul(tf.nn.softmax(tf.matmul(query, x, transpose_b=True)), x)
        if mode == tf.estimator.ModeKeys.TRAIN:
            x = tf.nn.dropout(x, rate=0.1)
        logits = tf.layers.dense(x[:, 0], 2, name="output")

        def scaffold_fn():
            if init_checkpoint:
                tf.train.init_from_checkpoint(init_checkpoint, {"bert/": "bert/"})
            return tf.train.Scaffold()

        if mode == tf.estimator.ModeKeys.PREDICT:
            predictions = {"probabilities": tf.nn.softmax(logits)}
            return tpu.TPUEstimatorSpec(mode, predictions, scaffold_fn=scaffold_fn)
        loss = tf.losses.sparse_softmax_cross_entropy(features["label"], logits)
        if mode == tf.estimator.ModeKeys.EVAL:

            def metric_fn(label_ids, logits):
                return {"accuracy": tf.metrics.accuracy(label_ids, tf.argmax(logits, -1))}

            metrics = (metric_fn, [features["label"], logits])
            return tpu.TPUEstimatorSpec(mode, loss=loss, eval_metrics=metrics)

        step = tf.train.get_or_create_global_step()
        train_op = Descent(False, "descent").minimize(loss, step)

        def host_call(loss):
            with tf.compat.v2.summary.create_file_writer(output_dir + "/host").as_default():
                tf.compat.v2.summary.scalar("host_loss", loss[0], step=0)
            return tf.summary.all_v2_summary_ops()

        return tpu.TPUEstimatorSpec(
            mode,
            loss=loss,
            train_op=train_op,
            scaffold_fn=scaffold_fn,
            host_call=(host_call, [tf.reshape(loss, [1])]),
        )

    return model_fn


def write_examples(path):
    with tf.python_io.TFRecordWriter(path) as writer:
        for ids in np.random.RandomState(0).randint(20, size=(40, 6)):
            example = tf.train.Example()
            example.features.feature["ids"].int64_list.value.extend(ids)
            example.features.feature["label"].int64_list.value.append(ids[0] % 2)
            writer.write(example.SerializeToString())


def input_fn_builder(path, is_training):
    def input_fn(params):
        data = tf.data.TFRecordDataset(path)
        data = data.repeat().shuffle(20) if is_training else data
        return data.map(lambda r: tf.parse_single_example(r, SPEC)).batch(params["batch_size"])

    return input_fn


def make(output_dir, init_checkpoint=None):
    config = tpu.RunConfig(
        cluster=None,
        master=FLAGS.master,
        model_dir=output_dir,
        tf_random_seed=7,
        save_checkpoints_steps=1000,
        tpu_config=tpu.TPUConfig(
            1000, num_shards=8, per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2
        ),
    )
    return tpu.TPUEstimator(
        use_tpu=FLAGS.use_tpu,
        model_fn=model_fn_builder(output_dir, init_checkpoint),
        config=config,
        train_batch_size=8,
        eval_batch_size=5,
        predict_batch_size=3,
        export_to_tpu=False,
    )


def main(argv):
    path = os.path.join(argv[1], "train.tf_record")
    write_examples(path)
    pretrained = make(argv[1] + "/pretrained").train(input_fn_builder(path, True), max_steps=10)
    model = make(argv[1] + "/tuned", pretrained.latest_checkpoint())
    model.train(input_fn_builder(path, True), max_steps=6)
    metrics = model.evaluate(input_fn_builder(path, False))
    rows = [row["probabilities"].tolist() for row in model.predict(input_fn_builder(path, False))]
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(SPEC)
    export = model.export_savedmodel(argv[1] + "/export", receiver)
    host_losses = [
        float(tf.make_ndarray(value.tensor))
        for file in sorted(glob.glob(argv[1] + "/tuned/host/events*"))
        for event in tf.train.summary_iterator(file)
        for value in event.summary.value
    ]
    result = {
        "metrics": {name: float(value) for name, value in metrics.items()},
        "probabilities": rows[:4],
        "host_losses": host_losses,
        "params": seen,
        "export": sorted(os.listdir(export.decode())),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    tf.app.run()
