"""A leading `~` names a home directory only if there is one. Otherwise it is part of a file name."""

from pathlib import Path

import polars as pl
import pytest

import kg_pipeline as kg
from kg_pipeline.io.filesystem import expand_user

TRIPLES = "head,relation,tail\n" + "".join(f"e{index},r,e{(index + 1) % 9}\n" for index in range(9))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def test_expand_user_expands_only_home_directory(tmp_path):
    assert expand_user("~/a.csv") == tmp_path / "home/a.csv"
    assert expand_user("~$a.xlsx") == Path("~$a.xlsx")


def test_inputs_and_outputs_may_start_with_tilde(monkeypatch):
    monkeypatch.setenv("KG_PIPELINE_CACHE", "~$cache")
    monkeypatch.setattr("kg_pipeline.io.cache.MIN_INPUT_BYTES", 0)
    Path("~$triples.csv").write_text(TRIPLES)
    pl.DataFrame({"id": ["e0"], "name": ["Zero"]}).write_parquet(Path.cwd() / "~$names.parquet")
    Path("~$config.toml").write_text("dim = 4")
    run = kg.train("~$triples.csv", names="~$names.parquet", config="~$config.toml", epochs=1, threads=1, out="~$run")
    assert run.settings.dim == 4
    assert kg.load("~$run").entities["name"][0] == "Zero"
    assert run.export("~$vectors.parquet").exists()
    assert Path("~$cache").is_dir()


def test_ablate_reads_study_file_that_starts_with_tilde():
    Path("~$study.toml").write_text("graph = 'sample'\nunknown_key = 1")
    with pytest.raises(kg.InputError, match="unknown_key"):
        kg.ablate("~$study.toml")


def test_load_ignores_excel_lock_file_in_directory():
    Path("data").mkdir()
    Path("data/my-train.csv").write_text(TRIPLES)
    Path("data/~$my-test.xlsx").write_bytes(b"\x05owner")
    assert len(kg.load("data").triples) == 9


def test_source_does_not_call_path_expanduser():
    source_files = Path(kg.__file__).parent.rglob("*.py")
    assert [path for path in source_files if ".expanduser()" in path.read_text("utf-8")] == []
