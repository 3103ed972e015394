"""The networks inside the canned estimators, and the model_fns that join them to a head."""
