"""Graphs that load by name: the sample, PyKEEN's bundled datasets, and downloaded benchmarks."""

import importlib.util
from pathlib import Path

from embeddings.utils.errors import InputError
from kg_pipeline.io.downloads import RemoteArchive, fetch_dataset

_CONVE_URL = "https://github.com/TimDettmers/ConvE/raw/f3c0eb286025410fa5b4c04696c918264163d0ca"
_SPLIT_FILES = ("train.txt", "valid.txt", "test.txt")
_PACKAGED_SAMPLE = Path(__file__).parents[1] / "sample"  # a wheel's copy of the repository's data/sample

SAMPLE_DIRECTORY = _PACKAGED_SAMPLE if _PACKAGED_SAMPLE.is_dir() else Path(__file__).parents[2] / "data" / "sample"
PYKEEN_DATASETS = ("umls", "nations", "kinships")


def build_simplequestions_archive(*members: str) -> RemoteArchive:
    """Describe a dataset in the SimpleQuestions archive, which contains both graphs and questions.

    Args:
        members: The dataset's files, relative to the archive's top directory.

    Returns:
        The archive, with `members` as the files to extract.
    """
    return RemoteArchive(
        urls=(
            "https://www.dropbox.com/s/tohrsllcfy7rch4/SimpleQuestions_v2.tgz?dl=1",
            "https://git.uwaterloo.ca/jimmylin/BuboQA-data/raw/master/SimpleQuestions_v2.tgz",
        ),
        sha256="58f65630895de4f9712eeb33458ca20538972436fd48bf5913df4765e6788bf5",
        members=tuple(f"SimpleQuestions_v2/{member}" for member in members),
    )


DATASET_ARCHIVES = {
    "fb15k-237": RemoteArchive(
        urls=(f"{_CONVE_URL}/FB15k-237.tar.gz",),
        sha256="311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
        members=_SPLIT_FILES,
    ),
    "wn18rr": RemoteArchive(
        urls=(f"{_CONVE_URL}/WN18RR.tar.gz",),
        sha256="1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060",
        members=_SPLIT_FILES,
    ),
    "fb2m": build_simplequestions_archive("freebase-subsets/freebase-FB2M.txt"),
    "fb5m": build_simplequestions_archive("freebase-subsets/freebase-FB5M.txt"),
}
DATASET_NAMES = ("sample", *PYKEEN_DATASETS, *DATASET_ARCHIVES)


def locate_dataset(name: str) -> Path:
    """Find a named graph on disk, downloading it if necessary.

    Args:
        name: One of `DATASET_NAMES`.

    Returns:
        The graph's file, or the directory of its splits.

    Raises:
        InputError: If the download fails, or the graph belongs to PyKEEN and that is not installed.
    """
    if name == "sample":
        return SAMPLE_DIRECTORY
    if name in PYKEEN_DATASETS:
        spec = importlib.util.find_spec("pykeen")  # importing it takes seconds
        if spec is None or spec.origin is None:
            raise InputError(f"The dataset {name!r} is part of PyKEEN. Run `pip install pykeen`.")
        return Path(spec.origin).parent / "datasets" / name
    return fetch_dataset(name, DATASET_ARCHIVES[name])
