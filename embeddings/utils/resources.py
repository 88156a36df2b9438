"""The memory and CPUs that this process may use, given its CPU affinity and its cgroup (v1 or v2) limits.

psutil reports the host's memory, and loky reads only the root cgroup, which misses the limits of systemd and Slurm.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS_DIRECTORY = Path("/proc/self")
_MEMORY_FILES = (  # limit, usage, prefix of the page cache's keys in memory.stat
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # each yields a quota and a period


def get_available_memory() -> int:
    """Return the number of bytes that this process can allocate without swapping or exceeding a cgroup limit."""
    import psutil

    return min([psutil.virtual_memory().available, *_read_cgroup_headroom()])


def get_available_threads() -> int:
    """Return the number of CPUs in this process's affinity mask, or its CPU quota rounded up if that is lower."""
    return min([_count_schedulable_cpus(), *_read_cpu_quotas()])


def limit_native_thread_pools() -> None:
    """Default OMP_NUM_THREADS to the CPU quota, if there is one below the affinity mask's size.

    OpenBLAS, MKL and torch ignore the quota, and read this variable when they load. Polars reads the quota itself.
    """
    thread_count = get_available_threads()
    if thread_count < _count_schedulable_cpus():
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))


def _count_schedulable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _read_cpu_quotas() -> Iterator[int]:
    """Yield the quota, in whole CPUs, of each cgroup that has one."""
    for directory in _find_cgroup_directories("cpu"):
        for file_names in _CPU_QUOTA_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version's files, or the value "max"
                text = " ".join((directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _read_cgroup_headroom() -> Iterator[int]:
    """Yield each memory limit less its cgroup's usage, not counting the page cache, which the kernel reclaims."""
    for directory in _find_cgroup_directories("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version's files, or the value "max"
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                statistics = dict(line.split() for line in _read_lines(directory / "memory.stat"))
                page_cache = sum(int(statistics.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))
                yield max(0, limit - max(0, usage - page_cache))


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directory of this process's cgroup for `controller`, and those of its visible ancestors."""
    cgroup_paths = {}  # by file system type
    for line in _read_lines(_PROCESS_DIRECTORY / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            cgroup_paths["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            cgroup_paths["cgroup"] = PurePosixPath(path)

    for line in _read_lines(_PROCESS_DIRECTORY / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        file_system_type, *_, options = file_system.split(" ")
        if file_system_type not in cgroup_paths:
            continue
        if file_system_type == "cgroup" and controller not in options.split(","):
            continue
        mount_root, mount_point = mount.split(" ")[3:5]
        cgroup_path = cgroup_paths[file_system_type]
        for ancestor in (cgroup_path, *cgroup_path.parents):
            if ancestor.is_relative_to(mount_root):
                yield Path(mount_point, ancestor.relative_to(mount_root))


def _read_lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:  # not Linux, or a sandbox that hides the file
        return []
