"""A corrupt file of a run is reported by name, and a corrupt checkpoint is recomputed."""

import json
import re
import shutil
from pathlib import Path

import pytest

import kg_pipeline as kg
from tests.integration.fault_injection.harness import (
    STUDY_COMMAND_NAMES,
    TRAINING_COMMAND_NAMES,
    assert_resume_matches,
    flip_bit,
    list_corruptions,
    list_files,
    load_result_files,
    query_run,
    run_command,
    sample_faults,
    update_json,
)


@pytest.mark.parametrize("command", [*TRAINING_COMMAND_NAMES, *STUDY_COMMAND_NAMES])
def test_corrupt_file_is_reported_or_has_no_effect(command, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    expected = query_run(reference.directory / "out")
    corruptions = list_corruptions(reference.directory, "out/**/[!.]*")
    for path, corrupt in sample_faults(command, "corrupt files", corruptions, 5):
        change_to_temp_directory(reference.directory)
        corrupt(path)
        try:
            actual = query_run("out")
        except kg.InputError as error:
            actual = str(error)
        expected_message = rf"({path}|{path.parent}) is corrupt|has no run\.json|--resume"
        assert actual == expected or re.search(expected_message, str(actual)), (path, actual)


@pytest.mark.parametrize("command", TRAINING_COMMAND_NAMES)
def test_bit_flip_in_any_file_of_finished_run_is_reported(command, get_uninterrupted_run, change_to_temp_directory):
    def read_all_files():
        query_run("out")
        if Path("out/embeddings").exists():  # otherwise opened only for the first predicted answer
            kg.load_run("out/embeddings")
        if command == "qg train words":  # it has no test questions, so nothing is evaluated
            kg.load_run("out").verify_files("questions")

    change_to_temp_directory(get_uninterrupted_run(command).directory)
    unread_names = ("curve.png", "skipped.csv", "test-ranks.safetensors")
    for path in list_files("out"):
        if path.name not in unread_names:
            original_content = path.read_bytes()
            flip_bit(path)
            with pytest.raises(kg.InputError, match=f"{path} is corrupt"):
                read_all_files()
            path.write_bytes(original_content)
    read_all_files()


def test_corrupt_history_plot_is_reported_in_html(get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run("train").directory)
    flip_bit(Path("out/curve.png"))
    assert "curve.png is corrupt" in kg.load_run("out")._repr_html_()


@pytest.mark.parametrize("directory", ["out", "out/graph", "out/embeddings"])
def test_missing_checksum_file_does_not_disable_verification(
    directory, get_uninterrupted_run, change_to_temp_directory
):
    change_to_temp_directory(get_uninterrupted_run("qa train").directory)
    Path(directory, "checksums.json").unlink()
    with pytest.raises(kg.InputError, match=f"{directory}/checksums.json is corrupt or missing"):
        query_run("out")


def test_remedy_for_edited_metrics_restores_run(get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run("train")
    change_to_temp_directory(reference.directory)
    update_json("out/metrics.json", test={})
    result = run_command("train", "--resume")
    assert result.exit_code == 2
    assert "delete the run's weights.safetensors and train with --resume" in result.stderr
    Path("out/weights.safetensors").unlink()
    assert_resume_matches("train", reference)
    assert kg.load_run("out").metrics == kg.load_run(reference.directory / "out").metrics


def test_train_qa_rejects_embeddings_that_changed_after_opening(change_to_temp_directory):
    change_to_temp_directory()
    embedding_run = kg.load_run(shutil.copytree("../vectors", "vectors"))
    flip_bit(Path("vectors/weights.safetensors"))
    with pytest.raises(kg.InputError, match=r"vectors/weights\.safetensors is corrupt"):
        kg.train_qa("../questions.jsonl", embeddings=embedding_run, dim=8, epochs=1, out="out")


@pytest.mark.parametrize("command", ["train", "qa train", "qg train"])
def test_resume_rejects_bit_flip_in_input_and_deletes_nothing(command, get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run(command).find_snapshots("out/checkpoints/2")[0])
    files = [path for path in list_files("out") if "partial" not in str(path)]
    for path in files:
        if "checkpoints" not in path.parts and path.name != "skipped.csv":
            original_content = path.read_bytes()
            flip_bit(path)
            result = run_command(command, "--resume")
            assert result.exit_code == 2
            assert f"{path} is corrupt" in result.stderr
            path.write_bytes(original_content)
    assert list_files("out") == files


@pytest.mark.parametrize("command", [name for name in TRAINING_COMMAND_NAMES if name != "qg train words"])
def test_resume_recomputes_corrupt_checkpoint(command, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    snapshot = reference.find_snapshots("out/checkpoints/2/weights.*")[0]
    corruptions = list_corruptions(snapshot, "out/checkpoints/[0-9]/*")
    for path, corrupt in sample_faults(command, "corrupt checkpoint files", corruptions, 1):
        change_to_temp_directory(snapshot)
        corrupt(path)
        assert_resume_matches(command, reference)


@pytest.mark.parametrize("file", ["weights.safetensors", "moments.safetensors", "state.json", "checksums.json"])
@pytest.mark.parametrize("command", ["train", "qa train"])
def test_resume_uses_previous_checkpoint_after_bit_flip(command, file, get_uninterrupted_run, change_to_temp_directory):
    reference = get_uninterrupted_run(command)
    change_to_temp_directory(reference.find_snapshots("out/checkpoints/2")[0])
    first_epoch = json.loads(Path("out/checkpoints/1/state.json").read_text())["curve"][0]
    flip_bit(Path("out/checkpoints/2", file))
    assert "out/checkpoints/2 cannot be used" in run_command(command, "--resume").stderr
    assert kg.load_run("out").curve["seconds"][0] == first_epoch["seconds"]  # epoch 1 was not trained again
    assert load_result_files() == load_result_files(reference.directory)


def test_resume_discards_checkpoint_without_checksum_file(get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run("train").find_snapshots("out/checkpoints/2")[0])
    Path("out/checkpoints/2/checksums.json").unlink()
    assert "out/checkpoints/2 cannot be used" in run_command("train", "--resume").stderr
