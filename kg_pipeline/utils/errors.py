"""The released exceptions. `kg_pipeline/__init__.pyi` can import only from its own package."""

from embeddings.utils.errors import DivergenceError, InputError

__all__ = ["DivergenceError", "InputError"]
