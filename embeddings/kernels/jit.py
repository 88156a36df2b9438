"""The Numba options and the disk cache of every compiled function."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import cfunc, njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba widens arithmetic with a Python float to 64 bits, and compiles a function again for each literal or integer
# width that it is passed. These casts prevent both.
f32 = cast(Callable[[float], float], np.float32)
i64 = cast(Callable[[Any], int], np.int64)

# Kernels allocate nothing, so they run without the reference counting that would dominate inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_SOURCE_PATTERNS = ("kernels/*.py", "interactions/*.py", "constraints.py", "relation_ids.py")


def _hash_sources() -> str:
    """Return a digest of every file whose code a kernel may inline."""
    digest = hashlib.sha256()
    for pattern in _SOURCE_PATTERNS:
        for path in sorted(Path(__file__).parents[1].glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


# Numba invalidates a cached function when its own file changes, which covers a model that is defined outside this
# package. It ignores the files of the callees, so their digest becomes part of the function's name.
_CACHE_SUFFIX = f"_{_hash_sources()}"


def jit_kernel(function: Function) -> Function:
    """Compile `function`, which Python calls, on its first call. The machine code is cached on disk."""
    function.__qualname__ += _CACHE_SUFFIX
    dispatcher = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package directory nor the user's cache directory is writable
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def jit_inline(function: Function) -> Function:
    """Compile `function`, which only compiled code calls, and inline it there."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, njit(**options, **_OPTIONS)(function))


def jit_callback(function: Callable[..., None], signature: Any) -> Any:
    """Compile a function that kernels call through a pointer, so that one compiled kernel serves every such function.

    Args:
        function: The function. Its machine code is cached on disk.
        signature: Its Numba signature.

    Returns:
        A Numba `CFunc`. Its `address` is valid for as long as it is referenced.
    """
    function.__qualname__ += _CACHE_SUFFIX
    try:
        return cfunc(signature, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache directory is writable
        return cfunc(signature, **_OPTIONS)(function)


def build_callback_caller(signature: Any) -> Any:
    """Build the intrinsic through which a kernel calls the result of `jit_callback`.

    Kernels take a plain address: a `CFunc` argument would add about 0.2 ms of type inference to each call from Python.

    Args:
        signature: The callback's Numba signature, which returns nothing.

    Returns:
        An intrinsic that takes the callback's address and a tuple of its arguments.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address, arguments = args
        argument_types = [context.get_value_type(argument_type) for argument_type in signature.args]
        function_type = ir.FunctionType(context.get_value_type(signature.return_type), argument_types)
        builder.call(builder.inttoptr(address, function_type.as_pointer()), cgutils.unpack_tuple(builder, arguments))

    return intrinsic(lambda _, address, arguments: (types.void(types.intp, types.Tuple(signature.args)), emit))


@contextmanager
def time_excluding_compilation() -> Iterator[list[float]]:
    """Yield a list whose sum, after the block, is the block's duration in seconds without Numba's compile time."""
    terms = [-time.perf_counter()]
    with event.install_timer("numba:compiler_lock", lambda compile_seconds: terms.append(-compile_seconds)):
        yield terms
    terms.append(time.perf_counter())


class _CompilationLogger(event.Listener):
    """Logs one message when the first kernel is compiled, and not loaded from the cache."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        dispatcher = compile_event.data["dispatcher"]
        if not self.has_logged and dispatcher.py_func.__qualname__.endswith(_CACHE_SUFFIX):
            self.has_logged = True
            hint = "This happens once" if dispatcher.stats.cache_path else "To keep them, set NUMBA_CACHE_DIR"
            logging.getLogger("kg_pipeline").info(f"Compiling kernels for this processor. {hint}.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationLogger())
