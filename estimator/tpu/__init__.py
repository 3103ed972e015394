"""tf.compat.v1.estimator.tpu, for programs that also run without a TPU (`use_tpu=False`)."""

from estimator.tpu import experimental
from estimator.tpu.config import InputPipelineConfig, RunConfig, TPUConfig
from estimator.tpu.runner import TPUEstimator
from estimator.tpu.spec import TPUEstimatorSpec

__all__ = [
    "InputPipelineConfig",
    "RunConfig",
    "TPUConfig",
    "TPUEstimator",
    "TPUEstimatorSpec",
    "experimental",
]
