"""Tuned settings for a model, a preset and a graph size. Model-specific values are in its interaction."""

import math
from collections.abc import Mapping
from typing import Any

from embeddings.interactions import Interaction, get_interaction, get_translational_model_names
from embeddings.model_names import DEFAULT_MODEL
from embeddings.settings import MAX_VALIDATION_TRIPLES, EmbeddingSettings
from embeddings.utils.errors import InputError, build_choice_error

PRESETS = ("default", "paper", "best")

DEFAULT_OPTIMIZER_SETTINGS: dict[str, Any] = {
    "loss": "self-adversarial",
    "margin": 7,
    "negatives": 128,
    "negligible_push": 0.05,
    "batch_size": 64,
    "optimizer": "adagrad",
    "learning_rate": 0.07,
    "relation_rate": 2,
}
_DEFAULT_SETTINGS = DEFAULT_OPTIMIZER_SETTINGS | {"patience": 4}
_PAPER_SETTINGS: dict[str, Any] = {
    "dim": 100,
    "constraints": True,
    "loss": "margin",
    "margin": 2,
    "negatives": 1,
    "shared_negatives": False,
    "bernoulli": True,
    "batch_size": 32,
    "optimizer": "sgd",
    "learning_rate": 0.001,
    "decay": False,
}

_MAX_BASE_EPOCHS = 400
_MAX_PAPER_EPOCHS = 1_000
_PAPER_EPOCH_MULTIPLIER = 5
_MIN_VALIDATIONS = 6
_MAX_VALIDATIONS = 20
_MIN_LARGE_GRAPH_TRIPLES = 2_000_000
# Training costs, as multiples of the time for one distance in ranking.
_COST_PER_NEGATIVE = 2.2
_TRIPLE_OVERHEAD_IN_NEGATIVES = 16


def resolve_settings(
    num_triples: int, num_relations: int, preset: str, overrides: Mapping[str, Any], num_entities: int = 1
) -> EmbeddingSettings:
    """Scale a preset to a graph, and apply the user's overrides.

    Args:
        num_triples: The number of training triples, which sets the number of epochs.
        num_relations: The number of relations, which sets the margin.
        preset: One of `PRESETS`.
        overrides: The user's settings. The name under "model" is case-insensitive.
        num_entities: The number of entities, which sets the number of validations.

    Returns:
        Complete settings.

    Raises:
        InputError: If the model, the preset or a setting is unknown or invalid, or they cannot be combined.
    """
    interaction = get_interaction(str(overrides.get("model", DEFAULT_MODEL)).lower())
    if preset not in PRESETS:
        raise build_choice_error("preset", preset, PRESETS)
    overrides = {**overrides, "model": interaction.name}

    # Larger graphs need fewer epochs: 400 up to 2,000 triples, 94 at 270,000 and 29 at 14 million.
    base_epochs = min(_MAX_BASE_EPOCHS, round(4_000 * num_triples**-0.3))
    if preset == "paper":
        values = _build_paper_preset(interaction, base_epochs)
    else:
        values = _build_default_preset(interaction, base_epochs, num_relations)
    if preset == "best":
        values |= {"dim": 2 * values["dim"], "negatives": 512, "epochs": 2 * values["epochs"], "patience": 0}
        values |= interaction.best_settings

    provisional = EmbeddingSettings.parse(values | overrides)
    if not interaction.is_translational and provisional.optimizer == "sgd" and "learning_rate" not in overrides:
        raise InputError(
            f"{provisional.model} has no tuned learning rate for optimizer = 'sgd'. "
            "Give learning_rate too, or leave optimizer out."
        )
    num_epochs = max(provisional.epochs, values["epochs"])
    values["validations"] = _compute_validation_count(num_epochs, provisional.negatives, num_triples, num_entities)
    values["pretrain_epochs"] = interaction.pretrain_epoch_ratio * provisional.epochs
    if preset == "paper":
        values |= _adapt_paper_preset(provisional)
    elif interaction.is_translational:
        values |= _adapt_translational_preset(provisional)
    return EmbeddingSettings.parse(values | overrides)


def _get_default_settings(interaction: Interaction) -> dict[str, Any]:
    return {**_DEFAULT_SETTINGS, **interaction.default_settings}


def _build_default_preset(interaction: Interaction, base_epochs: int, num_relations: int) -> dict[str, Any]:
    values = _get_default_settings(interaction)
    values["epochs"] = base_epochs // interaction.epoch_divisor
    if interaction.is_translational:  # fewer relations need a smaller margin: 4.5 for 10 relations, 6 for 50
        values["margin"] = min(values["margin"], round(6 + math.log2(num_relations)) / 2)
    return values


def _build_paper_preset(interaction: Interaction, base_epochs: int) -> dict[str, Any]:
    if not interaction.is_translational:
        models = ", ".join(get_translational_model_names())
        raise InputError(f"The paper preset exists for {models}, not for {interaction.name}. Use default or best.")
    num_epochs = min(_MAX_PAPER_EPOCHS, _PAPER_EPOCH_MULTIPLIER * base_epochs)
    return _PAPER_SETTINGS | {"epochs": num_epochs // interaction.paper_epoch_divisor}


def _compute_validation_count(num_epochs: int, num_negatives: int, num_triples: int, num_entities: int) -> int:
    """Limit validation to half the training time. On a sparse graph, ranking would otherwise dominate the run."""
    if num_triples >= _MIN_LARGE_GRAPH_TRIPLES:
        return _MIN_VALIDATIONS
    training_cost = _COST_PER_NEGATIVE * num_epochs * num_triples * (num_negatives + _TRIPLE_OVERHEAD_IN_NEGATIVES)
    num_validation_triples = min(MAX_VALIDATION_TRIPLES, 1 + num_triples // 10)
    validation_cost = 2 * num_validation_triples * num_entities
    return min(_MAX_VALIDATIONS, max(_MIN_VALIDATIONS, int(training_cost / 2 / validation_cost)))


def _adapt_paper_preset(settings: EmbeddingSettings) -> dict[str, Any]:
    """Return the values that keep the paper preset working with the user's norm and optimizer."""
    values: dict[str, Any] = {}
    if settings.norm == 2:
        squared = settings.interaction.paper_squares_distance
        values |= {"squared": squared, "margin": 1 if squared else 0.25, "learning_rate": 0.01}
    if settings.optimizer == "adagrad":
        values["learning_rate"] = 0.02
    return values


def _adapt_translational_preset(settings: EmbeddingSettings) -> dict[str, Any]:
    """Return the values that keep the default and best presets working with the user's dim, norm and optimizer."""
    defaults = _get_default_settings(settings.interaction)
    # A larger dim spreads the margin over more coordinates, so each needs smaller steps.
    learning_rate = defaults["learning_rate"] * (defaults["dim"] / settings.dim) ** 0.5
    values: dict[str, Any] = {"learning_rate": round(learning_rate, 4)}
    if settings.norm == 2:
        values |= {"margin": 3.5, "temperature": 2.5}
    if settings.optimizer == "sgd":
        values |= {"learning_rate": 0.002, "pretrain_rate": 1, "projection_rate": 0.1}
    return values
