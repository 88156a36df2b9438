"""Access to the weight tables of any PyKEEN model, under this package's table names."""

import torch
from pykeen.models import ERModel
from pykeen.nn.representation import Embedding

from embeddings.utils.errors import InputError
from embeddings.weights import NamedArrays


def get_parameter(embedding: Embedding) -> torch.nn.Parameter:
    """Return the table of `embedding`, with one flat row for each id."""
    return next(embedding.parameters())


def get_embeddings(model: ERModel) -> dict[str, Embedding]:
    """Name a PyKEEN model's embeddings as `weights.compute_weight_shapes` names the tables.

    Args:
        model: Any PyKEEN model.

    Returns:
        Its entity embedding, and its one or two relation embeddings.

    Raises:
        InputError: If the model has other representations or parameters.
    """
    entities = list(getattr(model, "entity_representations", []))
    relations = list(getattr(model, "relation_representations", []))
    representations = entities + relations
    is_supported = (
        len(entities) == 1
        and len(relations) in (1, 2)
        and all(type(representation) is Embedding for representation in representations)
        and len(list(model.parameters())) == len(representations)
    )
    if not is_supported:
        raise InputError(
            f"{type(model).__name__} is not supported: its weights must be one plain embedding for entities and "
            "one or two for relations. Use PyKEEN's own training loop and evaluator for it."
        )
    return dict(zip(("entities", "relations", "projections"), representations, strict=False))


def get_weights(model: ERModel) -> NamedArrays:
    """Return the tables of `model` as arrays, which share its memory if it is on the CPU."""
    return {
        name: get_parameter(embedding).detach().cpu().numpy().reshape(embedding.max_id, *embedding.shape[:-1], -1)
        for name, embedding in get_embeddings(model).items()
    }


def is_reciprocal(model: ERModel) -> bool:
    """Return whether `model` has separate weights for each direction of a relation."""
    return model.use_inverse_triples or getattr(model, "reciprocal", False)
