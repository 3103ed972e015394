"""Wide and deep on a CSV file, with absl, train_and_evaluate, an exporter and an added metric."""

import json
import os

import numpy as np
import tensorflow as tf
from absl import app

fc = tf.feature_column
JOBS = ["baker", "clerk", "nurse"]


def write_table(path):
    random = np.random.RandomState(0)
    with open(path, "w") as file:
        for _ in range(96):
            age, job, town = random.randint(18, 70), random.randint(3), random.randint(9)
            print(age, JOBS[job], f"t{town}", int(age + 15 * job > 60), sep=",", file=file)


def read(path):
    def parse(lines):
        age, job, town, label = tf.io.decode_csv(lines, [[0.0], [""], [""], [0]])
        return {"age": age, "job": job, "town": town}, label

    return tf.data.TextLineDataset(path).batch(16).map(parse)


def recall(labels, predictions):
    metric = tf.keras.metrics.Recall(0.4)
    metric.update_state(labels, predictions["logistic"][:, 0])
    return {"recall_at_0.4": metric}


def main(argv):
    path = os.path.join(argv[1], "people.csv")
    write_table(path)
    ages = fc.bucketized_column(fc.numeric_column("age"), [30, 45, 60])
    job = fc.categorical_column_with_vocabulary_list("job", JOBS)
    town = fc.categorical_column_with_hash_bucket("town", 20)
    wide = [ages, job, fc.crossed_column([ages, job], 30)]
    deep = [ages, fc.indicator_column(job), fc.embedding_column(town, 3)]
    model = tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=wide,
        dnn_feature_columns=deep,
        dnn_hidden_units=[8, 4],
        config=tf.estimator.RunConfig(argv[1] + "/run", tf_random_seed=2),
    )
    model = tf.estimator.add_metrics(model, recall)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(
        fc.make_parse_example_spec(wide + deep)
    )
    metrics, (export,) = tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(lambda: read(path).repeat(), max_steps=30),
        tf.estimator.EvalSpec(
            lambda: read(path), exporters=tf.estimator.FinalExporter("final", receiver)
        ),
    )
    result = {
        "metrics": {name: float(value) for name, value in metrics.items()},
        "variables": model.get_variable_names(),
        "signatures": sorted(tf.saved_model.load(export).signatures),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    app.run(main)
