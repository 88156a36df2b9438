"""An untrusted run, whose author can recompute its checksums, executes no code and reaches no other file."""

import socket
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.job import add_checksum
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.checksums import save_checksums
from tests.integration.fault_injection.harness import (
    query_run,
    run_command,
    update_json,
)


def test_untrusted_encoder_executes_and_downloads_nothing(get_uninterrupted_run, change_to_temp_directory, monkeypatch):
    def refuse_connection(*address, **options):
        requested_addresses.append(address)
        raise RuntimeError("no network")

    requested_addresses = []
    reference = get_uninterrupted_run("qa train bert")
    expected = query_run(reference.directory / "out")
    change_to_temp_directory(reference.directory)
    Path("out/encoder/custom.py").write_text("open('executed', 'w')")
    Path("out/encoder/pytorch_model.bin").write_bytes(b"cbuiltins\nopen\n(Vexecuted\nVw\ntR.")
    auto_map = {"AutoConfig": "custom.Custom", "AutoModel": "custom.Custom", "AutoTokenizer": ["custom.Custom"] * 2}
    kernels = dict.fromkeys(["attn_implementation", "_attn_implementation_internal"], "untrusted/kernel")
    update_json("out/encoder/config.json", auto_map=auto_map, _name_or_path="untrusted/model", **kernels)
    update_json("out/encoder/tokenizer_config.json", auto_map=auto_map, chat_template="{{ 1 / 0 }}")
    update_json("out/run.json", settings=dict(kg.load_run("out").settings) | {"encoder": "untrusted/model"})
    save_checksums(Path("out"))
    monkeypatch.setattr(socket, "getaddrinfo", refuse_connection)
    monkeypatch.setattr(socket.socket, "connect", refuse_connection)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    assert query_run("out") == expected
    for config in ({"model_type": "custom"}, {"model_type": "detr", "backbone": "untrusted/model"}):
        update_json("out/encoder/config.json", **config)
        save_checksums(Path("out"))
        with pytest.raises(kg.InputError, match="encoder is corrupt"):
            query_run("out")
    assert not requested_addresses
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("command", "file", "transform"),
    [
        ("train", "weights.safetensors", lambda array: array.astype(np.uint8)),
        ("qa train", "weights.safetensors", lambda array: array * np.nan),
        ("qa train", "relation-vectors.safetensors", lambda array: array[:1]),
        ("qg train", "vectors.safetensors", lambda array: array[:1]),
    ],
)
def test_invalid_arrays_are_rejected(command, file, transform, get_uninterrupted_run, change_to_temp_directory):
    path = change_to_temp_directory(get_uninterrupted_run(command).directory) / "out" / file
    save_file({name: transform(array) for name, array in load_arrays(path, memory_map=False).items()}, path)
    save_checksums(path.parent)
    with pytest.raises(kg.InputError, match=f"{file} is corrupt"):
        query_run("out")


def test_cell_name_outside_study_is_rejected(get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run("ablate").directory)
    rows = [{"task": "link", "factors": {}, "seed": 0, "cells": {"model": "../../private"}}]
    update_json("out/run.json", **add_checksum(kg.Study("out").manifest | {"rows": rows}))
    with pytest.raises(kg.InputError, match="not a valid job name"):
        kg.load_run("out")


def test_resume_rejects_symlink_and_keeps_its_target(get_uninterrupted_run, change_to_temp_directory):
    change_to_temp_directory(get_uninterrupted_run("train").directory)
    Path("private").mkdir()
    Path("private/thesis").touch()
    Path("out/weights.safetensors").unlink()
    Path("out/checkpoints").symlink_to("../private")
    assert "checkpoints is a link" in run_command("train", "--resume").stderr
    assert Path("private/thesis").exists()
