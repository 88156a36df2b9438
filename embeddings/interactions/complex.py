"""ComplEx: Trouillon et al. (2016), Complex Embeddings for Simple Link Prediction."""

from typing import ClassVar

from embeddings.interactions.base import MultiplicativeInteraction
from embeddings.interactions.registry import register_interaction


@register_interaction
class ComplEx(MultiplicativeInteraction):
    """score = Re(sum(h * r * conj(t)))."""

    name = "complex"
    is_complex = True
    pykeen_name = "complex"
    pykeen_kwargs: ClassVar = {"regularizer": None}  # the N3 penalty replaces it
