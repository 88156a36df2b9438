"""The fallback backend, for every model and device."""

from embeddings.backends.base import Backend, ModelHandle, Ranker, Trainer
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays


class TorchBackend(Backend):
    """Plain torch: row-sparse autograd steps, and ranking in blocks of entities."""

    priority = 0

    def supports_training(self, model: ModelHandle, settings: OptimizerSettings) -> bool:
        return True

    def supports_ranking(self, model: ModelHandle) -> bool:
        return True

    def build_trainer(
        self, model: ModelHandle, settings: OptimizerSettings, train_index: TripleIndex, optimizer_state: NamedArrays
    ) -> Trainer:
        from embeddings.backends.torch_backend.trainer import TorchTrainer

        return TorchTrainer(model.pykeen_model, settings, train_index, model.weights, optimizer_state)

    def build_ranker(self, model: ModelHandle, thread_count: int) -> Ranker:
        from embeddings.backends.torch_backend.ranker import TorchRanker

        return TorchRanker(model.pykeen_model, thread_count)
