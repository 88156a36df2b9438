"""How a QG run is prepared, restored, trained and evaluated."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from embeddings.utils.errors import InputError
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.file_names import (
    GRAPH_DIRECTORY,
    GRAPH_VECTORS_FILE,
    HISTORY_FILE,
    WORD_VECTORS_FILE,
)
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg import serialization
from kg_pipeline.qg.data.coverage import compute_coverage
from kg_pipeline.qg.data.examples import QGExamples, build_qg_examples, describe_skip_reason
from kg_pipeline.qg.data.word_vectors import load_word_vectors
from kg_pipeline.qg.evaluation.evaluator import evaluate_questions, generate_best_questions
from kg_pipeline.qg.evaluation.word_bonus import tune_word_bonuses
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.qg.preparation import build_graph_vectors, prepare_run_files
from kg_pipeline.qg.run import QGRun
from kg_pipeline.qg.settings import RULE_BASED_MODEL, QGSettings
from kg_pipeline.questions.question import QuestionSplits
from kg_pipeline.runs.lifecycle import NewRun, ResumedRun, TrainingOutput, TrainingWorkflow
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.text_models.inputs import TrainingInputs, load_stored_splits
from kg_pipeline.text_models.training_data import (
    build_data_writers,
    describe_data,
    report_skipped_questions,
    summarize_training_set,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QGWorkflow(TrainingWorkflow[QGRun]):
    """The lifecycle steps of one call of `train_qg`.

    Attributes:
        inputs: The call's data arguments.
        word_vectors_path: A GloVe or word2vec file, or None.
        overrides: The settings that the user gave.
    """

    kind: ClassVar[str] = serialization.RUN_KIND

    inputs: TrainingInputs
    word_vectors_path: str | PathLike[str] | None
    overrides: Mapping[str, Any]

    @property
    def omitted_input(self) -> str | None:
        return "the questions" if self.inputs.questions is None and self._has_training_questions else None

    def get_default_name(self) -> str:
        return f"{self._data_name}-qg"

    def prepare_run(self, directory: RunDirectory) -> NewRun:
        draft_settings = self._resolve_draft_settings()
        if self._has_training_questions:
            splits = self.inputs.load_splits()
        else:
            splits = {split: [] for split in SPLITS} | self.inputs.load_held_out_splits()
        embedding_run = self.inputs.load_embedding_run()
        kb = self.inputs.load_graph(embedding_run)

        examples = _build_split_examples(splits, kb)
        train_examples = examples["train"].filter_trainable()
        skipped = {describe_skip_reason(reason): questions for reason, questions in train_examples.skipped.items()}
        report_skipped_questions(skipped, len(splits["train"]), draft_settings.model != RULE_BASED_MODEL)
        settings, writers = prepare_run_files(draft_settings, train_examples, kb, embedding_run, self.word_vectors_path)
        return NewRun(
            manifest={"settings": dict(settings), "data": describe_data(self._data_name, splits, kb)},
            input_writers={**writers, **build_data_writers(splits, kb, train_examples.skipped)},
            train=partial(_train_and_evaluate, directory, settings, kb, examples),
        )

    def restore_run(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> ResumedRun:
        settings = QGSettings.parse(manifest["settings"])
        splits = load_stored_splits(directory.path)
        kb = KnowledgeBase.open(directory.path / GRAPH_DIRECTORY)
        overrides = {**dict(settings), **self.overrides}
        # A new run ignores these overrides too, so repeating its arguments must not count as a difference.
        if not settings.uses_graph_encoder:
            overrides["vectors"] = "none"
        if self.word_vectors_path:
            overrides["word_dim"] = settings.word_dim
        return ResumedRun(
            stored_settings=dict(settings),
            requested_settings=dict(QGSettings.resolve(overrides)),
            data_differences=self._iter_differences(directory.path, settings, splits, kb),
            train=lambda: _train_and_evaluate(directory, settings, kb, _build_split_examples(splits, kb)),
        )

    def load_run(self, path: Path, manifest: Mapping[str, Any]) -> QGRun:
        return QGRun(path, QGSettings.parse(manifest["settings"]).device)

    @property
    def _has_training_questions(self) -> bool:
        """Whether questions were given, or else no graph either, which selects the sample."""
        return self.inputs.questions is not None or (self.inputs.kb is None and self.inputs.embeddings is None)

    @property
    def _data_name(self) -> str:
        return self.inputs.name if self._has_training_questions else RULE_BASED_MODEL

    def _resolve_draft_settings(self) -> QGSettings:
        """Resolve and validate the settings as far as possible before any data is read."""
        has_embeddings = self.inputs.embeddings is not None
        overrides = dict(self.overrides)
        if not self._has_training_questions:
            overrides.setdefault("model", RULE_BASED_MODEL)
        if has_embeddings:
            overrides.setdefault("vectors", "trained")
        settings = QGSettings.resolve(overrides)

        if not self._has_training_questions and settings.model != RULE_BASED_MODEL:
            raise InputError(f"{settings.model} learns from example questions. Give questions, or omit model.")
        if settings.vectors == "trained" and not has_embeddings:
            raise InputError("vectors = 'trained' requires a run of `train`. Give it with --embeddings.")
        if settings.is_neural:
            from embeddings.utils.devices import resolve_device  # imports torch

            resolve_device(settings.device)
        if settings.model == RULE_BASED_MODEL:
            logger.info(f"The model {settings.model} is rule-based: it derives questions from the relation names.")
        if settings.vectors != "none" and not settings.uses_graph_encoder:
            logger.info(f"{settings.model} has no graph encoder, so it uses no vectors.")
            return settings.model_copy(update={"vectors": "none"})
        return settings

    def _iter_differences(
        self, run_path: Path, settings: QGSettings, splits: QuestionSplits, kb: KnowledgeBase
    ) -> Iterator[str]:
        """Describe how the inputs that were given differ from a stored run's."""
        yield from self.inputs.iter_differences(splits, kb)
        uses_embeddings = settings.uses_graph_encoder and "vectors" not in self.overrides
        embedding_run = self.inputs.load_embedding_run() if uses_embeddings else None
        if embedding_run:
            graph_vectors = build_graph_vectors(settings, kb, embedding_run)
            if not graph_vectors or not _has_stored_arrays(run_path / GRAPH_VECTORS_FILE, graph_vectors):
                yield "without these embeddings"
        if self.word_vectors_path is not None:
            tokens = serialization.load_lexicon(run_path).vocabulary.tokens
            word_vectors = load_word_vectors(self.word_vectors_path, tokens)
            if not _has_stored_arrays(run_path / WORD_VECTORS_FILE, {"words": word_vectors}):
                yield "without these word vectors"


