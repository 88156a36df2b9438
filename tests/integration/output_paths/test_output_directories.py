"""An output that is a directory never replaces the user's files."""

import shutil
from pathlib import Path

import pytest

import kg_pipeline as kg
from tests.integration.output_paths.harness import (
    STORED_DIRECTORY,
    USER_CONTENT,
    expect_refusal,
    run_command,
)


def test_pykeen_export_replaces_only_earlier_export_with_overwrite():
    shutil.copytree(STORED_DIRECTORY / "release-0.2.0/pykeen/transe", "exported")
    with expect_refusal("already exists"):
        run_command("export vectors --format pykeen --out exported")
    for directory in ("exported", "exported", "new"):
        run_command(f"export vectors --format pykeen --out {directory} --overwrite")
    assert Path("exported/entities.parquet").read_bytes() == Path("new/entities.parquet").read_bytes()
    Path("exported/notes.txt").write_bytes(USER_CONTENT)
    for directory in ("exported", "vectors", "vectors/graph", "."):
        with expect_refusal("is not part of a PyKEEN export"):
            run_command(f"export vectors --format pykeen --out {directory} --overwrite")


@pytest.mark.parametrize("path", ["triples.csv", "graph", "absent/../graph"])
def test_new_directory_rejects_existing_path(path):
    with expect_refusal("already exists"):
        kg.load("triples.csv").save(path)
    for command in ("train", "qa train q.csv --kb", "qg train --kb", "ablate"):
        with expect_refusal("already exists"):
            run_command(f"{command} sample --out {path}")


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("train triples.csv", "Choose another --out."),
        ("ablate sample", "Choose another --out."),
        ("export vectors --format word2vec", "Choose another path, or add --overwrite (overwrite=True in Python)."),
    ],
)
def test_remedy_for_existing_path_does_not_suggest_deleting_it(command, remedy):
    with pytest.raises(kg.InputError) as error_info:
        run_command(f"{command} --out triples.csv")
    assert str(error_info.value).endswith(f"already exists. {remedy}\n")
