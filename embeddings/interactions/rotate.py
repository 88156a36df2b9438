"""RotatE: Sun et al. (2019), Knowledge Graph Embedding by Relational Rotation in Complex Space."""

from typing import ClassVar

import numpy as np

from embeddings.interactions.base import MultiplicativeInteraction
from embeddings.interactions.initializers import InitializerOptions, Shape
from embeddings.interactions.registry import register_interaction


@register_interaction
class RotatE(MultiplicativeInteraction):
    """score = -||h * r - t||, where each coordinate of r has modulus 1. The norm is L2, as in PyKEEN."""

    name = "rotate"
    is_distance = True
    is_complex = True
    pykeen_name = "rotate"
    default_settings: ClassVar = {
        "dim": 128,
        "norm": 2,
        "margin": 3.5,
        "temperature": 2.5,
        "negligible_push": 0,
        "learning_rate": 0.08,
        "relation_rate": 3,
    }

    def initialize_relations(self, shape: Shape, rng: np.random.Generator, options: InitializerOptions) -> np.ndarray:
        num_rows, num_floats = shape
        phases = rng.random((num_rows, num_floats // 2))  # as fractions of 2 pi
        return np.exp(2j * np.pi * phases).astype(np.complex64).view(np.float32)