def _has_stored_arrays(path: Path, expected_arrays: Mapping[str, np.ndarray]) -> bool:
    """Return whether `path` exists and holds each of `expected_arrays`."""
    stored_arrays = load_arrays(path) if path.exists() else {}
    return all(np.array_equal(stored_arrays.get(name, []), array) for name, array in expected_arrays.items())


def _build_split_examples(splits: QuestionSplits, kb: KnowledgeBase) -> dict[str, QGExamples]:
    return {split: build_qg_examples(questions, kb) for split, questions in splits.items()}


def _train_and_evaluate(
    directory: RunDirectory, settings: QGSettings, kb: KnowledgeBase, examples: Mapping[str, QGExamples]
) -> TrainingOutput:
    """Train the remaining epochs, tune the word bonuses, and evaluate the best weights."""
    train_examples = examples["train"].filter_trainable()
    graph_vectors = serialization.load_graph_vectors(directory.path, settings, kb)
    results = summarize_training_set(len(train_examples), train_examples.skipped)
    results["coverage"] = compute_coverage(examples, kb, graph_vectors)
    generator = serialization.load_generator(directory.path, settings, kb, is_trained=False)
    results |= _train_network(directory, generator, train_examples, examples["valid"].filter_trainable())

    generator = replace(generator, word_bonuses=tune_word_bonuses(generator, examples["valid"]))
    predictions = generate_best_questions(generator, examples["test"])
    evaluation = evaluate_questions(generator, examples["test"], predictions, "test", with_meteor=False)
    results |= {"word_bonuses": generator.word_bonuses, "test": evaluation.summary()}
    # A model without a network has no checkpoint. An empty weights file marks its run as finished.
    return TrainingOutput(results, weights=None if generator.model else {})


def _train_network(
    directory: RunDirectory, generator: QuestionGenerator, train_examples: QGExamples, valid_examples: QGExamples
) -> dict[str, Any]:
    """Train the generator's network, if it has one, write the history, and return the history's summary."""
    model = generator.model
    if model is None:
        save_bytes(directory.path / HISTORY_FILE, b"epoch,loss,seconds,valid\n")
        return {"epochs": 0, "kept_epoch": 0, "valid_score": None, "train_seconds": 0.0}

    # These import torch, which takes seconds.
    from embeddings.utils.devices import use_torch_threads
    from kg_pipeline.qg.training_task import QGTrainingTask
    from kg_pipeline.text_models.trainer import train_text_model

    settings = generator.settings
    word_vectors_path = directory.path / WORD_VECTORS_FILE
    if word_vectors_path.exists():
        model.network.decoder.load_pretrained_embeddings(load_arrays(word_vectors_path)["words"])
    learning_rates = {"": settings.learning_rate}
    with use_torch_threads(settings.threads):
        task = QGTrainingTask(model, train_examples, valid_examples, generator.context, settings)
        return train_text_model(
            model.network, task, learning_rates, settings, directory, settings.model, len(train_examples)
        )
