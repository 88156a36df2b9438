"""The settings of a question-answering run. docs/qa-training.md explains each one."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from embeddings.settings import BaseSettings
from embeddings.utils.errors import build_choice_error
from embeddings.utils.resources import get_available_threads

# Small models gain little from more threads, which on a busy machine mostly wait for each other.
_SMALL_MODEL_DEFAULTS = {"threads": 1}
_UHOP_PAPER_DEFAULTS = {"loss": "margin", "negatives": 0, "beam": 1}
_SCORER_DEFAULTS: dict[str, dict[str, Any]] = {
    "reader": _SMALL_MODEL_DEFAULTS,
    "transformer": {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "learning_rate": 1e-3, "dropout": 0.1},
    "hr-bilstm": _UHOP_PAPER_DEFAULTS | {"margin": 0.1},
    "abwim": _UHOP_PAPER_DEFAULTS | {"dim": 64, "wrong": 16, "margin": 0.3, "dropout": 0.1, "batch_size": 16},
    "bicnn": _UHOP_PAPER_DEFAULTS | {"margin": 0.1},
    "irn": _SMALL_MODEL_DEFAULTS | {"negatives": 0, "beam": 1},
}
SCORERS = tuple(_SCORER_DEFAULTS)
_WHOLE_PATH_SCORERS = ("hr-bilstm", "abwim", "bicnn")  # these encode a path at once instead of hop by hop
_SEARCH_SETTINGS = ("beam", "max_hops", "predict_missing")
_LOGITS_PER_MARGIN = 4  # winning by a hinge loss's whole margin corresponds to a probability of about 98%
_MIN_OPTIMIZER_STEPS = 200


class _TrainingBudget(NamedTuple):
    total_examples: int
    min_epochs: int
    max_epochs: int


_FROM_SCRATCH_BUDGET = _TrainingBudget(total_examples=30_000, min_epochs=5, max_epochs=25)
_FINE_TUNING_BUDGET = _TrainingBudget(total_examples=15_000, min_epochs=3, max_epochs=10)


class QASettings(BaseSettings):
    """The hyperparameters of a question-answering model, of its search and of its training.

    Attributes:
        scorer: The relation scorer. `reader` is the coverage-attention scorer.
        encoder: The name or directory of the transformer scorer's pretrained model.
        dynamic: Whether to use UHop's dynamic question representation.
        dim: The size of embeddings and hidden states.
        dropout: The dropout probability.
        search: Hop-by-hop beam search, or the baseline that scores every path of up to `path_hops` relations.
        beam: The beam size.
        max_hops: The length at which a path that has not stopped is truncated.
        path_hops: The maximum length of enumerated paths, for weak supervision and for the all-paths baseline.
        return_to_topic: Whether paths may revisit the topic entity. If None, it is selected on the validation set.
        predict_missing: Whether graph embeddings predict the target of a missing edge.
        loss: UHop's hinge losses, or the cross-entropy over the same candidates.
        margin: The margin of the hinge losses, or the temperature of the softmax.
        wrong: The maximum number of negatives for each hop among the relations that leave the frontier.
        negatives: The number of further negative relations, which the whole batch shares.
        repeats: The maximum number of examples in an epoch with the same template and path.
        epochs: The number of epochs. If None, it depends on the number of questions.
        batch_size: The number of questions in a batch.
        learning_rate: Adam's learning rate for all but the pretrained encoder.
        encoder_rate: The learning rate of the pretrained encoder.
        mixed_precision: Whether to run the pretrained encoder in bfloat16 during training.
        seed: The seed of initialization, batching and dropout.
        threads: The number of torch's CPU threads.
        device: The torch device of the scorer.
    """

    scorer: Literal["reader", "transformer", "hr-bilstm", "abwim", "bicnn", "irn"] = "reader"
    encoder: str | None = None
    dynamic: bool = False
    dim: int = Field(default=128, ge=8, le=4_096, multiple_of=2)
    dropout: float = Field(default=0.2, ge=0, lt=1)

    search: Literal["uhop", "all-paths"] = "uhop"
    beam: int = Field(default=4, ge=1, le=64)
    max_hops: int = Field(default=32, ge=1, le=1_000)
    path_hops: int = Field(default=3, ge=1, le=16)
    return_to_topic: bool | None = None
    predict_missing: bool = True

    loss: Literal["margin", "softmax"] = "softmax"
    margin: float = Field(default=1, gt=0)
    wrong: int = Field(default=64, ge=1)
    negatives: int = Field(default=16, ge=0, le=65_536)
    repeats: int = Field(default=8, ge=1)
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    batch_size: int = Field(default=32, ge=1, le=65_536)
    learning_rate: float = Field(default=3e-3, gt=0, le=1e30)
    encoder_rate: float = Field(default=1e-4, ge=0, le=1e30)
    mixed_precision: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    threads: int = Field(default_factory=get_available_threads, ge=1, le=1_024)
    device: str = "cpu"

    @classmethod
    def resolve(cls, overrides: Mapping[str, Any]) -> Self:
        """Return the defaults of a scorer with a user's settings applied.

        Args:
            overrides: Values by setting name. `encoder` without `scorer` selects the transformer scorer.

        Raises:
            InputError: If a name or a value is invalid.
        """
        default_scorer = "transformer" if "encoder" in overrides else "reader"
        scorer = str(overrides.get("scorer", default_scorer)).lower()
        if scorer not in SCORERS:
            raise build_choice_error("scorer", overrides["scorer"], SCORERS)
        return cls.parse({**_SCORER_DEFAULTS[scorer], **overrides, "scorer": scorer})

    @property
    def logit_scale(self) -> float:
        """The factor that converts scores to logits."""
        return (_LOGITS_PER_MARGIN if self.loss == "margin" else 1) / self.margin

    def compute_default_epochs(self, examples_per_epoch: int) -> int:
        """Return enough epochs for a small training set to be learned, and for a large one to be seen a few times.

        Args:
            examples_per_epoch: The number of examples that one epoch samples.
        """
        budget = _FINE_TUNING_BUDGET if self.encoder else _FROM_SCRATCH_BUDGET
        budgeted_epochs = min(budget.total_examples // examples_per_epoch, budget.max_epochs)
        steps_per_epoch = math.ceil(examples_per_epoch / self.batch_size)
        return max(budgeted_epochs, budget.min_epochs, math.ceil(_MIN_OPTIMIZER_STEPS / steps_per_epoch))

    def with_search_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return these settings with changes that need no retraining.

        Args:
            overrides: Values for `beam`, `max_hops` or `predict_missing`. None keeps the current value.

        Raises:
            InputError: If a name or a value is invalid.
        """
        overrides = {name: value for name, value in overrides.items() if value is not None}
        unknown_names = [name for name in overrides if name not in _SEARCH_SETTINGS]
        if unknown_names:
            raise build_choice_error("search setting", unknown_names[0], _SEARCH_SETTINGS)
        return self.parse(dict(self) | overrides) if overrides else self

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if (self.encoder is None) == (self.scorer == "transformer"):
            raise ValueError(
                f"`encoder` names the model of the transformer scorer, got scorer={self.scorer!r} and "
                f"encoder={self.encoder!r}. Set both, or neither"
            )
        if self.dynamic and self.scorer not in _WHOLE_PATH_SCORERS:
            raise ValueError(
                f"`dynamic` applies only to {', '.join(_WHOLE_PATH_SCORERS)}, got scorer={self.scorer!r}. Omit it"
            )
        if self.search == "all-paths" and self.dynamic:
            raise ValueError("search='all-paths' scores whole paths, so it has no dynamic question. Omit `dynamic`")
        return self
