"""model_to_estimator: an Estimator that rebuilds a compiled Keras model in each graph."""
