"""Conversion between a variant's factor values and its name, such as `transe dim=64 scorer=irn`."""

from collections.abc import Mapping
from typing import Any

from embeddings.settings import EmbeddingSettings

_EMBEDDING_SETTINGS = {*EmbeddingSettings.model_fields, "preset"}


def format_toml_value(value: Any) -> str:
    """Return `value` as a study file spells it, without quotes.

    Args:
        value: A setting's value.
    """
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_variant_name(factors: Mapping[str, Any]) -> str:
    """Return the name of a variant.

    Args:
        factors: The variant's value for each factor. A task's factor, such as `qa.scorer`, keeps its prefix only if
            the embeddings have a setting of the same name.
    """
    parts = []
    for name, value in factors.items():
        unprefixed_name = name.rpartition(".")[2]
        display_name = name if unprefixed_name in _EMBEDDING_SETTINGS else unprefixed_name
        text = format_toml_value(value)
        parts.append(text if name == "model" else f"{display_name}={text}")
    return " ".join(parts)


def parse_variant_name(variant_name: str) -> dict[str, str]:
    """Return the factor values, as strings, that a variant's name specifies.

    Args:
        variant_name: `name=value` pairs separated by spaces or commas. A word without `=` is the model.
    """
    factors = {}
    for word in variant_name.replace(",", " ").split():
        name, separator, value = word.partition("=")
        if separator:
            factors[name] = value
        else:
            factors["model"] = word.lower()
    return factors
