"""Opening a run of any kind."""

from os import PathLike
from pkgutil import resolve_name
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.runs.run_directory import RunDirectory

# By the manifest's `kind`. Classes are named rather than imported, as that of QA alone takes seconds to import torch.
_RUN_CLASSES = {
    "embeddings": "kg_pipeline.kge.run:EmbeddingRun",
    "qa": "kg_pipeline.qa.run:QARun",
    "qg": "kg_pipeline.qg.run:QGRun",
    "study": "kg_pipeline.ablation.study:Study",
}


def load_run(path: str | PathLike[str]) -> Any:
    """Open what `train`, `train_qa`, `train_qg` or `ablate` wrote.

    Args:
        path: The directory of a finished run or study.

    Returns:
        An `EmbeddingRun`, `QARun`, `QGRun` or `Study`, according to the directory's manifest.

    Raises:
        InputError: If `path` is not a finished run of a known kind, or has a corrupt file.
    """
    kind = str(RunDirectory(path).load_manifest()["kind"])
    if kind not in _RUN_CLASSES:
        raise InputError(f"{path} is a run of the unknown kind {kind!r}. Upgrade kg-pipeline.")
    return resolve_name(_RUN_CLASSES[kind])(path)
