"""TransE: Bordes et al. (2013), Translating Embeddings for Modeling Multi-relational Data."""

from typing import ClassVar

from embeddings.constraints import Constraints
from embeddings.interactions.registry import register_interaction
from embeddings.interactions.translational import TranslationalInteraction


@register_interaction
class TransE(TranslationalInteraction):
    """score = -||h + d - t||."""

    name = "transe"
    constraints = Constraints(unit_entities=True)
    pykeen_name = "transe"
    # The cheapest model can afford the most negatives.
    best_settings: ClassVar = {"negatives": 1024, "batch_size": 32, "negligible_push": 0.02}
    paper_squares_distance = False
