"""What finished runs of every kind share: verified reads, results, the learning curve and pickling."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.checksums import Checksums
from kg_pipeline.io.errors import CorruptFileError, wrap_read_errors
from kg_pipeline.io.file_names import (
    CHECKSUMS_FILE,
    GRAPH_DIRECTORY,
    HISTORY_FILE,
    HISTORY_PLOT_FILE,
    MANIFEST_FILE,
    RESULTS_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.json_files import load_json
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.input_paths import attach_input_paths, list_input_paths
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.utils.forking import fork_safe, guard_class
from kg_pipeline.utils.formatting import Rows, format_cell, render_html_image, render_html_summary

_RETRAINING_REMEDY = f"Restore it from a backup, or delete the run's {WEIGHTS_FILE} and train with --resume"
_COMMON_RESULT_TYPES = {"epochs": int, "kept_epoch": int, "train_seconds": Real, "test": {"metrics": dict}}

RunSummary = tuple[Sequence[str], Sequence[Rows]]


@guard_class
class FinishedRun(ABC):
    """A run directory whose training has finished.

    It pickles as a reference to its directory: cached properties, which hold the graph and the weights, are left
    out, and are read and verified again at their first use.

    Args:
        path: The run's directory.
        kind: The `kind` that its manifest must have.
        training_command: The subcommand that resumes a run of that kind.

    Attributes:
        path: The run's directory.
        results: The content of its `metrics.json`.
        input_paths: The files that training read, if this process trained it. No output replaces them.

    Raises:
        InputError: If `path` is not a finished run of that kind.
        CorruptFileError: If the manifest or the results have changed since they were written.
    """

    def __init_subclass__(cls) -> None:
        guard_class(cls)

    def __init__(self, path: str | PathLike[str], kind: str, training_command: str) -> None:
        directory = RunDirectory(path)
        self.path = directory.path
        self._manifest = directory.load_manifest(kind)
        if not directory.is_finished:
            raise InputError(f"{path} has not finished training. Run {training_command} with --out {path} --resume.")
        self._absolute_path = self.path.absolute()
        self.input_paths: tuple[Path, ...] = ()
        self._checksums = Checksums.from_directory(self.path, self._manifest)
        self.verify_files(MANIFEST_FILE)
        self._verify_outputs(RESULTS_FILE)
        self.results = load_json(self.path / RESULTS_FILE)

    def __getstate__(self) -> dict[str, Any]:
        state = {}
        for name, value in vars(self).items():
            if not isinstance(getattr(type(self), name, None), cached_property):
                state[name] = value
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Read nothing: an error while a pool's worker unpickles its task would hang the pool."""
        vars(self).update(state)
        if self.path.absolute() != self._absolute_path:  # the working directory differs
            self.path = self._absolute_path
            self._checksums = replace(self._checksums, directory=self.path)

    @property
    @fork_safe
    def metrics(self) -> dict[str, float]:
        """The test split's metrics, as measured after training. Empty if nothing was held out."""
        return self.results["test"]["metrics"]

    @property
    def curve(self) -> pl.DataFrame:
        """One row for each epoch: its loss, its seconds and, where measured, its validation score."""
        self._verify_outputs(HISTORY_FILE)
        with wrap_read_errors(self.path / HISTORY_FILE):
            content = (self.path / HISTORY_FILE).read_bytes()
            if content.count(b"\n") != 1 + self.results["epochs"]:
                raise ValueError(f"expected one row for each of {self.results['epochs']:,} epochs")
            history = pl.read_csv(content, infer_schema_length=None)
        return history.cast({pl.selectors.starts_with("valid"): pl.Float64})  # an all-null column is read as strings

    def verify_files(self, *names: str) -> None:
        """Compare files of the run with their recorded checksums.

        Args:
            names: Files and subdirectories, relative to the run's directory.

        Raises:
            CorruptFileError: If one is missing or has changed.
        """
        self._checksums.verify(*names)

    def _repr_html_(self) -> str:
        sentences, tables = self._build_summary()
        return render_html_summary(str(self.path), " ".join(sentences), *tables) + self._render_history_plot()

    @abstractmethod
    def _build_summary(self) -> RunSummary:
        """Return the sentences and the tables that a notebook shows."""

    @abstractmethod
    def _get_result_types(self) -> dict[str, Any]:
        """Return the type of each further key that this kind of run needs in its results."""

    def _validate_results(self) -> None:
        """Refuse results that lack a value that is used later. Without checksums, nothing else detects an edit."""
        with wrap_read_errors(self.path / RESULTS_FILE, _RETRAINING_REMEDY):
            _validate_types(self.results, _COMMON_RESULT_TYPES)
            _validate_types(self.results, self._get_result_types())
            _, tables = self._build_summary()  # reads the nested test metrics
            for row in chain(*tables):
                format_cell(list(row.values()))
            repr(self)

    def _load_graph(self) -> KnowledgeBase:
        """Open and verify the run's copy of its graph."""
        # Opening the graph verifies its other files against this one.
        self.verify_files(f"{GRAPH_DIRECTORY}/{CHECKSUMS_FILE}")
        return attach_input_paths(KnowledgeBase.open(self.path / GRAPH_DIRECTORY), self)

    def _verify_outputs(self, *names: str) -> None:
        """Verify files that resuming can recompute, and advise that if one is corrupt."""
        self._checksums.verify(*names, remedy=_RETRAINING_REMEDY)

    def _render_history_plot(self) -> str:
        """Return the learning curve as HTML, or nothing if the run has no plot."""
        plot_path = self.path / HISTORY_PLOT_FILE
        if not plot_path.is_file() or plot_path.is_symlink():  # an untrusted link could embed any file in a notebook
            return ""
        try:
            self.verify_files(HISTORY_PLOT_FILE)
        except CorruptFileError as error:
            return render_html_summary("Learning curve", str(error))
        return render_html_image(plot_path.read_bytes(), "Learning curve")


def record_input_paths(run: FinishedRun, input_sources: Sequence[Any]) -> None:
    """Protect the inputs of a training call from being replaced by outputs of its run.

    Args:
        run: The run that the call returns. It is modified.
        input_sources: The call's arguments, as `list_input_paths` takes them.
    """
    run.input_paths = list_input_paths(*input_sources)
    cached_kb = vars(run).get("kb")
    if cached_kb is not None:  # loaded before `input_paths` was set
        vars(run)["kb"] = attach_input_paths(cached_kb, run)


def _validate_types(values: Mapping[str, Any], expected_types: Mapping[str, Any]) -> None:
    """Raise unless `values` has each key of `expected_types` with that type. A dictionary describes a nested object."""
    for key, expected_type in expected_types.items():
        is_nested = isinstance(expected_type, dict)
        if not isinstance(values[key], dict if is_nested else expected_type):
            raise ValueError(f"{key} = {values[key]!r} has the wrong type")
        if is_nested:
            _validate_types(values[key], expected_type)
