"""The two canned models of tf.estimator that we lack. Making one says what to use instead."""

from __future__ import annotations

from typing import Any

from estimator.runner.core import Estimator


class LinearSDCA:
    """Not implemented."""

    def __init__(
        self,
        example_id_column: str,
        num_loss_partitions: int = 1,
        num_table_shards: int | None = None,
        symmetric_l1_regularization: float = 0.0,
        symmetric_l2_regularization: float = 1.0,
        adaptive: bool = False,
    ) -> None:
        raise NotImplementedError(
            "LinearSDCA is not implemented. Train the linear model with the default optimizer, "
            "'Ftrl', which has L1 and L2 regularization too."
        )


class KMeans(Estimator):
    """Not implemented."""

    SQUARED_EUCLIDEAN_DISTANCE = "squared_euclidean"
    COSINE_DISTANCE = "cosine"
    RANDOM_INIT = "random"
    KMEANS_PLUS_PLUS_INIT = "kmeans_plus_plus"

    def __init__(
        self,
        num_clusters: int,
        model_dir: Any = None,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        seed: int | None = None,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: Any = None,
        feature_columns: Any = None,
    ) -> None:
        raise NotImplementedError(
            "The KMeans estimator is not implemented. Use sklearn.cluster.MiniBatchKMeans."
        )
