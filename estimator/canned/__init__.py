"""Ready-made estimators and heads, with the variables, metrics and signatures of tf.estimator."""
