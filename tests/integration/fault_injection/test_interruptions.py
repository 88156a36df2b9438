"""A kill or a full disk at any moment loses no work and leaves no partial result."""

import errno
import itertools
import os
import resource
from contextlib import contextmanager, suppress

import pytest

import kg_pipeline as kg
from tests.integration.fault_injection.harness import (
    COMMAND_NAMES,
    IS_EXHAUSTIVE,
    assert_resume_matches,
    intercept_os_calls,
    run_command,
    sample_faults,
)


@contextmanager
def limit_file_size(max_bytes):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def simulate_full_disk(successful_call_count):
    call_counter = itertools.count()

    def raise_if_full():
        if next(call_counter) >= successful_call_count:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return intercept_os_calls(raise_if_full, ("replace", "fsync"))


def count_write_calls(command):
    call_counter = itertools.count()
    with intercept_os_calls(lambda: next(call_counter), ("replace", "fsync")):
        run_command(command)
    return next(call_counter)


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_command_recovers_from_kill(command, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    for snapshot in sample_faults(command, "kill points", reference.snapshots, 3):
        change_to_temp_directory(snapshot)
        with suppress(kg.InputError):
            assert repr(kg.load_run("out"))
        assert_resume_matches(command, reference)


def test_run_resumes_after_kill_with_staged_inputs(get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run("qa train")
    change_to_temp_directory(reference.find_snapshots("out/.first-files/*")[-1])
    assert "Add --resume" in run_command("qa train").stderr
    assert_resume_matches("qa train", reference)


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_command_reports_full_disk_and_recovers(command, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    size_limits = {path.stat().st_size * 9 // 10 for path in reference.directory.rglob("*") if path.is_file()}
    faults = sample_faults(command, "file size limits", map(limit_file_size, sorted({0, *size_limits})), 1)
    if IS_EXHAUSTIVE:
        change_to_temp_directory()
        faults += sample_faults(
            command, "full-disk points", map(simulate_full_disk, range(count_write_calls(command))), 0
        )
    for fault in faults:
        change_to_temp_directory()
        with fault:
            result = run_command(command)
        assert result.exit_code in (1, 2)
        assert "disk space" in result.stderr
        assert_resume_matches(command, reference)
