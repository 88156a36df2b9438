"""`qg generate` resumes only from intact side files, and has one writer at a time."""

import errno
import os
from pathlib import Path

import pytest

from kg_pipeline.io.locking import lock_output_file
from tests.integration.fault_injection.harness import (
    assert_resume_matches,
    load_result_files,
    run_command,
)

COMMAND = "qg generate"
PARTIAL_PATH = Path("out.csv.partial")
PROGRESS_PATH = Path("out.csv.progress")


@pytest.fixture
def reference(get_uninterrupted_run):
    return get_uninterrupted_run(COMMAND)


@pytest.mark.parametrize(
    ("path", "corrupt"),
    [(PARTIAL_PATH, bytes.swapcase), (PROGRESS_PATH, lambda content: content[:-10])],
    ids=["edited rows", "truncated progress"],
)
def test_resume_rejects_corrupt_side_file(path, corrupt, reference, change_to_temp_directory):
    change_to_temp_directory(reference.find_snapshots(PARTIAL_PATH.name)[-1])
    path.write_bytes(corrupt(path.read_bytes()))
    assert "Delete out.csv.partial to start again" in run_command(COMMAND, "--resume").stderr
    PARTIAL_PATH.unlink()
    assert_resume_matches(COMMAND, reference)
    assert load_result_files() == load_result_files(reference.directory)


def test_unrecognizable_progress_file_requires_overwrite(reference, change_to_temp_directory):
    change_to_temp_directory(reference.find_snapshots(PARTIAL_PATH.name)[-1])
    PROGRESS_PATH.write_bytes(PROGRESS_PATH.read_bytes().swapcase())
    assert "add --overwrite" in run_command(COMMAND, "--resume").stderr
    assert run_command(COMMAND, "--resume", "--overwrite").exit_code == 0
    assert load_result_files() == load_result_files(reference.directory)


def test_generate_rejects_locked_output(change_to_temp_directory):
    change_to_temp_directory()
    with lock_output_file(Path("out.csv")):
        for _ in range(2):  # a refused writer must leave the lock in place
            assert "Another process is writing out.csv." in run_command(COMMAND, "--resume").stderr
    assert run_command(COMMAND).exit_code == 0
    assert [path.name for path in Path().iterdir()] == ["out.csv"]


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_generate_works_on_file_system_without_locks(error_number, reference, change_to_temp_directory, monkeypatch):
    def refuse_lock(descriptor, operation):
        raise OSError(error_number, os.strerror(error_number))

    change_to_temp_directory()
    monkeypatch.setattr("fcntl.flock", refuse_lock)
    assert_resume_matches(COMMAND, reference)
    assert [path.name for path in Path().iterdir()] == ["out.csv"]
