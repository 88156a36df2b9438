"""The settings of a question generation run. docs/qg-training.md gives their defaults and effects."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from embeddings.settings import BaseSettings
from embeddings.utils.errors import build_choice_error
from embeddings.utils.resources import get_available_threads

_MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "gt-consensus": {"search": "consensus"},
    "gt-t5": {
        "encoder": None,
        "decoder": "google/flan-t5-small",
        "search": "consensus",
        "samples": 32,
        "vocabulary": 3_000,
        "repeats": 100,
        "hiding": 0.15,
        "learning_rate": 6e-4,
        "mixed_precision": True,
    },
    "gt-kbqg": {},
    "copynet": {"encoder": None},
    "enc-dec": {"encoder": None},
    "transformer": {"encoder": None, "dropout": 0.1, "learning_rate": 2e-3},
    "zero-shot": {"encoder": None},
    "template": {"encoder": None},
    "words": {"encoder": None},
}
MODELS = tuple(_MODEL_DEFAULTS)
RULE_BASED_MODEL = "words"
TEMPLATE_MODEL = "template"
_MODELS_WITH_ENCODER = ("gt-consensus", "gt-kbqg")
_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "hidden": 1_000,
        "word_dim": 300,
        "graph_dim": 250,
        "blocks": 4,
        "heads": 5,
        "batch_size": 64,
        "learning_rate": 1e-3,
    },
}
_PAPER_ENCODER = {"encoder": "google-bert/bert-base-uncased", "encoder_layers": 12}
_SEARCH_SETTINGS = ("search", "beam", "samples", "word_bonus", "threads")

# The default schedule.
_BASE_EPOCHS = 8
_FINE_TUNING_BASE_EPOCHS = 3
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 128
_FINE_TUNING_MAX_BATCH_SIZE = 64
_TARGET_BATCHES_PER_EPOCH = 100
_MIN_BATCHES_PER_EPOCH = 50  # with fewer, the number of epochs grows in proportion


class QGSettings(BaseSettings):
    """Everything that determines the result of a question generation run.

    Attributes:
        model: One of `MODELS`. `words` is the rule-based one.
        preset: `paper` selects the sizes of GT-KBQG's paper.
        graph_encoder: If False, the gt-* models are ablated to their text encoder.
        vectors: The graph encoder's input vectors.
        neighbours: The number of edges sampled around the topic and around the answer.
        graph_dim: The size of the graph encoder's states.
        blocks: The number of layers of the graph encoder, or of each half of `transformer`.
        heads: The number of attention heads of the graph encoder.
        encoder: The name or directory of the frozen text encoder, or None to train word embeddings.
        encoder_layers: The number of its lowest layers to use.
        decoder: The name or directory of the pretrained model of gt-t5.
        hidden: The size of the recurrent states.
        word_dim: The size of the word embeddings.
        vocabulary: The maximum size of the target vocabulary.
        search: `likeliest` is plain beam search, `beam` adds MBR reranking, and `consensus` is MBR over samples.
        beam: The beam size.
        samples: The number of samples for `consensus`.
        word_bonus: The word insertion reward. If None, it is tuned on the validation split.
        dropout: The dropout probability.
        hiding: The input dropout probability of answer names, relation ids and graph vectors.
        repeats: The maximum number of examples of each directed relation in an epoch.
        epochs: If None, it depends on the number of training questions.
        batch_size: If None, it depends on the number of training questions.
        learning_rate: The peak learning rate.
        mixed_precision: Whether to use bfloat16 on devices that support it natively.
        seed: The random seed.
        threads: The number of CPU threads.
        device: The torch device.
    """

    model: str
    preset: Literal["default", "paper"] = "default"

    graph_encoder: bool = True
    vectors: Literal["trained", "random", "none"] = "none"
    neighbours: int = Field(default=2, ge=0, le=64)
    graph_dim: int = Field(default=64, ge=4, le=4_096)
    blocks: int = Field(default=2, ge=1, le=24)
    heads: int = Field(default=4, ge=1, le=64)
    encoder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    encoder_layers: int = Field(default=2, ge=1, le=128)
    decoder: str | None = None
    hidden: int = Field(default=256, ge=8, le=4_096, multiple_of=4)
    word_dim: int = Field(default=128, ge=1, le=4_096)
    vocabulary: int = Field(default=1_500, ge=10, le=100_000)

    search: Literal["likeliest", "beam", "consensus"] = "beam"
    beam: int = Field(default=8, ge=1, le=64)
    samples: int = Field(default=64, ge=1, le=1_024)
    word_bonus: float | None = Field(default=None, ge=-100, le=100)

    dropout: float = Field(default=0.2, ge=0, lt=1)
    hiding: float = Field(default=0.1, ge=0, lt=1)
    repeats: int | None = Field(default=None, ge=1)
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    learning_rate: float = Field(default=4e-3, gt=0, le=1e30)
    mixed_precision: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    threads: int = Field(default_factory=get_available_threads, ge=1, le=1_024)
    device: str = "cpu"

    @classmethod
    def resolve(cls, overrides: Mapping[str, Any]) -> Self:
        """Merge the model's defaults, the preset and the user's values, in increasing precedence.

        Args:
            overrides: The user's values, by setting name.

        Returns:
            The validated settings.

        Raises:
            InputError: If a name or a value is invalid.
        """
        preset = str(overrides.get("preset", "default")).lower()
        if preset not in _PRESETS:
            raise build_choice_error("preset", overrides["preset"], _PRESETS)
        model = str(overrides.get("model", "gt-kbqg" if preset == "paper" else "gt-consensus")).lower()
        defaults = _MODEL_DEFAULTS.get(model, {}) | _PRESETS[preset]
        if preset == "paper" and model in _MODELS_WITH_ENCODER:
            defaults |= _PAPER_ENCODER
        return cls.parse({**defaults, **overrides, "model": model, "preset": preset})

    @property
    def is_neural(self) -> bool:
        """Whether the model has a network."""
        return self.model not in (TEMPLATE_MODEL, RULE_BASED_MODEL)

    @property
    def uses_graph_encoder(self) -> bool:
        """Whether the network embeds graph nodes, and so can use `vectors`."""
        return self.model in ("enc-dec", "zero-shot") or (self.model.startswith("gt-") and self.graph_encoder)

    def compute_schedule(self, num_questions: int) -> dict[str, int]:
        """Fill in the schedule. A small data set gets smaller batches and more epochs, to have enough optimizer steps.

        Args:
            num_questions: The positive number of training questions.

        Returns:
            `batch_size` and `epochs`. One that is already set keeps its value.
        """
        base_epochs = _FINE_TUNING_BASE_EPOCHS if self.decoder else _BASE_EPOCHS
        max_batch_size = _FINE_TUNING_MAX_BATCH_SIZE if self.decoder else _MAX_BATCH_SIZE
        default_batch_size = min(max(num_questions // _TARGET_BATCHES_PER_EPOCH, _MIN_BATCH_SIZE), max_batch_size)
        batch_size = self.batch_size or default_batch_size
        batches_per_epoch = math.ceil(num_questions / batch_size)
        default_epochs = max(base_epochs, math.ceil(_MIN_BATCHES_PER_EPOCH * base_epochs / batches_per_epoch))
        return {"batch_size": batch_size, "epochs": self.epochs or default_epochs}

    def with_search_overrides(self, overrides: Mapping[str, Any], other_options: Iterable[str] = ()) -> Self:
        """Copy the settings with changes that need no retraining.

        Args:
            overrides: Values of `search`, `beam`, `samples`, `word_bonus` or `threads`. None is ignored. `beam`
                switches a `consensus` search to beam search, unless `search` is overridden too.
            other_options: The caller's other option names, which the error for an unknown name also suggests.

        Returns:
            The validated copy.

        Raises:
            InputError: If a name or a value is invalid.
        """
        overrides = {name: value for name, value in overrides.items() if value is not None}
        unknown_names = [name for name in overrides if name not in _SEARCH_SETTINGS]
        if unknown_names:
            raise build_choice_error("option", unknown_names[0], (*other_options, *_SEARCH_SETTINGS))
        if "beam" in overrides and self.search == "consensus":
            overrides.setdefault("search", "beam")
        return self.parse(dict(self) | overrides)

    @field_validator("encoder", mode="before")
    @classmethod
    def _parse_disabled_encoder(cls, encoder: object) -> object:
        """Accept false and "none" for None, because TOML has no null."""
        return None if encoder is False or str(encoder).lower() == "none" else encoder

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.model not in MODELS:
            raise ValueError(str(build_choice_error("model", self.model, MODELS)).removesuffix("."))
        if self.encoder and self.model not in _MODELS_WITH_ENCODER:
            raise ValueError(
                f"`encoder` applies only to {' and '.join(_MODELS_WITH_ENCODER)}. Omit it for {self.model}"
            )
        if (self.decoder is None) == (self.model == "gt-t5"):
            raise ValueError("`decoder` names the pretrained model of gt-t5. Set it for that model and no other")
        if self.graph_dim % self.heads:
            raise ValueError(f"graph_dim = {self.graph_dim} is not divisible by heads = {self.heads}. Use a multiple")
        return self
