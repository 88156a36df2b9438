"""How a QA run is prepared, restored, trained and evaluated."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from embeddings.utils.devices import resolve_device, use_torch_threads
from kg_pipeline.io.file_names import ENCODER_DIRECTORY, GRAPH_DIRECTORY
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qa import serialization
from kg_pipeline.qa.data.dataset import QADataset
from kg_pipeline.qa.data.examples import build_qa_examples
from kg_pipeline.qa.evaluation import evaluate_examples
from kg_pipeline.qa.models import RelationScorer, ScorerVocabulary, build_scorer
from kg_pipeline.qa.run import QARun
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.qa.training_task import QATrainingTask
from kg_pipeline.questions.question import Question, QuestionSplits
from kg_pipeline.runs.lifecycle import NewRun, ResumedRun, TrainingOutput, TrainingWorkflow
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.text_models.inputs import TrainingInputs, find_embedding_indices, load_stored_splits
from kg_pipeline.text_models.seeding import fork_seeded_rng
from kg_pipeline.text_models.trainer import train_text_model
from kg_pipeline.text_models.training_data import describe_data, summarize_training_set


@dataclass(frozen=True)
class QAWorkflow(TrainingWorkflow[QARun]):
    """The lifecycle steps of one call of `train_qa`.

    Attributes:
        inputs: The call's data arguments.
        overrides: The settings that the user gave.
    """

    kind: ClassVar[str] = serialization.RUN_KIND

    inputs: TrainingInputs
    overrides: Mapping[str, Any]

    @property
    def omitted_input(self) -> str | None:
        return "the questions" if self.inputs.questions is None else None

    def get_default_name(self) -> str:
        return f"{self.inputs.name}-qa"

    def prepare_run(self, directory: RunDirectory) -> NewRun:
        draft_settings = QASettings.resolve(self.overrides)
        resolve_device(draft_settings.device)  # fail before any data is read
        splits = self.inputs.load_splits()
        embedding_run = self.inputs.load_embedding_run()
        has_candidate_paths = all(question.candidate_paths for question in chain(*splits.values()))
        needs_graph = self.inputs.kb is not None or not has_candidate_paths
        kb = self.inputs.load_graph(embedding_run) if needs_graph else None

        dataset = QADataset(kb, splits, draft_settings)
        relation_vectors = _get_relation_vectors(dataset.relations, embedding_run) if embedding_run else None
        words = set(chain.from_iterable(example.template for example in dataset.training_examples))
        vocabulary = ScorerVocabulary(sorted(words), dataset.relations, relation_vectors)
        scorer = _build_initial_scorer(dataset.settings, vocabulary)

        link_predictor_run = embedding_run if draft_settings.predict_missing else None
        data = describe_data(self.inputs.name, splits, kb)
        data["embeddings"] = None if relation_vectors is None else hashlib.sha256(relation_vectors.data).hexdigest()
        return NewRun(
            manifest={"settings": dict(dataset.settings), "data": data},
            input_writers=serialization.build_input_writers(dataset, splits, vocabulary, scorer, link_predictor_run),
            train=partial(_train_and_evaluate, directory, dataset, scorer, splits["test"]),
        )

    def restore_run(self, directory: RunDirectory, manifest: Mapping[str, Any]) -> ResumedRun:
        def resume_training() -> TrainingOutput:
            dataset = QADataset(kb, splits, settings)
            # A checkpoint holds the encoder's weights, so their original source need not exist.
            has_checkpoint = directory.find_last_checkpoint() is not None
            encoder_directory = directory.path / ENCODER_DIRECTORY if has_checkpoint else None
            scorer = _build_initial_scorer(dataset.settings, vocabulary, encoder_directory)
            return _train_and_evaluate(directory, dataset, scorer, splits["test"])

        settings = QASettings.parse(manifest["settings"])
        splits = load_stored_splits(directory.path)
        kb = KnowledgeBase.open(directory.path / GRAPH_DIRECTORY) if manifest["data"].get("graph") else None
        vocabulary, _, _ = serialization.load_vocabulary(directory.path, manifest)
        return ResumedRun(
            stored_settings=dict(settings),
            requested_settings=dict(QASettings.resolve({**dict(settings), **self.overrides})),
            data_differences=self._iter_differences(splits, kb, vocabulary),
            train=resume_training,
        )

    def load_run(self, path: Path, manifest: Mapping[str, Any]) -> QARun:
        return QARun(path, QASettings.parse(manifest["settings"]).device)

    def _iter_differences(
        self, splits: QuestionSplits, kb: KnowledgeBase | None, vocabulary: ScorerVocabulary
    ) -> Iterator[str]:
        """Describe how the inputs that were given differ from a stored run's."""
        yield from self.inputs.iter_differences(splits, kb)
        embedding_run = self.inputs.load_embedding_run()
        if embedding_run is None:
            return
        stored_vectors = vocabulary.relation_vectors
        if stored_vectors is None or not np.array_equal(
            stored_vectors, _get_relation_vectors(vocabulary.relations, embedding_run)
        ):
            yield "without these embeddings"


def _get_relation_vectors(relation_ids: list[str], embedding_run: EmbeddingRun) -> np.ndarray:
    """Return each relation's flattened vector, or zeros if the run has none for it."""
    indices = find_embedding_indices(embedding_run, pl.Series(relation_ids, dtype=pl.String), "relations")
    all_vectors = embedding_run.relation_vectors
    vectors = all_vectors.reshape(len(all_vectors), -1)[indices]
    return np.where(indices[:, None] < 0, np.float32(0), vectors)


def _build_initial_scorer(
    settings: QASettings, vocabulary: ScorerVocabulary, encoder_directory: Path | None = None
) -> RelationScorer:
    """Build the scorer on its device, with initial weights that depend only on the seed."""
    with use_torch_threads(settings.threads), fork_seeded_rng(np.random.default_rng(settings.seed)):
        return build_scorer(settings, vocabulary, encoder_directory).to(resolve_device(settings.device))


def _train_and_evaluate(
    directory: RunDirectory, dataset: QADataset, scorer: RelationScorer, test_questions: Sequence[Question]
) -> TrainingOutput:
    """Train the remaining epochs, tune the missing-relation penalty, and evaluate the best weights."""
    settings = dataset.settings
    example_count = len(dataset.training_examples)
    learning_rates = {"encoder.": settings.encoder_rate, "": settings.learning_rate}
    task = QATrainingTask(dataset, scorer)
    with use_torch_threads(settings.threads):
        results = train_text_model(scorer, task, learning_rates, settings, directory, settings.scorer, example_count)
        link_predictor = serialization.load_link_predictor(directory.path, dataset.kb)
        missing_relation_policy = task.tune_missing_relation_penalty(link_predictor)
        pipeline = task.build_pipeline(missing_relation_policy)
        test_examples = build_qa_examples(test_questions, dataset.kb, dataset.relations)
        evaluation = evaluate_examples(pipeline, test_examples, settings, "test")

    results |= {
        "doubt": missing_relation_policy.penalty if missing_relation_policy else None,
        "generated": dataset.is_generated,
        **summarize_training_set(example_count, dataset.skipped),
        "test": evaluation.summary(),
    }
    return TrainingOutput(results)
