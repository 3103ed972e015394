"""Faster copies of the training step: several in one graph loop, or compiled by XLA."""
