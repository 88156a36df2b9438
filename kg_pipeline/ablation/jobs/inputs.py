"""A study's input data. It is copied into the study directory, so that every worker reads the same files."""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.job import RUN_DIRECTORY, Job
from kg_pipeline.io.checksums import compute_sha256
from kg_pipeline.io.errors import wrap_disk_full_errors
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, QUESTIONS_DIRECTORY
from kg_pipeline.io.filesystem import remove_path
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.question import Question, compute_splits_digest, load_split, save_splits

ENTITY_COLUMNS = [0, 2]  # of a (head, relation, tail) row


class _Input(NamedTuple):
    job: Job
    output_name: str
    save_function: Callable[[Path], object]


class StudyInputs:
    """The input jobs of a study. Each is named by its content, and saved by the driver rather than by a worker."""

    def __init__(self) -> None:
        self._inputs: dict[str, _Input] = {}
        self._directory_digests: dict[Path, str] = {}

    def __contains__(self, job: Job) -> bool:
        return job.name in self._inputs

    def add_input(
        self, stage: str, digests: Mapping[str, Any], output_name: str, save_function: Callable[[Path], object]
    ) -> Job:
        """Add an input of any kind.

        Args:
            stage: The prefix of the job's name.
            digests: JSON-serializable values that identify the content.
            output_name: The name of the file or directory to create in the job's directory.
            save_function: Writes the content to the path that it is passed.

        Returns:
            The job on which readers of the input depend.
        """
        job = Job(stage, digests)
        self._inputs[job.name] = _Input(job, output_name, save_function)
        return job

    def add_graph(self, kb: KnowledgeBase) -> Job:
        """Add a graph, and return its job.

        Args:
            kb: The study's graph, already split.
        """
        names_hash = hashlib.sha256()
        for labels in (kb.entities, kb.relations):
            names_hash.update(labels.drop("id").write_ndjson().encode())
        return self.add_input(
            "graph", {"facts": kb.fingerprint, "names": names_hash.hexdigest()}, GRAPH_DIRECTORY, kb.save
        )

    def add_questions(self, **splits: list[Question]) -> Job:
        """Add some splits of a question dataset, and return their job.

        Args:
            splits: The questions of `train`, `valid` or `test`.

        Raises:
            InputError: If a question has candidate paths instead of referring to the study's graph.
        """
        unsupported_files = [question.file for question in chain(*splits.values()) if question.candidate_paths]
        if unsupported_files:
            raise InputError(
                f"{unsupported_files[0]} contains candidate paths, which a study does not support. "
                "Use questions about the study's graph."
            )
        digests = {"digest": compute_splits_digest(splits)}
        return self.add_input("questions", digests, QUESTIONS_DIRECTORY, partial(save_splits, splits))

    def add_model_directory(self, stage: str, directory: Path) -> Job:
        """Add a trained model, and return the job whose run directory will be its copy.

        Args:
            stage: The prefix of the job's name.
            directory: A run directory, or a pretrained model's directory.
        """
        if directory not in self._directory_digests:
            self._directory_digests[directory] = _compute_directory_digest(directory)
        digests = {"digest": self._directory_digests[directory]}
        return self.add_input(stage, digests, RUN_DIRECTORY, partial(shutil.copytree, directory))

    def save_missing(self, study_directory: Path) -> None:
        """Save the inputs that the study directory does not contain yet.

        Args:
            study_directory: The study's output directory.
        """
        for job, output_name, save_function in self._inputs.values():
            if job.is_done(study_directory):
                continue
            job_directory = job.get_directory(study_directory)
            remove_path(job_directory)
            job_directory.mkdir(parents=True)
            with wrap_disk_full_errors(job_directory / output_name):
                save_function(job_directory / output_name)
            job.save_result(study_directory, {})


def load_graph(job: Job, study_directory: Path) -> KnowledgeBase:
    """Load the graph that a job depends on.

    Args:
        job: A job with a `graph` dependency.
        study_directory: The study's output directory.
    """
    return KnowledgeBase.open(job.dependencies["graph"].get_directory(study_directory) / GRAPH_DIRECTORY)


def load_questions(job: Job, study_directory: Path, split: str) -> list[Question]:
    """Load one split of the questions that a job depends on.

    Args:
        job: A job with a `questions` dependency.
        study_directory: The study's output directory.
        split: `train`, `valid` or `test`.
    """
    return load_split(job.dependencies["questions"].get_directory(study_directory) / QUESTIONS_DIRECTORY, split)


def subsample_triples(kb: KnowledgeBase, fraction: float) -> KnowledgeBase:
    """Keep a random fraction of each split. The sample does not depend on the study's seeds.

    Args:
        kb: The full graph.
        fraction: The study's `keep_facts`, in (0, 1].

    Returns:
        The subsampled graph, without the entities and relations that are left with no triple.

    Raises:
        InputError: If no training triple is left.
    """
    if fraction == 1:
        return kb
    rng = np.random.default_rng(0)
    splits = []
    for triples in (kb.train, kb.valid, kb.test):
        sample_size = round(fraction * len(triples))
        splits.append(triples[rng.permutation(len(triples))[:sample_size]])
    if not len(splits[0]):
        raise InputError(f"keep_facts = {fraction} keeps none of {len(kb.train):,} training triples. Increase it.")
    kept_triples = np.concatenate(splits)
    entity_indices = np.unique(kept_triples[:, ENTITY_COLUMNS])
    relation_indices = np.unique(kept_triples[:, 1])
    for triples in splits:
        triples[:, ENTITY_COLUMNS] = entity_indices.searchsorted(triples[:, ENTITY_COLUMNS])
        triples[:, 1] = relation_indices.searchsorted(triples[:, 1])
    entities = kb.entities[pl.Series(entity_indices)]
    relations = kb.relations[pl.Series(relation_indices)]
    return KnowledgeBase.from_splits(kb.name, entities, relations, splits)


def subsample_questions(questions: Sequence[Question], sample_size: int | None, seed: int) -> list[Question]:
    """Return a random sample of `questions`, in their original order.

    Args:
        questions: The questions to sample from.
        sample_size: The maximum number to keep, or None for all.
        seed: For one seed, a smaller sample is a subset of a larger one.
    """
    indices = np.random.default_rng(seed).permutation(len(questions))[:sample_size]
    return [questions[index] for index in np.sort(indices)]


def _compute_directory_digest(directory: Path) -> str:
    """Hash the contents of the directory's files, except hidden ones."""
    directory_hash = hashlib.sha256()
    for path in sorted(filter(Path.is_file, directory.rglob("[!.]*"))):
        directory_hash.update(bytes.fromhex(compute_sha256(path)))
    return directory_hash.hexdigest()
