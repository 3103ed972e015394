"""The one training loop, which every front end drives."""
