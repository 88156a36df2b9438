"""The inputs that a question-answering run stores beside its weights, so that its directory is self-contained."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kg_pipeline.io.arrays import load_arrays, save_arrays
from kg_pipeline.io.checksums import save_checksums
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import (
    EMBEDDINGS_DIRECTORY,
    ENCODER_DIRECTORY,
    GRAPH_DIRECTORY,
    MANIFEST_FILE,
    RELATION_VECTORS_FILE,
    RESULTS_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.json_files import load_json, save_json
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qa.data.dataset import QADataset
from kg_pipeline.qa.entity_linking import EntityLinker
from kg_pipeline.qa.models import RelationScorer, ScorerVocabulary
from kg_pipeline.qa.search.link_predictor import LinkPredictor
from kg_pipeline.questions.question import QuestionSplits
from kg_pipeline.runs.run_directory import InputWriters
from kg_pipeline.text_models.training_data import build_data_writers

RUN_KIND = "qa"


def build_input_writers(
    dataset: QADataset,
    splits: QuestionSplits,
    vocabulary: ScorerVocabulary,
    scorer: RelationScorer,
    embedding_run: EmbeddingRun | None,
) -> InputWriters:
    """List the inputs that a new run stores.

    Args:
        dataset: Provides the graph, the entity linker and the skipped questions.
        splits: The questions by split name.
        vocabulary: The scorer's vocabulary.
        scorer: The model, whose encoder configuration is stored if it has a pretrained encoder.
        embedding_run: The embeddings to copy for link prediction, or None.

    Returns:
        For each file or subdirectory that the run needs, a function that writes it to a path.
    """
    vocabulary_content = {
        "words": vocabulary.words,
        "relations": vocabulary.relations,
        "pairs": dataset.linker.bigram_counts,
        "taught": dataset.frequent_relations.tolist(),
    }
    writers = build_data_writers(splits, dataset.kb, dataset.skipped)
    writers[VOCABULARY_FILE] = lambda path: save_json(path, vocabulary_content)
    if dataset.kb and embedding_run:
        writers[EMBEDDINGS_DIRECTORY] = partial(_copy_embedding_run, embedding_run)
    if vocabulary.relation_vectors is not None:
        arrays = {"relations": vocabulary.relation_vectors}
        writers[RELATION_VECTORS_FILE] = lambda path: save_arrays(path, arrays)
    if dataset.settings.encoder:
        writers[ENCODER_DIRECTORY] = scorer.encoder.save_config_and_tokenizer  # type: ignore[union-attr, assignment]
    return writers


def load_vocabulary(
    run_directory: Path, manifest: Mapping[str, Any]
) -> tuple[ScorerVocabulary, EntityLinker, np.ndarray]:
    """Load what a run derived from its training questions.

    Args:
        run_directory: The run's directory.
        manifest: Its manifest, which records whether it has relation vectors.

    Returns:
        The scorer's vocabulary, the entity linker, and the ids of the frequent directed relations.

    Raises:
        CorruptFileError: If a file is missing, malformed or inconsistent with the other.
    """
    vocabulary_path = run_directory / VOCABULARY_FILE
    with wrap_read_errors(vocabulary_path):
        content = load_json(vocabulary_path)
        words = list(content["words"])
        relations = list(content["relations"])
        linker = EntityLinker(content["pairs"])
        frequent_relations = np.array(content["taught"], int)
    vectors = None
    if manifest["data"].get("embeddings"):
        vectors_path = run_directory / RELATION_VECTORS_FILE
        with wrap_read_errors(vectors_path):
            vectors = load_arrays(vectors_path)["relations"]
            if vectors.shape[:-1] != (len(relations),) or vectors.dtype != np.float32:
                raise ValueError(f"expected a float32 vector for each relation of {VOCABULARY_FILE}")
    return ScorerVocabulary(words, relations, vectors), linker, frequent_relations


def load_link_predictor(run_directory: Path, kb: KnowledgeBase | None) -> LinkPredictor | None:
    """Return a predictor over a run's copy of its embeddings, or None if there is no copy or no graph.

    Args:
        run_directory: The run's directory.
        kb: The graph to predict in.
    """
    embeddings_directory = run_directory / EMBEDDINGS_DIRECTORY
    return LinkPredictor(kb, embeddings_directory) if kb and embeddings_directory.exists() else None


def _copy_embedding_run(run: EmbeddingRun, directory: Path) -> None:
    """Copy only the files that opening the run verified. Any other file of an untrusted run may be a symlink."""
    run.kb.save(directory / GRAPH_DIRECTORY)
    names = (MANIFEST_FILE, RESULTS_FILE, WEIGHTS_FILE)
    for name in names:
        shutil.copyfile(run.path / name, directory / name)
    run.verify_files(*names)  # they may have changed since the run was opened
    save_checksums(directory)
