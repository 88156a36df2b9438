"""Detection of a user's module that shadows the `embeddings` package, which is installed beside this one."""

import sys
from importlib.util import find_spec
from pathlib import Path


def validate_embeddings_package() -> None:
    """Check which file `import embeddings` would load, without executing it.

    Raises:
        ImportError: It is not the file installed with this package.
        SystemExit: Likewise, with status 2, when the process is the `kg-pipeline` command.
    """
    spec = find_spec("embeddings")
    if spec is None or spec.origin is None:
        return  # the import itself reports a missing package
    origin = Path(spec.origin)
    expected_origin = Path(__file__).parents[2] / "embeddings" / origin.name
    if origin.resolve() == expected_origin.resolve():
        return
    shadowing_path = origin.parent if spec.submodule_search_locations else origin
    message = (
        f"{shadowing_path} shadows the `embeddings` package that kg-pipeline needs ({expected_origin.parent}). "
        "Rename it, or move it to a directory that is not on sys.path."
    )
    if _is_command_process():
        print(f"Error: {message}", file=sys.stderr)
        raise SystemExit(2)
    raise ImportError(message, name="embeddings", path=str(origin))


def _is_command_process() -> bool:
    """Return whether this process is `kg-pipeline` or `python -m kg_pipeline`."""
    if sys.argv[0] == "-m":  # its value while `python -m` imports the module's package
        return sys.orig_argv[-len(sys.argv)] == "kg_pipeline"
    return Path(sys.argv[0]).stem == "kg-pipeline"
