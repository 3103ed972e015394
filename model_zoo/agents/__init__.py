"""Reinforcement-learning algorithms, each a model_fn for `estimator.rl.Agent`."""
