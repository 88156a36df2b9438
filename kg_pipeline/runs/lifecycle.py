"""The lifecycle of every training run: validate the output, create or resume, train, and finish."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from embeddings.utils.errors import DivergenceError, InputError
from kg_pipeline.runs import transitions
from kg_pipeline.runs.checkpoints import ArraysByName
from kg_pipeline.runs.finished_run import FinishedRun, record_input_paths
from kg_pipeline.runs.run_directory import InputWriters, RunDirectory

Run = TypeVar("Run", bound=FinishedRun, covariant=True)


@dataclass(frozen=True)
class TrainingOutput:
    """What training and evaluation produce.

    Attributes:
        results: The content of `metrics.json`.
        weights: The final weights, or None to use the checkpoint of `results["kept_epoch"]`.
    """

    results: Mapping[str, Any]
    weights: ArraysByName | None = None


@dataclass(frozen=True)
class NewRun:
    """A validated run that has not been written yet.

    Attributes:
        manifest: Its entries of `run.json`, including `settings` and `data`.
        input_writers: For each input file or subdirectory, a function that writes it to a path.
        train: Trains the model, saves its history, and then evaluates it. The history marks training as complete.
    """

    manifest: Mapping[str, Any]
    input_writers: InputWriters
    train: Callable[[], TrainingOutput]


@dataclass(frozen=True)
class ResumedRun:
    """A stored run, and how the arguments of the resuming call compare with it.

    Attributes:
        stored_settings: The settings that it was started with.
        requested_settings: The settings that the arguments resolve to. Each must equal the stored one.
        data_differences: Phrases that complete "it was started ...". A generator, as it may load a large graph.
        train: Trains the remaining epochs and evaluates the model. Not called for a finished run.
    """

    stored_settings: Mapping[str, Any]
    requested_settings: Mapping[str, Any]
    data_differences: Iterator[str]
    train: Callable[[], TrainingOutput]


class TrainingWorkflow(Protocol[Run]):
    """The steps of the lifecycle that depend on the kind of run. An instance holds the arguments of one call.

    Attributes:
        kind: The `kind` in the run's manifest.
    """

    kind: ClassVar[str]

    @property
    def omitted_input(self) -> str | None:
        """The main input, such as "the graph", if the call omits it: a new run would fall back on sample data."""

    def get_default_name(self) -> str:
        """Return the name of the run directory for a call that gives none."""

    def prepare_run(self, directory: RunDirectory) -> NewRun:
        """Load and validate the inputs of a new run, without writing anything.

        Args:
            directory: Where the run will be created.

        Returns:
            What to write and train.
        """

    def restore_run(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> ResumedRun:
        """Load the inputs of a stored run.

        Args:
            directory: The run's directory, locked and verified.
            manifest: Its manifest.

        Returns:
            What to compare and train.
        """

    def load_run(self, path: Path, manifest: Mapping[str, Any]) -> Run:
        """Open the finished run.

        Args:
            path: The run's directory.
            manifest: Its manifest.

        Returns:
            The object that the user receives.
        """


def run_training(
    workflow: TrainingWorkflow[Run],
    output_directory: str | PathLike[str] | None,
    resume: bool,
    input_sources: Sequence[Any],
) -> Run:
    """Create or resume a run, and train it to completion.

    Args:
        workflow: The kind-specific steps.
        output_directory: The run directory, or None for a numbered default under `runs/`.
        resume: Whether to continue the run in that directory, if there is one.
        input_sources: The arguments that may name input files. No output of the returned run will replace those.

    Returns:
        The finished run.

    Raises:
        InputError: If the directory is in use, an input is invalid, or the arguments differ from a resumed run's.
        DivergenceError: If the model diverges. The run is deleted only if it is new and its training is incomplete.
    """
    default_name = None
    if output_directory is None:
        default_name = workflow.get_default_name()
        output_directory = transitions.select_default_path(default_name, resume)
    directory = RunDirectory(output_directory)

    if resume and directory.is_started:
        _resume_training(workflow, directory)
    else:
        if default_name is None:  # a default directory is renumbered if it is in use
            _validate_new_directory(directory, workflow.omitted_input if resume else None)
        _start_training(workflow, directory, default_name)

    run = workflow.load_run(directory.path, directory.load_manifest())
    record_input_paths(run, input_sources)
    return run


def _validate_new_directory(directory: RunDirectory, omitted_input: str | None) -> None:
    """Refuse a directory that is in use, or a mistyped one that `resume` would fill with a run on sample data."""
    if omitted_input:
        raise InputError(f"{directory.path} holds no run to resume. Check --out, or give {omitted_input} to start one.")
    directory.validate_unused()


def _start_training(workflow: TrainingWorkflow[Run], directory: RunDirectory, default_name: str | None) -> None:
    """Write a new run's inputs, train it and finish it."""
    run = workflow.prepare_run(directory)
    with transitions.create_run(directory, {"kind": workflow.kind, **run.manifest}, run.input_writers, default_name):
        _train_and_finish(run, directory)


def _resume_training(workflow: TrainingWorkflow[Run], directory: RunDirectory) -> None:
    """Compare the arguments with a stored run, and finish it if necessary."""
    with transitions.resume_run(directory, workflow.kind) as manifest:
        run = workflow.restore_run(directory, manifest)
        difference = _find_difference(run)
        if difference:
            raise InputError(
                f"{directory.path} was started {difference}. Omit that argument to resume, or choose another --out."
            )
        if not directory.is_finished:
            _train_and_finish(run, directory)


def _train_and_finish(run: NewRun | ResumedRun, directory: RunDirectory) -> None:
    try:
        output = run.train()
    except DivergenceError as error:
        if isinstance(run, NewRun) and not directory.is_trained:
            transitions.delete_run(directory.path, run.input_writers)  # frees its name for a run with other settings
            raise
        raise DivergenceError(f"{error} {directory.path} is kept, so give the new run another --out.") from error
    transitions.finish_run(directory, output.results, output.weights)


def _find_difference(run: ResumedRun) -> str | None:
    """Describe the first difference between the stored run and the arguments, if there is one."""
    for name, requested_value in run.requested_settings.items():
        if requested_value != run.stored_settings[name]:
            return f"with {name} = {run.stored_settings[name]}, not {requested_value}"
    return next(run.data_differences, None)
