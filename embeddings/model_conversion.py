"""Conversion between a PyKEEN model and the settings and weights that describe it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from pykeen.models import ERModel, model_resolver
from pykeen.nn.modules import interaction_resolver
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary

from embeddings.interactions import Interaction, get_interaction, get_model_names
from embeddings.models import (
    RELEASED_CLASSES,
    HyperplaneInteraction,
    InteractionModel,
    MatrixInteraction,
    RegisteredInteraction,
    RegisteredModel,
)
from embeddings.pykeen_tables import get_embeddings, get_parameter, is_reciprocal
from embeddings.relation_ids import count_directed_relations
from embeddings.settings import ModelSettings
from embeddings.weights import NamedArrays

_SCORING_METHODS = ("_get_representations", "score_hrt", "score_h", "score_t", "predict", "predict_h", "predict_t")
_TRAINING_METHODS = ("collect_regularization_term", "post_forward_pass", "post_parameter_update")


def find_overridden_methods(model: ERModel) -> Iterator[str]:
    """Yield the names of the methods that `model` overrides and that the backends, which read its tables, bypass."""
    for name in _SCORING_METHODS + _TRAINING_METHODS:
        known_methods = (getattr(ERModel, name), getattr(InteractionModel, name))
        if getattr(getattr(model, name), "__func__", None) not in known_methods:
            yield name


def find_interaction(model: ERModel) -> Interaction | None:
    """Identify a PyKEEN model's score function.

    Args:
        model: A model of `embeddings.models` or of PyKEEN.

    Returns:
        The registered model with the same score function, or None. A subclass of an interaction module matches none.
    """
    module = model.interaction
    if type(module) in (RegisteredInteraction, HyperplaneInteraction, MatrixInteraction):
        return get_interaction(str(module.model_name))
    for interaction in map(get_interaction, get_model_names()):
        if interaction.pykeen_name and type(module) is interaction_resolver.lookup(interaction.pykeen_name):
            return interaction
    return None


def infer_model_settings(model: ERModel) -> ModelSettings | None:
    """Describe a PyKEEN model for the fused kernels.

    Args:
        model: A model of `embeddings.models` or of PyKEEN, such as PyKEEN's TransE.

    Returns:
        The model's settings, or None if the fused kernels cannot score as it does.

    Raises:
        InputError: If `get_embeddings` does not support the model.
    """
    embeddings = get_embeddings(model)
    interaction = find_interaction(model)
    norm = getattr(model.interaction, "p", 2)
    has_plain_tables = all(
        embedding.normalizer is None and get_parameter(embedding).dtype == torch.float32
        for embedding in embeddings.values()
    )
    if interaction is None or not interaction.is_translational or norm not in (1, 2) or not has_plain_tables:
        return None
    return ModelSettings.parse(
        {
            "model": interaction.name,
            "dim": embeddings["entities"].shape[0],
            "norm": norm,
            "squared": norm == 2 and getattr(model.interaction, "power_norm", False),
            "reciprocal": is_reciprocal(model),
        }
    )


def build_model(settings: ModelSettings, weights: NamedArrays, device: str = "cpu") -> ERModel:
    """Build a PyKEEN model around existing weights.

    Args:
        settings: The model. If these are a run's `EmbeddingSettings`, it gets their `constraints` too.
        weights: Its tables, whose memory the model shares on the CPU.
        device: A torch device name.

    Returns:
        The model, in evaluation mode.
    """
    rows_per_relation = count_directed_relations(1) if settings.reciprocal else 1
    num_relations = len(weights["relations"]) // rows_per_relation
    with torch.device("meta"):  # or PyKEEN would fill a second set of tables with random numbers
        model = _get_model_factory(settings)(
            triples_factory=KGInfo(len(weights["entities"]), num_relations, create_inverse_triples=False),
            embedding_dim=settings.dim,
            random_seed=NoRandomSeedNecessary,
        )
    for name, embedding in get_embeddings(model).items():
        values = torch.from_numpy(weights[name]).flatten(1).to(device)
        embedding._embeddings.weight = torch.nn.Parameter(values)
    model._random_seed = None  # PyKEEN's checkpoints read it, but `NoRandomSeedNecessary` leaves it unset
    return model.eval()


def _get_model_factory(settings: ModelSettings) -> Callable[..., Any]:
    """Return the model's PyKEEN class, with the arguments that are specific to it bound."""
    interaction = settings.interaction
    if interaction.pykeen_name and not interaction.is_translational:
        return partial(model_resolver.lookup(interaction.pykeen_name), **interaction.pykeen_kwargs)
    model_class: Any = RELEASED_CLASSES.get(settings.model, partial(RegisteredModel, model_name=settings.model))
    return partial(
        model_class,
        scoring_fct_norm=settings.norm,
        power_norm=settings.squared,
        reciprocal=settings.reciprocal,
        constraints=getattr(settings, "constraints", False),
    )
