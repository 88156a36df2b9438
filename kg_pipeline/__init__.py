"""Knowledge graph embeddings with one call.

>>> import kg_pipeline as kg
>>> run = kg.train("umls", model="transh")
>>> run.predict(head="virus", relation="causes")
"""

from typing import Any

import lazy_loader

from kg_pipeline.utils.shadowing import validate_embeddings_package

validate_embeddings_package()

from embeddings.utils.resources import limit_native_thread_pools  # noqa: E402
from kg_pipeline.utils.forking import guard_function  # noqa: E402

limit_native_thread_pools()

# __init__.pyi lists the public names. Each is imported at its first use, so that `--help` responds immediately.
_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """Import the public `name`, and guard it against a fork if it is a function."""
    value = _import_attribute(name)
    if not isinstance(value, type):
        value = guard_function(value)
        value.__module__ = __name__  # pickle looks the wrapper up by module and name, and requires the same object
    globals()[name] = value
    return value
