"""The user's inputs to the training of a text model: questions, a graph and, optionally, embeddings."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.file_names import QUESTIONS_DIRECTORY
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb import KnowledgeBase, load
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.questions.loading import find_bundled_graph, get_question_set_name, read_question_list, read_questions
from kg_pipeline.questions.question import QuestionSplits, compute_splits_digest, load_split

logger = logging.getLogger(__name__)

_DEFAULT_QUESTIONS = "sample"


@dataclass(frozen=True)
class TrainingInputs:
    """The data arguments of `train_qa` or `train_qg`, each as the user gave it, or None.

    Attributes:
        questions: What `read_questions` takes. None selects the sample.
        valid: Separate validation questions.
        test: Separate test questions.
        kb: The graph, as `load` takes it.
        names: Entity names, as `load` takes them.
        embeddings: An `EmbeddingRun`, or its directory.
    """

    questions: Any
    valid: Any
    test: Any
    kb: Any
    names: Any
    embeddings: Any

    @property
    def name(self) -> str:
        """The name of the question set."""
        return get_question_set_name(self._question_source)

    def load_splits(self) -> QuestionSplits:
        """Read the train, valid and test questions."""
        return read_questions(self._question_source, valid=self.valid, test=self.test)

    def load_held_out_splits(self) -> QuestionSplits:
        """Read only the splits that `valid` and `test` give."""
        sources = {"valid": self.valid, "test": self.test}
        return {split: read_question_list(source) for split, source in sources.items() if source is not None}

    def load_embedding_run(self) -> EmbeddingRun | None:
        """Open the run that `embeddings` gives, if any, and raise `InputError` if it is not one."""
        if self.embeddings is None or isinstance(self.embeddings, EmbeddingRun):
            return self.embeddings
        if not isinstance(self.embeddings, str | PathLike):
            raise InputError(f"embeddings must be an EmbeddingRun or its directory, got {self.embeddings!r:.80}.")
        return EmbeddingRun(self.embeddings)

    def load_graph(self, embedding_run: EmbeddingRun | None) -> KnowledgeBase:
        """Load `kb`, or else the graph of the embeddings, or else the one beside the questions.

        Args:
            embedding_run: The result of `load_embedding_run`.

        Returns:
            The graph, with all its triples in train.

        Raises:
            InputError: If none of the three exists.
        """
        source = self.kb
        if source is None:
            source = embedding_run.kb if embedding_run else find_bundled_graph(self._question_source)
        if source is None:
            raise InputError("These questions need the graph that they are about. Give it with --kb (kb= in Python).")
        return load(source, names=self.names).unsplit()

    def iter_differences(self, stored_splits: QuestionSplits, stored_kb: KnowledgeBase | None) -> Iterator[str]:
        """Compare the questions, graph and names that were given with those of a stored run.

        Args:
            stored_splits: The run's questions.
            stored_kb: The run's graph, if it has one.

        Yields:
            For each difference, a phrase that completes "the run was started ...".
        """
        splits = self.load_held_out_splits() if self.questions is None else self.load_splits()
        if compute_splits_digest(stored_splits | splits) != compute_splits_digest(stored_splits):
            yield "on other questions"
        if self.kb is None and self.names is None:
            return
        kb = load(stored_kb if self.kb is None else self.kb, names=self.names).unsplit()
        if stored_kb is None or kb.fingerprint != stored_kb.fingerprint:
            yield "on other triples"
        elif self.names is not None and not kb.entities.equals(stored_kb.entities):
            yield "with other names"

    @property
    def _question_source(self) -> Any:
        return _DEFAULT_QUESTIONS if self.questions is None else self.questions


def load_stored_splits(run_directory: Path) -> QuestionSplits:
    """Read the questions that a run stored.

    Args:
        run_directory: The directory of a QA or QG run.

    Returns:
        Its train, valid and test questions.
    """
    return {split: load_split(run_directory / QUESTIONS_DIRECTORY, split) for split in SPLITS}


def find_embedding_indices(run: EmbeddingRun, ids: pl.Series, table: Literal["entities", "relations"]) -> np.ndarray:
    """Look up ids in an embedding run, and warn of any that it lacks.

    Args:
        run: The embeddings.
        ids: String ids of entities or relations.
        table: Which of the two they are.

    Returns:
        Integer row indices into that table, of shape (len(ids),), with -1 for an id that has no vector.

    Raises:
        InputError: If no id has a vector.
    """
    indices = run.get_vector_indices(ids, table)
    is_missing = indices < 0
    if is_missing.all():
        raise InputError(
            f"{run.path} has vectors for none of these {len(ids):,} {table}, such as {ids[0]!r}. "
            "Give a run that was trained on their graph."
        )
    if is_missing.any():
        missing_ids = ids.filter(is_missing)
        logger.warning(
            f"{run.path} has no vector for {len(missing_ids):,} of {len(ids):,} {table}, such as {missing_ids[0]!r}."
        )
    return indices
