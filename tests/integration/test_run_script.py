"""`./run` with a mock installer, and the commands that it runs on the core packages alone."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
CORE_INSTALLATION = "--editable . --excludes -"
FULL_INSTALLATION = "--editable ."
DEV_INSTALLATION = "--editable .[dev]"
MOCK_PROGRAMS = {
    "uv": 'echo "${*:7}" >> "$LOG"; echo "installer output $UV_DEFAULT_INDEX $UV_FIND_LINKS"; exit "${UV_STATUS:-0}"',
    "python": 'echo "$PIP_CONFIGURATION"',
    "kg-pipeline": 'printf "%s|" "$@"',
    "pytest": "exit 5",
}


@pytest.fixture
def checkout(tmp_path):
    directory = tmp_path / "my checkout"
    (directory / ".venv/bin").mkdir(parents=True)
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, directory)
    for name, script in MOCK_PROGRAMS.items():
        program = directory / ".venv/bin" / name
        program.write_text(f"#!/usr/bin/env bash\n{script}\n")
        program.chmod(0o755)
    return directory


def call_script(checkout, command, **variables):
    """Return the completed process, and the arguments of each installation of the project."""
    log = checkout / "installer.log"
    log.write_text("")
    environment = {"PATH": os.environ["PATH"], "LOG": str(log), **variables}
    process = subprocess.run([checkout / "run", *command.split()], env=environment, capture_output=True, text=True)
    return process, [line for line in log.read_text().splitlines() if "--editable" in line]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("kg-pipeline", CORE_INSTALLATION),
        ("kg-pipeline train", CORE_INSTALLATION),
        ("kg-pipeline train triples.tsv --model transh --out runs/mine --dim=8 --json", CORE_INSTALLATION),
        ("kg-pipeline train triples.csv --columns a,b,c --encoding cp1252", CORE_INSTALLATION),
        ("kg-pipeline predict runs/mine --head a --relation r", CORE_INSTALLATION),
        ("kg-pipeline train --model complex", FULL_INSTALLATION),
        ("kg-pipeline train --model=rotate", FULL_INSTALLATION),
        ("kg-pipeline train --device cuda", FULL_INSTALLATION),
        ("kg-pipeline train --config settings.toml", FULL_INSTALLATION),
        ("kg-pipeline train --set model=complex", FULL_INSTALLATION),
        ("kg-pipeline train --out runs/mine --resume", FULL_INSTALLATION),
        ("kg-pipeline qa train", FULL_INSTALLATION),
        ("kg-pipeline ablate --ray=local", DEV_INSTALLATION),
        ("kg-pipeline qg evaluate runs/qg --meteor", DEV_INSTALLATION),
        ("python script.py", DEV_INSTALLATION),
        ("pytest", DEV_INSTALLATION),
    ],
)
def test_command_installs_only_its_dependencies(checkout, command, expected):
    process, installations = call_script(checkout, command)
    assert installations == [expected]
    assert len(process.stderr.splitlines()) == 1
    assert "installer output" not in process.stdout


def test_installation_repeats_only_for_more_packages_or_new_versions(checkout):
    assert call_script(checkout, "kg-pipeline train")[1] == [CORE_INSTALLATION]
    assert call_script(checkout, "kg-pipeline train")[1] == []
    assert call_script(checkout, "pytest")[1] == [DEV_INSTALLATION]
    process, installations = call_script(checkout, "kg-pipeline qa train")
    assert (process.stdout, process.stderr, installations) == ("qa|train|", "", [])
    assert call_script(checkout, "pytest")[0].returncode == 5
    (checkout / "constraints.txt").write_text("numpy==3.0\n")
    assert call_script(checkout, "kg-pipeline qa train")[1] == [FULL_INSTALLATION]


def test_failed_installation_shows_its_output_and_is_retried(checkout):
    process, _ = call_script(checkout, "kg-pipeline train", UV_STATUS="7")
    assert (process.returncode, process.stdout) == (7, "")
    assert process.stderr.count("installer output") == 1
    assert call_script(checkout, "kg-pipeline train")[1] == [CORE_INSTALLATION]


def test_installer_uses_the_index_and_wheel_directories_of_pip(checkout):
    configuration = ":env:.find-links='/a /b'\nglobal.find-links='/c'\nglobal.index-url='file:///mirror'"
    process, _ = call_script(checkout, "pytest", UV_STATUS="1", PIP_CONFIGURATION=configuration)
    assert "installer output file:///mirror /a,/b\n" in process.stderr


def test_every_declared_dependency_is_pinned_to_an_accepted_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    versions = {canonicalize_name(name): version for name, version in pins}
    for dependencies in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, dependencies):
            if requirement.name != project["name"]:
                assert versions[canonicalize_name(requirement.name)] in requirement.specifier


def test_core_commands_import_no_other_package(tmp_path):
    packages = re.search(r'NON_CORE_PACKAGES="(.*)"', (ROOT / "run").read_text())[1]
    modules = packages.replace("scikit-learn", "sklearn").replace("-", "_").split()
    program = f"""
import sys

class BlockingFinder:
    def find_spec(self, name, path, target=None):
        if name in {[*modules, "pandas"]!r}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, BlockingFinder())
from kg_pipeline.cli import main

for command in sys.argv[1:]:
    assert not main(command.split(), standalone_mode=False)
"""
    commands = [
        "train sample --epochs 2 --out run",
        "predict run --head Warsaw --relation located_in",
        "similar run Warsaw",
        "stats sample",
        "search sample einstien",
        "facts sample Warsaw",
        "paths sample Warsaw Europe",
    ]
    subprocess.run([sys.executable, "-c", program, *commands], cwd=tmp_path, check=True)
    assert (tmp_path / "run/weights.safetensors").is_file()
