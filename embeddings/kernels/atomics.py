"""Atomic counters, through which the threads of one kernel claim tasks and wait for each other."""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from embeddings.kernels.jit import jit_inline

_SPINS_BEFORE_YIELD = 2_000
_PADDING_INTEGERS = 16  # on each side of a counter

_yield_processor = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def allocate_counter() -> np.ndarray:
    """Return a zeroed counter, padded so that it shares no cache line with another."""
    return np.zeros(2 * _PADDING_INTEGERS, np.int64)[_PADDING_INTEGERS : _PADDING_INTEGERS + 1]


def _get_data_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, args[0]).data


@intrinsic
def increment_counter(_: Any, counter: Any) -> Any:
    """Add 1 to `counter` atomically, and return the previous value. `wait_until_count` then sees earlier writes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_data_pointer(context, builder, signature, args)
        return builder.atomic_rmw("add", pointer, ir.IntType(64)(1), "acq_rel")

    return types.int64(counter), emit


@intrinsic
def _load_counter(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_get_data_pointer(context, builder, signature, args), "acquire", align=8)

    return types.int64(counter), emit


@jit_inline
def wait_until_count(counter: np.ndarray, count: int) -> None:
    """Spin until `counter` reaches `count`. A long wait yields the processor to the threads that it waits for."""
    spin_count = 0
    while _load_counter(counter) < count:
        spin_count += 1
        if spin_count > _SPINS_BEFORE_YIELD:
            _yield_processor()
