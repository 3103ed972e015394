"""Data-parallel training of a given graph or Keras model."""
