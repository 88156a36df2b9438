"""The backends as a PyKEEN training loop, with its stoppers, trackers, callbacks and checkpoints."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pykeen.models
import torch
from pykeen.models import ERModel
from pykeen.regularizers import NoRegularizer, Regularizer
from pykeen.training import SLCWATrainingLoop
from pykeen.training.training_loop import CheckpointMismatchError, NonFiniteLossError
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from tqdm import tqdm

from embeddings.backends.base import ModelHandle, Trainer
from embeddings.backends.registry import select_training_backend
from embeddings.constraints import Constraints
from embeddings.model_conversion import find_interaction, find_overridden_methods, infer_model_settings
from embeddings.models import MODEL_CLASSES
from embeddings.presets import DEFAULT_OPTIMIZER_SETTINGS
from embeddings.pykeen_adapters import options
from embeddings.pykeen_adapters.batches import EpochData, compute_batch_losses
from embeddings.pykeen_adapters.optimizers import OPTIMIZER_CLASSES, RowwiseSGD
from embeddings.pykeen_tables import get_embeddings, get_parameter
from embeddings.settings import OptimizerSettings
from embeddings.training import validate_loss
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import DivergenceError, InputError
from embeddings.utils.progress import ProgressCallback
from embeddings.weights import NamedArrays, validate_weights_bounded

_UNSUPPORTED_COMPONENTS = ("lr_scheduler", "loss_weighter", "mode")
_RATE_SETTINGS = {"relations": "relation_rate", "projections": "projection_rate"}


class TrainingDivergedError(DivergenceError, NonFiniteLossError):
    """Also PyKEEN's error, so that `hpo_pipeline` fails one trial and `checkpoint_on_failure` saves."""


