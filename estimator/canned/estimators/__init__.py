"""The canned Estimator classes. Each binds a head and its settings to a model_fn."""
