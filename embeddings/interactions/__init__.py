"""The embedding models, one module each. Importing this package imports neither torch nor Numba.

To add a model, define it with `@register_interaction` in a module of its name, and add that to `BUILTIN_MODELS`.
"""

from importlib import import_module

from embeddings.interactions.base import Interaction, MultiplicativeInteraction
from embeddings.interactions.registry import (
    get_interaction,
    get_model_names,
    get_translational_model_names,
    register_interaction,
)
from embeddings.interactions.translational import ProjectionInteraction, ProjectionKernels, TranslationalInteraction
from embeddings.model_names import BUILTIN_MODELS

__all__ = [
    "Interaction",
    "MultiplicativeInteraction",
    "ProjectionInteraction",
    "ProjectionKernels",
    "TranslationalInteraction",
    "get_interaction",
    "get_model_names",
    "get_translational_model_names",
    "register_interaction",
]

for _name in BUILTIN_MODELS:
    import_module(f"{__name__}.{_name}")
