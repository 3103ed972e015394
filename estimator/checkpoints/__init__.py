"""Checkpoints on disk: committing, checking, finding and restoring them."""
