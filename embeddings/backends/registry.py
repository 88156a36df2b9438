"""The registered backends, and the selection of the fastest one for a model."""

from embeddings.backends.base import Backend, ModelHandle, Ranker, Trainer
from embeddings.backends.numba_backend.backend import NumbaBackend
from embeddings.backends.torch_backend.backend import TorchBackend
from embeddings.backends.triton_backend.backend import TritonBackend
from embeddings.settings import EmbeddingSettings, ModelSettings, OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays

_BACKENDS: list[Backend] = []  # by descending priority


def register_backend(backend_class: type[Backend]) -> None:
    """Make `backend_class` eligible for training, evaluation and the PyKEEN adapters."""
    _BACKENDS.append(backend_class())
    _BACKENDS.sort(key=lambda backend: backend.priority, reverse=True)


register_backend(NumbaBackend)
register_backend(TritonBackend)
register_backend(TorchBackend)


def select_training_backend(model: ModelHandle, settings: OptimizerSettings) -> Backend:
    """Return the backend of highest priority that can train `model` with `settings`."""
    return next(backend for backend in _BACKENDS if backend.supports_training(model, settings))


def select_ranking_backend(model: ModelHandle) -> Backend:
    """Return the backend of highest priority that can rank with `model`."""
    return next(backend for backend in _BACKENDS if backend.supports_ranking(model))


def build_trainer(
    settings: EmbeddingSettings, train_index: TripleIndex, weights: NamedArrays, optimizer_state: NamedArrays
) -> Trainer:
    """Build a trainer with the selected backend.

    Args:
        settings: The model, the optimizer and the device.
        train_index: The training triples.
        weights: The initial weight tables, which `Trainer.sync_to_host` updates.
        optimizer_state: Adagrad's accumulators for each table, which it also updates.
    """
    model = ModelHandle(weights, settings, settings.device)
    return select_training_backend(model, settings).build_trainer(model, settings, train_index, optimizer_state)


def build_ranker(settings: ModelSettings, weights: NamedArrays, device: str, thread_count: int) -> Ranker:
    """Build a ranker with the selected backend.

    Args:
        settings: The score function.
        weights: The weight tables.
        device: cpu, cuda or cuda:N.
        thread_count: The number of CPU threads.
    """
    model = ModelHandle(weights, settings, device)
    return select_ranking_backend(model).build_ranker(model, thread_count)


def validate_device(device: str) -> None:
    """Raise `InputError` if `device` names no device of this machine. For the CPU, torch is not imported."""
    if device != "cpu":
        from embeddings.utils.devices import resolve_device

        resolve_device(device)
