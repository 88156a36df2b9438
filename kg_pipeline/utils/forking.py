"""Raising, instead of deadlocking, in a process that was forked after Polars had started its thread pool.

The child inherits the pool's state but not its threads, and Polars cannot restart them. So every public function and
member is guarded, unless it is marked `fork_safe`. Inheriting or unpickling an object never raises: an exception while
a worker of a `multiprocessing.Pool` unpickles its task would hang the pool.
"""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, wraps
from inspect import isfunction
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from embeddings.utils.errors import InputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_PROCESS_DIRECTORY = Path("/proc/self")
_PF_FORKNOEXEC = 0x40  # Linux's process flag: forked, and has not called exec
_STAT_FLAGS_INDEX = 6  # among the fields of /proc/PID/stat that follow the command name
_POOL_THREAD_NAME = re.compile(r"polars-\d+")

_pool_owner_pid: int | None = None  # the process that has the pool's threads, once a guarded call has determined it
_UNKNOWN_ANCESTOR_PID = -1
_lock = threading.Lock()


def fork_safe(function: Function) -> Function:
    """Exempt a function from `guard_class`.

    Args:
        function: A method or a property's getter that never runs work on Polars' thread pool.

    Returns:
        `function`, marked.
    """
    vars(function)["is_fork_safe"] = True
    return function


def guard_function(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function raise `InputError` in a process that lacks Polars' threads.

    Args:
        function: A function that may use Polars.

    Returns:
        The guarded wrapper, or `function` itself if it is `fork_safe`.
    """
    if getattr(function, "is_fork_safe", False):
        return function

    @wraps(function)
    def call_guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _get_pool_owner_pid() != os.getpid():
            name = function.__name__
            if args and "." in function.__qualname__:  # the class that defines a member may be an internal base class
                receiver_class = args[0] if isinstance(args[0], type) else type(args[0])
                name = f"{receiver_class.__name__}.{name}"
            raise InputError(
                f"{name} cannot run in this process: it was forked after its parent had used Polars, "
                "whose thread pool does not survive a fork. Use the 'spawn' start method, as in "
                "multiprocessing.get_context('spawn').Pool() or DataLoader(multiprocessing_context='spawn')."
            )
        return function(*args, **kwargs)

    return call_guarded


def guard_class(cls: Class) -> Class:
    """Apply `guard_function` to a class's public members, constructor and notebook hooks.

    Args:
        cls: The class. Members that it inherits are not affected.

    Returns:
        `cls`, modified in place.
    """
    for name, member in list(vars(cls).items()):
        is_constructor = name == "__init__" and not is_dataclass(cls)
        if name.startswith("_") and not (is_constructor or name.startswith("_repr_")):
            continue
        if isinstance(member, cached_property):  # a value that is already cached stays readable
            member.func = guard_function(member.func)
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(guard_function(member.fget)))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(guard_function(member.__func__)))
        elif isfunction(member):
            setattr(cls, name, guard_function(member))
    return cls


def _get_pool_owner_pid() -> int:
    """Return the id of the process that has Polars' threads, determining it on the first call."""
    global _pool_owner_pid
    if _pool_owner_pid is None:
        with _lock:
            if _pool_owner_pid is None:
                _pool_owner_pid = os.getpid() if _start_thread_pool() else _UNKNOWN_ANCESTOR_PID
    return _pool_owner_pid


def _start_thread_pool() -> bool:
    """Start Polars' pool if necessary, and return False if it is inherited from a parent that used Polars directly.

    That case is detected only on Linux, the one platform where fork is a default start method.
    """
    import polars as pl

    thread_names = _read_thread_names() if _is_forked() else None
    pl.thread_pool_size()  # starts the threads, unless this process or an ancestor already has
    if thread_names is None or any(map(_POOL_THREAD_NAME.match, thread_names.values())):
        return True
    return bool(_read_thread_names().keys() - thread_names.keys())


def _is_forked() -> bool:
    """Return whether Linux reports this process as forked without a later exec."""
    try:
        status = (_PROCESS_DIRECTORY / "stat").read_bytes()
    except OSError:  # not Linux
        return False
    flags = status.rpartition(b")")[2].split()[_STAT_FLAGS_INDEX]
    return bool(int(flags) & _PF_FORKNOEXEC)


def _read_thread_names() -> dict[str, str]:
    """Return the name of each thread of this process, by thread id."""
    names = {}
    for directory in (_PROCESS_DIRECTORY / "task").iterdir():
        with suppress(OSError):  # the thread has exited
            names[directory.name] = os.fsdecode((directory / "comm").read_bytes())
    return names
