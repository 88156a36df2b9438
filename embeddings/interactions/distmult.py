"""DistMult: Yang et al. (2015), Embedding Entities and Relations for Learning and Inference in Knowledge Bases."""

from typing import ClassVar

from embeddings.interactions.base import MultiplicativeInteraction
from embeddings.interactions.registry import register_interaction


@register_interaction
class DistMult(MultiplicativeInteraction):
    """score = sum(h * r * t)."""

    name = "distmult"
    pykeen_name = "distmult"
    # The N3 penalty replaces PyKEEN's regularizer and constraint.
    pykeen_kwargs: ClassVar = {"regularizer": None, "entity_constrainer": None}
    default_settings: ClassVar = {**MultiplicativeInteraction.default_settings, "dim": 256}
