"""The backend for NVIDIA GPUs."""

import logging
import os
from functools import cache

from embeddings.backends.base import Backend, ModelHandle, Ranker, Trainer
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays

logger = logging.getLogger("kg_pipeline")

_MIN_COMPUTE_CAPABILITY = (8, 0)  # Triton's requirement
_MAX_VECTOR_WIDTH = 1 << 13  # floats; a program keeps a few whole vectors in registers


def is_triton_enabled() -> bool:
    """Return whether the user has selected this backend. It is opt-in, as its kernels have not run on a GPU."""
    return os.environ.get("KG_PIPELINE_TRITON") == "1"


class TritonBackend(Backend):
    """Sampling on the device, training steps as CUDA graphs, and ranking without a score matrix."""

    priority = 10

    def supports_training(self, model: ModelHandle, settings: OptimizerSettings) -> bool:
        return _can_run_kernels(model)

    def supports_ranking(self, model: ModelHandle) -> bool:
        if not _can_run_kernels(model):
            return False
        from embeddings.backends.triton_backend.ranker import TritonRanker

        return TritonRanker.supports_model(model.pykeen_model)

    def build_trainer(
        self, model: ModelHandle, settings: OptimizerSettings, train_index: TripleIndex, optimizer_state: NamedArrays
    ) -> Trainer:
        from embeddings.backends.triton_backend.trainer import TritonTrainer

        return TritonTrainer(model.pykeen_model, settings, train_index, model.weights, optimizer_state)

    def build_ranker(self, model: ModelHandle, thread_count: int) -> Ranker:
        from embeddings.backends.triton_backend.ranker import TritonRanker

        return TritonRanker(model.pykeen_model)


def _can_run_kernels(model: ModelHandle) -> bool:
    if not is_triton_enabled() or not model.device.startswith("cuda"):
        return False
    import torch

    from embeddings.pykeen_tables import get_embeddings, get_parameter

    entities = get_parameter(get_embeddings(model.pykeen_model)["entities"])
    return (
        entities.dtype == torch.float32
        and entities.shape[1] <= _MAX_VECTOR_WIDTH
        and torch.cuda.get_device_capability(entities.device) >= _MIN_COMPUTE_CAPABILITY
        and _load_triton_driver()
    )


@cache
def _load_triton_driver() -> bool:
    """Return whether Triton works. It comes with torch's CUDA build on Linux, and compiles its driver on first use."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:
        logger.warning(
            f"Triton is unavailable ({error}), so the GPU runs plain torch, which is many times slower. "
            "Install triton, a C compiler and Python's headers."
        )
        return False
    return True
