"""The helpers that libraries import from the modules inside tf.estimator."""