class FusedTrainingLoop(SLCWATrainingLoop):
    """Trains with the fastest backend, or with PyKEEN's dense batches where no backend supports the options.

    The model gives the loss and the constraints, the negative sampler the number of negatives, and `train` the
    epochs and the batch size. The optimizer is row-wise Adagrad or SGD, with a linear learning rate decay.

    Args:
        model: An `ERModel` whose weights are plain embeddings.
        triples_factory: The training triples.
        settings: Overrides of any of `OptimizerSettings`, such as `{"negatives": 256, "learning_rate": 0.05}`.
        kwargs: `SLCWATrainingLoop`'s.
    """

    model: ERModel
    optimizer: RowwiseSGD

    def __init__(
        self,
        model: ERModel,
        triples_factory: CoreTriplesFactory,
        settings: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs["automatic_memory_optimization"] = False
        super().__init__(model=model, triples_factory=triples_factory, **kwargs)
        options.reject_arguments([name for name in _UNSUPPORTED_COMPONENTS if getattr(self, name) is not None])
        if type(model) is pykeen.models.TransH:
            options.logger.warning("PyKEEN's TransH swaps its normal and translation. Use the model 'fusedtransh'.")
        self._embeddings = get_embeddings(model)
        interaction = find_interaction(model)
        self._constraints = interaction.constraints if interaction else Constraints()
        self._overrides = dict(settings or {})
        self._base_settings = DEFAULT_OPTIMIZER_SETTINGS | {"constraints": getattr(model, "constraints", False)}
        self._base_settings |= options.translate_optimizer(self.optimizer)
        self._base_settings |= options.translate_sampler(self.negative_sampler, self.negative_sampler_kwargs)
        self._resolve_settings()
        self._has_logged_settings = False
        self._has_warned_of_dense_batches = False

        name = self.settings.optimizer
        learning_rate = self.settings.learning_rate
        logged_name = type(self.optimizer).__name__.lower()
        if logged_name != name or self.optimizer.param_groups[0]["lr"] != learning_rate:
            torch_name = {"adagrad": "Adagrad", "sgd": "SGD"}[name]
            self._correct_trackers({"optimizer": torch_name, "optimizer_kwargs": {"lr": learning_rate}})
        self.optimizer = OPTIMIZER_CLASSES[name](model.get_grad_params(), lr=learning_rate)

    @classmethod
    def get_normalized_name(cls) -> str:
        """Return the name under which PyKEEN's configurations store this loop."""
        # `hpo_pipeline` drops its sampler arguments for subclasses of the sLCWA loop, yet saves them in the best
        # configuration. This is its only call to the loop before the trials, so the arguments are checked here.
        caller = sys._getframe(1)
        if caller.f_code.co_name == "hpo_pipeline":
            options.validate_hpo_arguments(caller.f_locals)
        return super().get_normalized_name()

    def _resolve_settings(self) -> None:
        """Read the loss and torch's seed again: callbacks can change the former, and checkpoints restore the latter."""
        current_values = options.translate_loss(self.model.loss) | {"seed": torch.initial_seed() % 2**32}
        self.settings = OptimizerSettings.parse(self._base_settings | current_values | self._overrides)

    def _correct_trackers(self, corrections: dict[str, Any]) -> None:
        options.validate_trackers(self.result_tracker, corrections)
        self.result_tracker.log_params(corrections)

    def _train(self, triples_factory: CoreTriplesFactory, num_epochs: int = 1, *args: Any, **kwargs: Any) -> Any:
        options.validate_training_options(kwargs)
        requested_batch_size = kwargs.get("batch_size")
        if requested_batch_size is not None:
            self._base_settings["batch_size"] = requested_batch_size
        self._resolve_settings()
        if requested_batch_size not in (None, self.settings.batch_size):
            self._correct_trackers({"batch_size": self.settings.batch_size})
        if not self._has_logged_settings:
            self.result_tracker.log_params({"fused_settings": dict(self.settings)})
            self._has_logged_settings = True
        self._epoch_count = num_epochs
        kwargs["batch_size"] = self.settings.batch_size
        return super()._train(triples_factory, num_epochs, *args, **kwargs)

    def _create_training_data_loader(
        self, triples_factory: CoreTriplesFactory, *, batch_size: int, drop_last: bool, **kwargs: Any
    ) -> Any:
        options.validate_training_options(kwargs)
        return EpochData(self.model, triples_factory.mapped_triples, self.settings, batch_size, drop_last)

    def _train_epoch(self, batches: Any, *args: Any, **kwargs: Any) -> float:
        options.validate_training_options(kwargs)
        self._resolve_settings()
        # PyKEEN's NSSA loss is the mean of its two terms, and the backends' is their sum.
        self._loss_scale = 0.5 if self.settings.loss == "self-adversarial" else 1.0
        if not kwargs.get("backward", True):  # the `evaluation-loss` callback, on held-out triples
            return super()._train_epoch(batches, *args, **kwargs)

        data = getattr(batches, "iterable", batches)  # PyKEEN wraps it in a progress bar
        decay = 1 - (kwargs["epoch"] - 1) / self._epoch_count
        optimizer_state = self._prepare_optimizer_state()
        unsupported_feature = next(self._find_unsupported_features(data, kwargs), None)
        if unsupported_feature is not None:
            self._prepare_dense_epoch(unsupported_feature, decay)
            return super()._train_epoch(batches, *args, **kwargs)

        learning_rate = self.optimizer.param_groups[0]["lr"] * decay
        with tqdm(disable=True) if batches is data else batches as progress_bar:
            progress_bar.unit = "triple"
            progress_bar.reset(total=len(data.train_index.triples))
            return self._train_backend_epoch(
                data.train_index, optimizer_state, kwargs["epoch"], learning_rate, progress_bar.update
            )

    def _is_frozen(self, name: str) -> bool:
        """Return whether a torch optimizer would skip the table `name`. Callbacks can freeze one between epochs."""
        table = get_parameter(self._embeddings[name])
        return not table.requires_grad or table not in set(self.optimizer.param_groups[0]["params"])

    def _prepare_optimizer_state(self) -> NamedArrays:
        """Return views of Adagrad's accumulators. Those of frozen entities are infinite, so that their step is 0."""
        optimizer_state = {}
        for name, embedding in self._embeddings.items():
            shape = (embedding.max_id, *embedding.shape[:-1])
            if self._is_frozen(name):
                optimizer_state[name] = np.full(shape, np.inf if name == "entities" else 0, np.float32)
            else:
                optimizer_state[name] = self.optimizer.get_accumulators(get_parameter(embedding), shape).numpy()
        return optimizer_state

    def _find_unsupported_features(self, data: EpochData, arguments: Any) -> Iterator[str]:
        """Yield each feature of this epoch that the backends do not implement."""
        for name in options.find_batch_callbacks(arguments["callbacks"]):
            yield f"the batch callback {name}"
        for name in find_overridden_methods(self.model):
            yield f"the overridden method {name}"
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout) and module.p > 0:
                yield "dropout"
            is_regularizer = isinstance(module, Regularizer) and not isinstance(module, NoRegularizer)
            if is_regularizer and module.weight != 0 and not self.settings.n3:  # `n3` replaces the regularizers
                yield f"the model's {type(module).__name__}"
        if any(table.dtype != torch.float32 for table in self.model.parameters()):
            yield "weights that are not float32"
        if self._is_frozen("entities") and self.settings.optimizer == "sgd":
            yield "frozen entities with sgd"
        if self._is_frozen("relations") and self.settings.constraints and self._constraints.orthogonal_translations:
            yield "frozen translations with the hyperplane constraint"
        if data.drop_last:
            yield "drop_last"
        if (arguments["sub_batch_size"] or self.settings.batch_size) < self.settings.batch_size:
            yield "sub_batch_size"
        if arguments["only_size_probing"]:
            yield "only_size_probing"

    def _prepare_dense_epoch(self, feature: str, decay: float) -> None:
        if self.settings.n3 or (self.settings.constraints and self._constraints.bounded_projected_entities):
            penalty = "n3" if self.settings.n3 else "the constraint on projected entities"
            raise InputError(f"FusedTrainingLoop cannot combine {feature} with {penalty}. Leave one of them out.")
        self._validate_model_constraints()
        if not self._has_warned_of_dense_batches:
            options.logger.warning(f"FusedTrainingLoop uses PyKEEN's much slower dense batches because of {feature}.")
            self._has_warned_of_dense_batches = True
        for name, embedding in self._embeddings.items():
            self.optimizer.rate_multipliers[get_parameter(embedding)] = self.settings.rate_multipliers[name] * decay

    def _validate_model_constraints(self) -> None:
        """Reject a `constraints` setting that the PyKEEN model would ignore."""
        if self.settings.constraints != self._base_settings["constraints"]:
            raise InputError(
                f"The setting constraints={self.settings.constraints} differs from the model's. "
                "Pass `constraints` in model_kwargs instead."
            )

    def _train_backend_epoch(
        self,
        train_index: TripleIndex,
        optimizer_state: NamedArrays,
        epoch: int,
        learning_rate: float,
        on_progress: ProgressCallback,
    ) -> float:
        # Another class can have constraints or hooks that the settings do not describe.
        model_settings = infer_model_settings(self.model) if type(self.model) in MODEL_CLASSES else None
        model = ModelHandle(self.model, model_settings, str(self.device))
        frozen_tables = self._copy_frozen_tables()
        trainer = self._build_trainer(model, train_index, optimizer_state)
        loss = trainer.train_epoch(epoch, learning_rate, on_progress)
        trainer.sync_to_host()
        for table, values in frozen_tables.items():
            table.detach().copy_(values)
        try:
            validate_loss(loss, self.settings.margin, epoch)
            validate_weights_bounded(model.weights)
        except DivergenceError as error:
            raise TrainingDivergedError(str(error)) from None
        return loss * self._loss_scale

    def _copy_frozen_tables(self) -> dict[Tensor, Tensor]:
        """Copy the frozen tables whose last bits renormalization or the averaging of threads changes even at rate 0."""
        copies: dict[Tensor, Tensor] = {}
        for name, embedding in self._embeddings.items():
            can_change = name != "entities" or embedding.constrainer or self.settings.constraints
            if self._is_frozen(name) and can_change:
                table = get_parameter(embedding)
                copies[table] = table.detach().clone()
        return copies

    def _build_trainer(self, model: ModelHandle, train_index: TripleIndex, optimizer_state: NamedArrays) -> Trainer:
        frozen_names = filter(self._is_frozen, self._embeddings.keys() & _RATE_SETTINGS.keys())
        settings = self.settings.model_copy(update={_RATE_SETTINGS[name]: 0 for name in frozen_names})
        backend = select_training_backend(model, settings)
        if backend.uses_pykeen_model:
            self._validate_model_constraints()
        return backend.build_trainer(model, settings, train_index, optimizer_state)

    def _process_batch(self, batch: Any, start: int, stop: int, *args: Any, **kwargs: Any) -> Tensor:
        losses = compute_batch_losses(self.model, self.settings, batch, slice(start, stop))
        return losses.mean() * self._loss_scale + self.model.collect_regularization_term()

    def _forward_pass(
        self, batch: Any, start: int, stop: int, current_batch_size: int, *args: Any, **kwargs: Any
    ) -> float:
        loss = self._process_batch(batch, start, stop) * (stop - start) / current_batch_size
        if not loss.isfinite():
            raise TrainingDivergedError(f"Training diverged: the loss is {loss.item()}. Lower learning_rate.")
        if kwargs.get("backward", True):
            loss.backward()
            self.optimizer.gradient_scale = current_batch_size / self._loss_scale
        if not getattr(self.model, "reciprocal", False):  # such a model's hook only rejects PyKEEN's own loops
            self.model.post_forward_pass()
        return loss.item()

    def _load_state(self, path: Any, triples_factory: CoreTriplesFactory | None = None) -> Any:
        try:
            return super()._load_state(path, triples_factory)
        except CheckpointMismatchError:
            return self._migrate_checkpoint(path, triples_factory)

    def _migrate_checkpoint(self, path: Any, triples_factory: CoreTriplesFactory | None) -> Any:
        """Load a checkpoint of version 0.2, which stored the same state under the checksum of torch's SGD."""
        optimizer = self.optimizer
        (group,) = optimizer.param_groups
        stored_optimizer: Any = torch.optim.SGD(group["params"], lr=group["lr"])
        self.optimizer = stored_optimizer
        try:
            return super()._load_state(path, triples_factory)
        finally:
            optimizer.state.update(stored_optimizer.state)
            self.optimizer = optimizer
