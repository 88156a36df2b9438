"""The backend for the translational models, on the CPU."""

from embeddings.backends.base import Backend, ModelHandle, Ranker, Trainer
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays


class NumbaBackend(Backend):
    """Multithreaded SIMD kernels with hand-derived gradients. It imports neither torch nor PyKEEN."""

    priority = 10
    uses_pykeen_model = False

    def supports_training(self, model: ModelHandle, settings: OptimizerSettings) -> bool:
        return self.supports_ranking(model) and not settings.n3

    def supports_ranking(self, model: ModelHandle) -> bool:
        return model.device == "cpu" and model.settings is not None and model.settings.interaction.is_translational

    def build_trainer(
        self, model: ModelHandle, settings: OptimizerSettings, train_index: TripleIndex, optimizer_state: NamedArrays
    ) -> Trainer:
        from embeddings.backends.numba_backend.trainer import build_numba_trainer

        assert model.settings is not None
        return build_numba_trainer(model.settings, settings, train_index, model.weights, optimizer_state)

    def build_ranker(self, model: ModelHandle, thread_count: int) -> Ranker:
        from embeddings.backends.numba_backend.ranker import NumbaRanker
        from embeddings.backends.numba_backend.tables import build_embedding_tables

        assert model.settings is not None
        return NumbaRanker(build_embedding_tables(model.settings, model.weights), thread_count)
