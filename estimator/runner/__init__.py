"""The Estimator front end: train, evaluate, predict and export from an input_fn and a model_fn."""
