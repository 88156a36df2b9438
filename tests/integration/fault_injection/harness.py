"""One contract for every long command: after a kill, a full disk or corruption, it names a remedy that works.

By default each test tries a few evenly spaced faults. FAULTS=all tries every one and, with -s, prints their number.
"""

import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.cli import main

IS_EXHAUSTIVE = os.environ.get("FAULTS") == "all"

# Commands run in a working directory beside their inputs.
_TRAINING_OPTIONS = "--epochs 2 --threads 1 --out out"
_TEXT_ARGUMENTS = f"../questions.jsonl --kb ../triples.tsv {_TRAINING_OPTIONS}"
COMMANDS = {
    "train": f"train ../triples.tsv --model transr --dim 4 --set pretrain_epochs=1 {_TRAINING_OPTIONS}",
    "qa train": f"qa train {_TEXT_ARGUMENTS} --set dim=8 --embeddings ../vectors --set predict_missing=true",
    "qa train bert": f"qa train {_TEXT_ARGUMENTS} --scorer transformer --encoder ../bert",
    "qg train": f"qg train {_TEXT_ARGUMENTS} --encoder ../bert --embeddings ../vectors --set hidden=8 --set samples=2",
    "qg train words": "qg train --kb ../triples.tsv --out out",
    "qg generate": "qg generate ../generator ../triples.tsv --out out.csv",
    "export npy": "export ../vectors --out out.npy",
    "export parquet": "export ../vectors --out out.parquet",
    "export word2vec": "export ../vectors --out out.txt",
    "export pykeen": "export ../vectors --format pykeen --out out",
    "ablate": "ablate ../triples.tsv --models transe --seeds 1 --dim 4 --epochs 2 --out out",
    "loop": "loop ../triples.tsv --test ../questions.jsonl --scorer reader --set qa.dim=8 --set qa.epochs=1 --out out",
}
_EXHAUSTIVE_ONLY = {"qg train words", "export parquet", "export word2vec", "export pykeen", "loop"}
COMMAND_NAMES = [name for name in COMMANDS if IS_EXHAUSTIVE or name not in _EXHAUSTIVE_ONLY]
TRAINING_COMMAND_NAMES = [name for name in COMMAND_NAMES if "train" in name]
STUDY_COMMAND_NAMES = [name for name in COMMAND_NAMES if name in ("ablate", "loop")]

_RESULT_FILES = {
    "weights.safetensors",
    "items.parquet",
    "questions.jsonl",
    "entities.parquet",
    "out.csv",
    "out.npy",
    "out.ids.json",
    "out.txt",
    "out.parquet",
}


@dataclass(frozen=True)
class UninterruptedRun:
    """The final working directory of a command, and a snapshot of each state in which a kill could have left it."""

    directory: Path
    snapshots: list[Path]

    def find_snapshots(self, pattern):
        return [snapshot for snapshot in self.snapshots if any(snapshot.glob(pattern))]


@contextmanager
def intercept_os_calls(callback, function_names=("mkdir", "replace", "fsync", "unlink", "rmdir")):
    """Call `callback` before each of these `os` functions, except in calls that `callback` itself makes."""
    reentrancy_lock = threading.Lock()

    def wrap_function(function):
        def call_with_callback(*args, **kwargs):
            if reentrancy_lock.acquire(blocking=False):
                try:
                    callback()
                finally:
                    reentrancy_lock.release()
            return function(*args, **kwargs)

        return call_with_callback

    with pytest.MonkeyPatch.context() as patch:
        for name in function_names:
            patch.setattr(os, name, wrap_function(getattr(os, name)))
        yield


def run_command(command, *extra_arguments):
    """Run a key of `COMMANDS`, or a command line."""
    arguments = COMMANDS.get(command, command).split()
    return CliRunner().invoke(main, [*arguments, *extra_arguments], catch_exceptions=False)


def load_result_files(directory="."):
    """Return the content of each deterministic output outside temporary directories, by relative path."""
    contents = {}
    for path in Path(directory).rglob("*"):
        relative_path = str(path.relative_to(directory))
        is_temporary = re.search(r"partial|checkpoints|\.first", relative_path)
        if path.name in _RESULT_FILES and path.is_file() and not is_temporary:
            contents[relative_path] = path.read_bytes()
    return contents


def query_run(path):
    """Open a run or study, and return outputs that depend on its files."""
    run = kg.load_run(path)
    run._repr_html_()
    if isinstance(run, kg.Study):
        return run.results.drop("train_seconds", "peak_gb").rows(), run.summary.rows()
    history = run.curve.rows()
    metrics = run.evaluate().metrics if run.metrics else None
    questions = run.generate().rows() if isinstance(run, kg.QGRun) else None
    return history, metrics, questions


def sample_faults(command, description, faults, count):
    """Return `count` evenly spaced faults, or all with FAULTS=all."""
    faults = list(faults)
    if IS_EXHAUSTIVE:
        print(f"\n{command}: {len(faults)} {description}")
        return faults
    return [faults[(2 * index + 1) * len(faults) // (2 * count)] for index in range(count)]


def assert_resume_matches(command, reference):
    """Assert that no partial file can be mistaken for a result, and that repeating `command` reproduces `reference`."""
    expected = load_result_files(reference.directory)
    existing_files = load_result_files()
    for name, content in existing_files.items():
        assert "items" in name or content == expected[name], name
    if command.startswith(("export", "qg generate")) and existing_files == expected:
        return

    is_resumable = "train" in command or "generate" in command
    result = run_command(command, "--resume") if is_resumable else run_command(command)
    assert result.exit_code == 0, result.stderr
    assert load_result_files() == expected
    for path in [*Path().glob("*"), *Path().glob("out/*")]:
        assert not re.search("partial|progress|checkpoints|first", path.name), path


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty_file(path):
    path.write_bytes(b"")


def list_corruptions(directory, pattern):
    """Pair the relative path of each matching file with each function that truncates, empties or deletes it."""
    corruptions = []
    for path in sorted(filter(Path.is_file, directory.glob(pattern))):
        corruptions += [(path.relative_to(directory), corrupt) for corrupt in (truncate_file, empty_file, Path.unlink)]
    return corruptions


def flip_bit(path):
    """Change the last digit of a text file, or the last byte of a binary one. Most files still parse."""
    content = bytearray(path.read_bytes())
    digits = list(re.finditer(rb"\d", content)) if path.suffix in (".json", ".csv") else []
    content[digits[-1].start() if digits else -1] ^= 1
    path.write_bytes(content)


def list_files(directory):
    return sorted(path for path in Path(directory).rglob("[!.]*") if path.is_file())


def update_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))
