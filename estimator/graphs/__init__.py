"""Calls input_fn and model_fn, and makes what they built behave as its author meant."""
