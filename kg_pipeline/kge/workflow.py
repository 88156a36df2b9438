"""How an embedding run is prepared, restored, trained and evaluated."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from embeddings.backends.registry import validate_device
from embeddings.capacity import GraphSize, validate_disk_space, validate_gpu_memory, validate_host_memory
from embeddings.presets import resolve_settings
from embeddings.settings import EmbeddingSettings
from embeddings.training import EpochRecord, TrainingState, select_best_epoch, train_embeddings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import InputError
from embeddings.weights import compute_weight_shapes
from kg_pipeline.io.arrays import save_arrays
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import (
    GRAPH_DIRECTORY,
    HISTORY_FILE,
    MANIFEST_FILE,
    OPTIMIZER_STATE_FILE,
    TEST_RANKS_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.filesystem import find_existing_ancestor
from kg_pipeline.kb import KnowledgeBase, load
from kg_pipeline.kge.evaluation import get_evaluable_triples, rank_split, summarize_ranks
from kg_pipeline.kge.run import RUN_KIND, EmbeddingRun, load_weight_tables
from kg_pipeline.runs.checkpoints import load_history, verify_checkpoint
from kg_pipeline.runs.lifecycle import NewRun, ResumedRun, TrainingOutput, TrainingWorkflow
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.utils.formatting import format_count
from kg_pipeline.visualization.plots.learning_curves import save_learning_curve

logger = logging.getLogger(__name__)

_DEFAULT_GRAPH = "umls"


class EmbeddingWorkflow(TrainingWorkflow[EmbeddingRun]):
    """The lifecycle steps of one call of `train`.

    Args:
        data: The graph, as `load` takes it, or None.
        names: Entity names, as `load` takes them, or None.
        overrides: The settings from the user, which may include `preset` and `all_facts`.
    """

    kind: ClassVar[str] = RUN_KIND

    def __init__(self, data: Any, names: Any, overrides: Mapping[str, Any]) -> None:
        self._data = data
        self._names = names
        self._overrides = overrides
        self._source_kb: KnowledgeBase | None = None

    @property
    def omitted_input(self) -> str | None:
        return "the graph" if self._data is None else None

    def get_default_name(self) -> str:
        kb = self._load_source_graph()
        return f"{kb.name}-{resolve_run_config(self._overrides)['settings']['model']}"

    def prepare_run(self, directory: RunDirectory) -> NewRun:
        source_kb = self._load_source_graph()
        draft_config = resolve_run_config(self._overrides)
        kb = source_kb.unsplit() if draft_config["all_facts"] else source_kb.split(draft_config["settings"]["seed"])
        self._source_kb = None  # a large graph must not stay in memory twice during training
        held_out_count = len(source_kb.train) - len(kb.train)
        if held_out_count > 0:
            logger.info(
                f"Holding out {format_count(held_out_count, 'triple')} to validate and test on. "
                "--all-facts trains on them too."
            )

        config = resolve_run_config(self._overrides, kb)
        settings = EmbeddingSettings.parse(config["settings"])
        _validate_device_and_memory(settings, kb)
        free_bytes = shutil.disk_usage(find_existing_ancestor(directory.path.resolve())).free
        validate_disk_space(settings, _get_graph_size(kb), free_bytes)
        return NewRun(
            manifest=config | {"data": {"name": kb.name, "fingerprint": kb.fingerprint}},
            input_writers={GRAPH_DIRECTORY: kb.save},
            train=partial(_train_and_evaluate, directory, settings, kb),
        )

    def restore_run(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> ResumedRun:
        def resume_training() -> TrainingOutput:
            settings = EmbeddingSettings.parse(manifest["settings"])
            _validate_device_and_memory(settings, kb)
            return _train_and_evaluate(directory, settings, kb)

        kb = KnowledgeBase.open(directory.path / GRAPH_DIRECTORY)
        with wrap_read_errors(directory.path / MANIFEST_FILE):
            stored_settings = _flatten_run_config(manifest)
        resolved_settings = _flatten_run_config(resolve_run_config({**stored_settings, **self._overrides}, kb))
        return ResumedRun(
            stored_settings=stored_settings,
            requested_settings={name: resolved_settings[name] for name in self._overrides},
            data_differences=self._iter_differences(kb, manifest["all_facts"]),
            train=resume_training,
        )

    def load_run(self, path: Path, manifest: Mapping[str, Any]) -> EmbeddingRun:
        return EmbeddingRun(path)

    def _load_source_graph(self) -> KnowledgeBase:
        """Load the user's graph once, after validating all that can be validated without it."""
        if self._source_kb is None:
            validate_device(resolve_run_config(self._overrides)["settings"]["device"])
            self._source_kb = load(_DEFAULT_GRAPH if self._data is None else self._data, names=self._names)
        return self._source_kb

    def _iter_differences(self, stored_kb: KnowledgeBase, is_unsplit: bool) -> Iterator[str]:
        """Describe how the graph and names passed to `train` differ from a stored run's."""
        kb = self._source_kb or load(stored_kb if self._data is None else self._data, names=self._names)
        if is_unsplit:
            kb = kb.unsplit()
        if not stored_kb.is_split_of(kb):
            yield "on other triples"
        elif self._names is not None and not kb.entities.equals(stored_kb.entities):
            yield "with other names"


