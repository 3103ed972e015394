"""Wide and deep on a CSV file: python -m model_zoo.tabular --train_csv=FILE --label=COLUMN."""
