"""EmbeddingConfigSpec, which says how a TPU would hold embeddings. Off a TPU it has no effect."""

from __future__ import annotations

import collections

__all__ = ["EmbeddingConfigSpec"]

EmbeddingConfigSpec = collections.namedtuple(
    "EmbeddingConfigSpec",
    "feature_columns optimization_parameters clipping_limit pipeline_execution_with_tensor_core "
    "experimental_gradient_multiplier_fn feature_to_config_dict table_to_config_dict "
    "partition_strategy profile_data_directory",
    defaults=(None, None, None, False, None, None, None, "div", None),
)
