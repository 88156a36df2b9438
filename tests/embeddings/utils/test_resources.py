import os
from types import SimpleNamespace

import psutil
import pytest

from embeddings.capacity import GraphSize, validate_host_memory
from embeddings.settings import EmbeddingSettings
from embeddings.utils import resources
from embeddings.utils.errors import InputError
from embeddings.utils.resources import get_available_memory, get_available_threads, limit_native_thread_pools
from kg_pipeline.ablation.execution.executors import LocalExecutor

GB = 10**9
HOST_MEMORY = 500 * GB
HOST_CPU_COUNT = 64
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Mock a large host, and return a function that writes this process's /proc and cgroup files."""
    monkeypatch.setattr(resources, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST_MEMORY))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(HOST_CPU_COUNT)), raising=False)

    def write_files(version, files, cgroup_path="/", mount_root="/"):
        mounts = ["20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw"]
        if version == 2:
            memberships = [f"0::{cgroup_path}"]
            mounts.append(f"30 20 0:26 {mount_root} {tmp_path}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate")
        else:
            memberships = [f"4:memory:{cgroup_path}", "3:cpuset:/other", f"2:cpu,cpuacct:{cgroup_path}", "0::/"]
            mounts.append(f"31 20 0:27 {mount_root} {tmp_path}/fs/memory rw - cgroup cgroup rw,memory")
            mounts.append(f"32 20 0:28 {mount_root} {tmp_path}/fs/cpu rw - cgroup cgroup rw,cpu,cpuacct")
        (tmp_path / "cgroup").write_text("\n".join(memberships) + "\n")
        (tmp_path / "mountinfo").write_text("\n".join(mounts) + "\n")
        for name, content in files.items():
            path = tmp_path / "fs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return write_files


def test_resources_without_cgroups_equal_the_host(write_cgroups):
    assert get_available_memory() == HOST_MEMORY
    assert get_available_threads() == HOST_CPU_COUNT


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"memory.max": 8 * GB, "memory.high": "max"}, 5 * GB),
        ({"memory.max": 8 * GB, "memory.high": 4 * GB}, 1 * GB),
        ({"memory.max": 2 * GB}, 0),
        ({"memory.max": "max"}, HOST_MEMORY),
        ({"memory.max": 900 * GB}, HOST_MEMORY),
    ],
)
def test_v2_memory_excludes_page_cache_but_not_shared_memory(write_cgroups, limits, expected):
    statistics = f"anon {2 * GB}\nfile {5 * GB}\nshmem {GB}\ninactive_file {3 * GB}\nactive_file {GB}"
    write_cgroups(2, limits | {"memory.current": 7 * GB, "memory.stat": statistics})
    assert get_available_memory() == expected


@pytest.mark.parametrize(("limit", "expected"), [(8 * GB, 5 * GB), (V1_UNLIMITED, HOST_MEMORY)])
def test_v1_memory_in_a_container_whose_cgroup_is_the_mount_root(write_cgroups, limit, expected):
    files = {
        "memory/memory.limit_in_bytes": limit,
        "memory/memory.usage_in_bytes": 7 * GB,
        "memory/memory.stat": f"inactive_file 5\ntotal_inactive_file {3 * GB}\ntotal_active_file {GB}",
    }
    write_cgroups(1, files, cgroup_path="/docker/abc", mount_root="/docker/abc")
    assert get_available_memory() == expected


def test_resources_use_the_lowest_ancestor_limit_and_ignore_siblings(write_cgroups):
    files = {
        "job/memory.max": 10 * GB,
        "job/memory.current": 8 * GB,
        "job/cpu.max": "300000 100000",
        "job/step/memory.max": 6 * GB,
        "job/step/memory.current": GB,
        "job/step/cpu.max": "800000 100000",
        "job/sibling/cpu.max": "100000 100000",
    }
    write_cgroups(2, files, cgroup_path="/job/step")
    assert get_available_memory() == 2 * GB
    assert get_available_threads() == 3


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("quota", "expected"), [(25_000, 1), (100_000, 2), (125_000, 3), (10**7, 64), (None, 64)])
def test_threads_follow_the_cpu_quota(write_cgroups, version, quota, expected):
    if version == 2:
        files = {"cpu.max": f"{quota or 'max'} 50000"}
    else:
        files = {"cpu/cpu.cfs_quota_us": quota or -1, "cpu/cpu.cfs_period_us": 50_000}
    write_cgroups(version, files)
    assert get_available_threads() == expected


@pytest.mark.parametrize(
    ("quota", "initial", "expected"), [(200_000, None, "2"), (200_000, "5", "5"), ("max", None, None)]
)
def test_native_thread_pools_default_to_the_quota(write_cgroups, monkeypatch, quota, initial, expected):
    write_cgroups(2, {"cpu.max": f"{quota} 100000"})
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": initial} if initial else {})
    limit_native_thread_pools()
    assert os.environ.get("OMP_NUM_THREADS") == expected


def test_training_and_studies_use_the_limits(write_cgroups):
    write_cgroups(2, {"cpu.max": "300000 100000", "memory.max": 3 * GB, "memory.current": GB})
    settings = EmbeddingSettings(
        model="transe",
        dim=256,
        loss="margin",
        margin=1,
        negatives=1,
        batch_size=1,
        optimizer="sgd",
        learning_rate=1,
        epochs=1,
    )
    assert settings.threads == 3
    validate_host_memory(settings, GraphSize(1_000_000, 1, 1))
    with pytest.raises(InputError, match=r"2\.0 GB is free"):
        validate_host_memory(settings, GraphSize(3_000_000, 1, 1))
    executor = LocalExecutor(None)
    assert executor.core_count == 3
    assert executor.memory_bytes == pytest.approx(1.8 * GB)
