"""The autograd training step with fixed shapes and no host synchronization, replayed as a CUDA graph."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from pykeen.models import ERModel
from torch import Tensor

from embeddings.backends.torch_backend.autograd_trainer import AutogradTrainer
from embeddings.backends.triton_backend.distances import compute_distances
from embeddings.backends.triton_backend.optimizer import update_rows
from embeddings.backends.triton_backend.ranker import TritonRanker
from embeddings.backends.triton_backend.sampler import DeviceSampler
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.devices import select_device
from embeddings.utils.progress import ProgressCallback
from embeddings.weights import NamedArrays


class TritonTrainer(AutogradTrainer):
    """A `Trainer` on a GPU. It takes the arguments of `AutogradTrainer`.

    Under TRITON_INTERPRET=1 it also runs on the CPU, without graph capture.
    """

    def __init__(
        self,
        model: ERModel,
        settings: OptimizerSettings,
        train_index: TripleIndex,
        weights: NamedArrays,
        optimizer_state: NamedArrays,
    ) -> None:
        super().__init__(model, settings, train_index, weights, optimizer_state, compute_distances)
        device = self._model.device
        self._learning_rate = torch.zeros((), device=device)
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=device)
        with select_device(device):
            self._sampler = DeviceSampler(train_index, settings, self._batches_per_step, device)
            self._run_forward_step = self._compile_step(is_inverse=False)
            self._run_inverse_step = self._run_forward_step
            if not self._model.is_reciprocal:
                self._run_inverse_step = self._compile_step(is_inverse=True)

    def train_epoch(self, epoch: int, learning_rate: float, on_progress: ProgressCallback) -> float:
        """See `Trainer.train_epoch`."""
        self._learning_rate.fill_(learning_rate)
        self._loss_sum.zero_()
        with select_device(self._model.device):
            for is_inverse, triple_count in self._sampler.iter_steps(epoch):
                run_step = self._run_inverse_step if is_inverse else self._run_forward_step
                run_step()
                on_progress(triple_count)
        return self._loss_sum.item() / len(self._train_index.triples)

    def build_ranker(self) -> TritonRanker:
        """See `Trainer.build_ranker`."""
        return TritonRanker(self._pykeen_model)

    def _compile_step(self, is_inverse: bool) -> Callable[[], None]:
        # An arbitrary interaction may synchronize with the host, which capture does not allow.
        if self._model.device.type != "cuda" or self._model.interaction is None:
            return partial(self._run_step, is_inverse)
        # Kernels cannot be compiled during capture. The sampler holds only padding, so the warm-up changes no weight.
        stream = _get_capture_stream(self._model.device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            padding = self._sampler.gather_batches()
            self._apply_gradients(padding, is_inverse)
            self._compute_constrained_rows(padding)
        cuda_graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(cuda_graph, stream=stream, capture_error_mode="thread_local"):
            self._run_step(is_inverse)
        return cuda_graph.replay

    def _run_step(self, is_inverse: bool) -> None:
        batches = self._sampler.gather_batches()
        self._loss_sum += self._apply_gradients(batches, is_inverse)
        self._apply_constraints(batches)

    def _update_rows(
        self, name: str, ids: Tensor, gradients: Sequence[Tensor], rate_multiplier: float, average: bool
    ) -> None:
        update_rows(
            self._model.tables[name],
            self._optimizer_state[name],
            ids,
            gradients,
            self._learning_rate,
            rate_multiplier,
            use_adagrad=self._settings.optimizer == "adagrad",
            average=average,
        )


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Reuse one stream: cuBLAS keeps a workspace for every stream, and PyKEEN's loop builds a trainer each epoch."""
    return torch.cuda.Stream(device)
