"""The lookup from the value of the setting `model` to its interaction."""

from typing import TypeVar

from embeddings.interactions.base import Interaction
from embeddings.utils.errors import InputError, build_choice_error

InteractionClass = TypeVar("InteractionClass", bound=type[Interaction])

_INTERACTIONS: dict[str, Interaction] = {}


def register_interaction(interaction_class: InteractionClass) -> InteractionClass:
    """Make a model available under its `name`. This also works as a class decorator.

    Args:
        interaction_class: A concrete subclass of `Interaction`.

    Returns:
        `interaction_class`.

    Raises:
        InputError: If the name is taken, or is not lowercase.
    """
    name = interaction_class.name
    if name in _INTERACTIONS:
        raise InputError(f"A model named {name!r} is already registered. Change {interaction_class.__name__}.name.")
    if name != name.lower():
        raise InputError(f"{interaction_class.__name__}.name must be lowercase, got {name!r}.")
    _INTERACTIONS[name] = interaction_class()
    return interaction_class


def get_interaction(model: str) -> Interaction:
    """Look up a registered model.

    Args:
        model: The model's lowercase name.

    Returns:
        Its interaction, which is stateless and shared.

    Raises:
        InputError: If no model has that name.
    """
    if model not in _INTERACTIONS:
        raise build_choice_error("model", model, _INTERACTIONS)
    return _INTERACTIONS[model]


def get_model_names() -> tuple[str, ...]:
    """Return the names of all models, in order of registration."""
    return tuple(_INTERACTIONS)


def get_translational_model_names() -> tuple[str, ...]:
    """Return the names of the translational models, in order of registration."""
    return tuple(name for name, interaction in _INTERACTIONS.items() if interaction.is_translational)
