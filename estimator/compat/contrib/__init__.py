"""The common part of tf.contrib, for `estimator run --tf1`."""
