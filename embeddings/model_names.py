"""The names of the built-in models. This module imports nothing, so that `--help` lists them without NumPy."""

# Each is also the name of the model's module in `embeddings.interactions`.
BUILTIN_MODELS = ("transe", "transh", "transr", "distmult", "complex", "rotate")
DEFAULT_MODEL = "transe"
