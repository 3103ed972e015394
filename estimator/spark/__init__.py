"""Trains, evaluates and predicts on Apache Spark, where the data is. See docs/spark.md."""

from estimator.spark.datasets import from_dataframe, from_rdd
from estimator.spark.evaluation import evaluate
from estimator.spark.prediction import predict
from estimator.spark.sessions import session
from estimator.spark.training import train

__all__ = ["evaluate", "from_dataframe", "from_rdd", "predict", "session", "train"]
