"""The defaults of a study that `--help` shows. This module imports nothing, so that the help responds immediately."""

DEFAULT_MODELS = ("transe", "transh", "transr")  # not from the registry: a new model must not extend existing studies
