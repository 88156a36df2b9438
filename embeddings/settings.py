"""The settings that determine what a training run computes. docs/training.md defines each one."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from embeddings.interactions import Interaction, get_interaction, get_translational_model_names
from embeddings.utils.errors import InputError, build_choice_error
from embeddings.utils.resources import get_available_threads

MAX_VALIDATION_TRIPLES = 2_500


class BaseSettings(BaseModel):
    """Frozen settings that reject unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def select_fields(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `values` that are fields of this class. It must have all of them."""
        return {name: values[name] for name in cls.model_fields}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values.

        Args:
            values: Values by field name.

        Returns:
            The settings.

        Raises:
            InputError: For the first unknown or invalid setting, which the message names.
        """
        unknown_names = [name for name in values if name not in cls.model_fields]
        if unknown_names:
            raise build_choice_error("setting", unknown_names[0], cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as validation_error:
            error = validation_error.errors()[0]
            prefix = f"Setting {error['loc'][0]} = {error['input']!r}: " if error["loc"] else ""
            reason = error["msg"].removeprefix("Value error, ").removesuffix(".")
            raise InputError(f"{prefix}{reason}.") from None


class ModelSettings(BaseSettings):
    """The settings that are needed to score triples with trained weights.

    Attributes:
        model: The name of a registered interaction.
        dim: The number of coordinates of an entity vector, each real or complex.
        norm: The order of the distance's norm.
        squared: Whether to square the L2 distance, as the papers of TransH and TransR do.
        reciprocal: Whether each relation has separate weights for predicting tails and for predicting heads.
    """

    model: str
    dim: int = Field(ge=1, le=65_536)
    norm: Literal[1, 2] = 1
    squared: bool = False
    reciprocal: bool = False

    @property
    def interaction(self) -> Interaction:
        """The registered definition of `model`."""
        return get_interaction(self.model)

    @field_validator("model")
    @classmethod
    def _validate_model_name(cls, model: str) -> str:
        return get_interaction(model).name

    @model_validator(mode="after")
    def _validate_model_settings(self) -> Self:
        if self.squared and self.norm != 2:
            raise ValueError("`squared` applies to the L2 distance. Set norm = 2, or squared = false")
        self._require_translational("squared", "reciprocal")
        if not self.interaction.is_translational and self.norm != 2:
            raise ValueError(f"`norm` = {self.norm} does not apply to {self.model}. Leave it out")
        return self

    def _require_translational(self, *names: str) -> None:
        """Raise if the model is not translational and one of the settings `names` is enabled."""
        enabled_names = [name for name in names if getattr(self, name)]
        if enabled_names and not self.interaction.is_translational:
            models = ", ".join(get_translational_model_names())
            raise ValueError(f"`{enabled_names[0]}` applies only to {models}. Leave it out")


class OptimizerSettings(BaseSettings):
    """The settings that are needed to train a model for one epoch.

    Attributes:
        loss: The loss of one triple against its negatives.
        margin: The margin of the margin and self-adversarial losses.
        temperature: The inverse temperature: it multiplies the scores inside a softmax.
        negatives: The number of negatives for each triple.
        shared_negatives: Whether all triples of a batch have the same negatives.
        bernoulli: Whether to corrupt heads and tails by the relation's cardinality, and not equally often.
        negligible_push: The gradient sampling threshold: the fused kernels subsample negatives of lower weight.
        batch_size: The maximum number of triples in a batch.
        optimizer: Row-wise Adagrad, or SGD.
        learning_rate: The initial learning rate of the entities.
        relation_rate: The learning-rate multiplier of the relation vectors.
        projection_rate: The learning-rate multiplier of the projections.
        n3: The weight of the N3 penalty.
        constraints: Whether to apply the norm constraints of the model's paper.
        seed: The seed of the initial weights and of all sampling.
        threads: The maximum number of CPU threads.
    """

    loss: Literal["margin", "self-adversarial", "softmax"]
    margin: float = Field(ge=0)
    temperature: float = Field(default=1, gt=0, le=1_000)
    negatives: int = Field(ge=1, le=65_536)
    shared_negatives: bool = True
    bernoulli: bool = False
    negligible_push: float = Field(default=0, ge=0, le=1)
    batch_size: int = Field(ge=1, le=65_536)
    optimizer: Literal["adagrad", "sgd"]
    learning_rate: float = Field(gt=0, le=1e30)
    relation_rate: float = Field(default=1, ge=0)
    projection_rate: float = Field(default=1, ge=0)
    n3: float = Field(default=0, ge=0)
    constraints: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    threads: int = Field(default_factory=get_available_threads, ge=1, le=1_024)

    @property
    def rate_multipliers(self) -> dict[str, float]:
        """The multiplier of `learning_rate` for each weight table."""
        return {"entities": 1, "relations": self.relation_rate, "projections": self.projection_rate}

    @property
    def max_batch_entities(self) -> int:
        """The number of sources, targets and negatives in a full batch."""
        return 2 * self.batch_size + self.negatives * (1 if self.shared_negatives else self.batch_size)


class EmbeddingSettings(OptimizerSettings, ModelSettings):
    """All settings of a training run.

    Attributes:
        epochs: The maximum number of epochs after pretraining.
        pretrain_epochs: The number of TransE epochs that initialize the entities and translations.
        pretrain_rate: The learning-rate multiplier of those epochs.
        decay: Whether the learning rate falls linearly to zero.
        validations: The number of validations in `epochs` epochs.
        patience: The number of validations without a gain before early stopping, or 0 for none.
        device: A torch device name.
    """

    epochs: int = Field(ge=1, le=1_000_000)
    pretrain_epochs: int = Field(default=0, ge=0, le=1_000_000)
    pretrain_rate: float = Field(default=1, gt=0)
    decay: bool = True
    validations: int = Field(default=20, ge=1)
    patience: int = Field(default=0, ge=0)
    device: str = "cpu"

    @model_validator(mode="after")
    def _validate_training_settings(self) -> Self:
        self._require_translational("constraints", "pretrain_epochs")
        if self.n3 and self.interaction.is_translational:
            raise ValueError(f"`n3` does not apply to {self.model}. Leave it out")
        return self
