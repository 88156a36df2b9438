"""The package built into a wheel, installed, and run outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    target = tmp_path_factory.mktemp("site packages")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT], check=True)
    (target / "embeddings/kernels/__pycache__").touch()  # read-only, even to root
    return target


def run_python(site_packages, home_directory, *arguments, cwd=None, check=True):
    cache_variables = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in cache_variables}
    environment |= {"PYTHONPATH": str(site_packages), "HOME": str(home_directory)}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd or site_packages.parent,
        env=environment,
        check=check,
        capture_output=True,
        text=True,
    )


def test_wheel_contains_every_package_file(site_packages):
    def list_files(directory):
        paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
        return {path for path in paths if "__pycache__" not in path.parts}

    sample_files = {"sample" / path for path in list_files(ROOT / "data/sample")}
    expected = list_files(ROOT / "kg_pipeline") | sample_files
    assert list_files(site_packages / "kg_pipeline") == expected > {Path("py.typed"), Path("sample/train.tsv")}
    assert list_files(site_packages / "embeddings") == list_files(ROOT / "embeddings")
    assert not (site_packages / "data").exists()
    assert next(site_packages.glob("*.dist-info/licenses/LICENSE"))


def test_installed_command_finds_the_bundled_data(site_packages, tmp_path):
    assert run_python(site_packages, tmp_path, "-c", "import embeddings; print(embeddings)").stdout.count(
        str(site_packages)
    )
    process = run_python(site_packages, tmp_path, site_packages / "bin/kg-pipeline", "stats", "sample", "--json")
    assert json.loads(process.stdout)["triples"] == 985


@pytest.mark.parametrize("shadowing_file", ["embeddings.py", "embeddings/__init__.py"])
def test_module_that_shadows_embeddings_is_reported_and_not_executed(site_packages, tmp_path, shadowing_file):
    path = tmp_path / shadowing_file
    path.parent.mkdir(exist_ok=True)
    path.write_text("print('executed')")
    expected = f"{tmp_path / Path(shadowing_file).parts[0]} shadows the `embeddings` package"

    command = run_python(site_packages, tmp_path, "-m", "kg_pipeline", "stats", "sample", cwd=tmp_path, check=False)
    assert (command.returncode, command.stdout) == (2, "")
    assert command.stderr.startswith(f"Error: {expected}")

    library = run_python(site_packages, tmp_path, "-c", "import kg_pipeline", cwd=tmp_path, check=False)
    assert library.stdout == ""
    assert f"ImportError: {expected}" in library.stderr


def test_data_directory_named_embeddings_shadows_nothing(site_packages, tmp_path):
    (tmp_path / "embeddings").mkdir()
    assert "Usage:" in run_python(site_packages, tmp_path, "-m", "kg_pipeline", "--help", cwd=tmp_path).stdout


def test_kernels_are_cached_and_run_without_a_writable_cache(site_packages, tmp_path):
    script = (
        "import logging, numpy; from embeddings.triple_index import TripleIndex; logging.basicConfig(level='INFO');"
        "print(TripleIndex([[0, 0, 1]], 2, 1).get_neighbor_ranges(numpy.array([[1, 1]])))"
    )
    unwritable_home = tmp_path / "file"
    unwritable_home.touch()
    processes = [
        run_python(site_packages, home_directory, "-c", script)
        for home_directory in (tmp_path, tmp_path, unwritable_home)
    ]
    assert [process.stdout for process in processes] == ["[[1 2]]\n"] * 3
    assert "happens once" in processes[0].stderr
    assert "Compiling" not in processes[1].stderr
    assert "NUMBA_CACHE_DIR" in processes[2].stderr
