"""A study never builds on a corrupt cell."""

import re
import shutil
from pathlib import Path

import pytest

import kg_pipeline as kg
from tests.integration.fault_injection.harness import (
    STUDY_COMMAND_NAMES,
    list_corruptions,
    load_result_files,
    query_run,
    run_command,
    sample_faults,
    update_json,
)


@pytest.mark.parametrize("command", STUDY_COMMAND_NAMES)
def test_study_recovers_from_corrupt_file_by_its_remedy(command, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    corruptions = list_corruptions(reference.directory, "out/**/[!.]*")
    for path, corrupt in sample_faults(command, "corrupt files, then rerun", corruptions, 5):
        change_to_temp_directory(reference.directory)
        corrupt(path)
        for evaluation_directory in Path().glob("out/cells/*-test-*"):  # so that their dependencies are read
            shutil.rmtree(evaluation_directory)
        result = run_command(command)
        if result.exit_code:
            shutil.rmtree(re.search(r"delete (out/cells/[\w-]+)", result.stderr)[1])
        assert run_command(command).exit_code == 0
        assert query_run("out") == query_run(reference.directory / "out")


def test_study_detects_edits_that_leave_file_readable(get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run("ablate").directory)
    expected = query_run("out")
    update_json(*Path().glob("out/cells/link-test-*/result.json"), metrics={"mrr": 1})
    with pytest.raises(kg.InputError, match="Run the same study again"):
        query_run("out")
    assert "1 of 2 jobs are left" in run_command("ablate").stderr
    assert query_run("out") == expected

    (weights_path,) = Path().glob("out/cells/*/run/weights.safetensors")
    weights_path.write_bytes(weights_path.read_bytes()[:-4] + bytes(4))
    shutil.rmtree(*Path().glob("out/cells/link-test-*"))
    assert "has changed since its job finished" in run_command("ablate").stderr


def test_study_reruns_generation_cell_with_edited_result(get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run("loop")
    change_to_temp_directory(reference.directory)
    (questions_path,) = Path().glob("out/cells/*/questions.jsonl")
    update_json(questions_path.with_name("result.json"), questions=0)
    assert run_command("loop").exit_code == 0
    assert load_result_files() == load_result_files(reference.directory)