def resolve_run_config(overrides: Mapping[str, Any], kb: KnowledgeBase | None = None) -> dict[str, Any]:
    """Resolve the entries of an embedding run's manifest that depend on the user's arguments.

    Args:
        overrides: The settings from the user, which may include `preset` and `all_facts`.
        kb: The split graph, on whose size some defaults depend. Without it, those defaults are placeholders.

    Returns:
        `preset`, `all_facts`, and `settings` with every field of `EmbeddingSettings`.

    Raises:
        InputError: If a setting is unknown or invalid.
    """
    setting_overrides = dict(overrides)
    preset = str(setting_overrides.pop("preset", "default")).lower()
    all_facts = setting_overrides.pop("all_facts", False)
    if not isinstance(all_facts, bool):
        raise InputError(f"Setting all_facts = {all_facts!r}: it should be true or false.")
    if kb is None:
        settings = resolve_settings(1, 1, preset, setting_overrides)
    else:
        settings = resolve_settings(
            len(kb.train), kb.num_train_relations, preset, setting_overrides, kb.num_train_entities
        )
    return {"preset": preset, "all_facts": all_facts, "settings": dict(settings)}


def _flatten_run_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a result of `resolve_run_config` back into overrides."""
    return {"preset": config["preset"], "all_facts": config["all_facts"], **config["settings"]}


def _get_graph_size(kb: KnowledgeBase) -> GraphSize:
    return GraphSize(kb.num_train_entities, kb.num_train_relations, len(kb.triples))


def _validate_device_and_memory(settings: EmbeddingSettings, kb: KnowledgeBase) -> None:
    validate_device(settings.device)
    validate_host_memory(settings, _get_graph_size(kb))
    if settings.device != "cpu":
        from embeddings.utils.devices import get_free_gpu_memory  # imports torch

        validate_gpu_memory(settings, _get_graph_size(kb), get_free_gpu_memory(settings.device))


def _train_and_evaluate(directory: RunDirectory, settings: EmbeddingSettings, kb: KnowledgeBase) -> TrainingOutput:
    """Train the remaining epochs, write the history, and evaluate the best weights."""
    history = _train_with_checkpoints(directory, settings, kb)
    best_epoch = select_best_epoch(settings, history)
    table = pl.DataFrame([asdict(record) for record in history], schema_overrides={"valid_mrr": pl.Float64})
    save_learning_curve(table, best_epoch, f"{settings.model}, dimension {settings.dim}", directory.path / HISTORY_FILE)
    train_seconds = sum(record.seconds for record in history)
    results = {
        "epochs": len(history),
        "kept_epoch": best_epoch,
        "train_seconds": train_seconds,
        "triples_per_second": len(history) * len(kb.train) / train_seconds,
        "test": _evaluate_checkpoint(directory, best_epoch, settings, kb),
    }
    return TrainingOutput(results)


def _train_with_checkpoints(
    directory: RunDirectory, settings: EmbeddingSettings, kb: KnowledgeBase
) -> Sequence[EpochRecord]:
    """Train from the last checkpoint, if there is one, and return the history."""
    train_index = TripleIndex(kb.train, kb.num_train_entities, kb.num_train_relations)
    checkpoint = directory.find_last_checkpoint()
    state = _load_training_state(checkpoint, settings, kb) if checkpoint else TrainingState()
    action = f"Resuming after epoch {len(state.history)}:" if state.history else "Training"
    logger.info(
        f"{action} {settings.model}, dimension {settings.dim}, on {len(kb.train):,} triples of {kb.name!r} "
        f"for up to {format_count(settings.pretrain_epochs + settings.epochs, 'epoch')}, into {directory.path}"
    )
    states = train_embeddings(settings, train_index, get_evaluable_triples(kb, "valid"), state)
    for state in states:
        best_epoch = select_best_epoch(settings, state.history)
        directory.save_checkpoint(state.history, state.weights, state.optimizer_state, best_epoch)
    return state.history


def _load_training_state(checkpoint: Path, settings: EmbeddingSettings, kb: KnowledgeBase) -> TrainingState:
    """Read a checkpoint, which holds TransE's tables if it was saved during pretraining."""
    history = load_history(checkpoint, EpochRecord)
    stage_settings = settings.model_copy(update={"model": history[-1].model})
    weight_shapes = compute_weight_shapes(stage_settings, kb.num_train_entities, kb.num_train_relations)
    optimizer_shapes = {name: shape[:-1] for name, shape in weight_shapes.items()}  # one accumulator for each row
    weights = load_weight_tables(checkpoint / WEIGHTS_FILE, weight_shapes, mapped=False)
    optimizer_state = load_weight_tables(checkpoint / OPTIMIZER_STATE_FILE, optimizer_shapes, mapped=False)
    return TrainingState(history, weights, optimizer_state)


def _evaluate_checkpoint(
    directory: RunDirectory, epoch: int, settings: EmbeddingSettings, kb: KnowledgeBase
) -> dict[str, Any]:
    """Save the test ranks of an epoch's weights, and return their summary.

    The weights are unmapped on return, as some systems cannot move a mapped file.
    """
    checkpoint = directory.get_checkpoint_path(epoch)
    verify_checkpoint(checkpoint, WEIGHTS_FILE)
    weight_shapes = compute_weight_shapes(settings, kb.num_train_entities, kb.num_train_relations)
    weights = load_weight_tables(checkpoint / WEIGHTS_FILE, weight_shapes)
    test_ranks = rank_split(kb, settings, weights, "test", None, settings.device, settings.threads)
    save_arrays(directory.path / TEST_RANKS_FILE, test_ranks._asdict())
    return asdict(summarize_ranks(kb, "test", test_ranks))
