"""Heads: each turns logits into predictions, a loss, metrics and export signatures."""
