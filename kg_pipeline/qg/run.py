"""A finished question generation run."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from embeddings.relation_ids import get_relation
from embeddings.utils.errors import InputError
from embeddings.utils.resources import get_available_threads
from kg_pipeline.io.file_names import (
    DECODER_DIRECTORY,
    ENCODER_DIRECTORY,
    GRAPH_VECTORS_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.io.text_files import read_lines
from kg_pipeline.kb import KnowledgeBase, load
from kg_pipeline.kb.input_paths import list_input_paths
from kg_pipeline.qg import serialization
from kg_pipeline.qg.data.examples import build_qg_examples, describe_skip_reason
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.evaluation.evaluator import evaluate_questions, generate_best_questions
from kg_pipeline.qg.evaluation.meteor import find_meteor_command
from kg_pipeline.qg.evaluation.report import build_report_notes, build_report_tables
from kg_pipeline.qg.evaluation.result import QGEvaluation
from kg_pipeline.qg.generation.generator import DEFAULT_WORD_BONUSES, QuestionGenerator
from kg_pipeline.qg.generation.job import GenerationJob, GenerationReport
from kg_pipeline.qg.generation.request import GenerationRequest
from kg_pipeline.qg.generation.streaming import QuestionStream
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.questions.question import format_question_locations
from kg_pipeline.runs.finished_run import RunSummary
from kg_pipeline.text_models.run import TextModelRun
from kg_pipeline.utils.formatting import format_count

logger = logging.getLogger(__name__)

_REQUEST_OPTIONS = tuple(field.name for field in fields(GenerationRequest))


class QGRun(TextModelRun):
    """A trained question generator and its training graph.

    Args:
        path: The run directory.
        device: The torch device to generate on.

    Attributes:
        path: The run directory.
        settings: All settings, as resolved for the training questions.
        kb: The training graph.

    Raises:
        InputError: If `path` is not a finished question generation run.
    """

    def __init__(self, path: str | PathLike[str], device: str = "cpu") -> None:
        super().__init__(path, serialization.RUN_KIND)
        self._device = device
        self.settings = QGSettings.parse(self._manifest["settings"])
        self.kb = self._load_graph()
        self._validate_results()

    @cached_property
    def kb(self) -> KnowledgeBase:
        """The training graph."""
        return self._load_graph()

    def generate(self, graph: Any = None, *, names: Any = None, **options: Any) -> pl.DataFrame:
        """Generate questions and answers for the triples of a graph.

        Args:
            graph: Anything that `load` accepts. By default the training graph. It may have unseen relations and
                entities.
            names: Names for its entities, as for `load`.
            **options: Any of these.
                num: The maximum number of distinct questions for each triple. By default 3.
                ask: The role to ask for: "object", "subject", or "both", which is the default.
                topics: Only these topic entities.
                relations: Only these relations.
                limit: Only this many triples, sampled at random.
                per_relation: At most this many triples of each relation in each direction, sampled at random.
                seed: The seed of both samples. By default 0.
                max_answers: Skip questions with more answers. By default 10,000.
                search, beam, samples, word_bonus, threads: Override the run's settings.

        Returns:
            A row for each question, in the format that `train_qa` reads.

        Raises:
            InputError: If an option or the graph is invalid, or no question can be generated.
        """
        generator, request = self._prepare_generation(graph, names, options)
        return pl.concat(GenerationJob(generator, request).iter_chunks())

    def generate_to(
        self,
        out: str | PathLike[str],
        graph: Any = None,
        *,
        names: Any = None,
        resume: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> GenerationReport:
        """Stream the result of `generate` to a file.

        Args:
            out: A .jsonl or .csv file.
            graph: As for `generate`.
            names: As for `generate`.
            resume: Continue a file whose generation was interrupted.
            overwrite: Replace an existing file, unless it is an input or belongs to a run or a study.
            **options: As for `generate`.

        Returns:
            The numbers of questions, of their triples, and of skipped triples by reason.

        Raises:
            InputError: As for `generate`, or if `out` cannot be written or resumed.
        """
        stream = QuestionStream(out, overwrite, list_input_paths(self.path, self, graph, names))
        generator, request = self._prepare_generation(graph, names, options)
        job = GenerationJob(generator, request)
        model_identity = [self._manifest, self.results, generator.settings.model_dump(exclude={"threads", "device"})]
        stream.write_questions(job, model_identity, resume)
        return job.report

    def evaluate(
        self,
        questions: Any = "test",
        *,
        meteor: bool = False,
        checked: bool = False,
        score: str | PathLike[str] | Sequence[str] | None = None,
        **search: Any,
    ) -> QGEvaluation:
        """Generate a question for the triple of each reference question, and score it against that reference.

        Args:
            questions: The references: "train", "valid" or "test", or a file, frame or list of dictionaries.
            meteor: Also compute METEOR 1.5, which needs Java and the `meteor` extra.
            checked: Score the first question that passes the filters of `generate`, instead of the model's best.
            score: Hypotheses to score instead of the model's: a list, or a file with one line for each reference.
            **search: Overrides of the settings `search`, `beam`, `samples`, `word_bonus` and `threads`.

        Returns:
            The metrics and the predictions.

        Raises:
            InputError: If an argument is invalid, or no reference asks for a triple of the graph.
        """
        if meteor:
            find_meteor_command()  # fails before any decoding
        # `score` and the predictions have one line for each input row, so no rows are merged.
        split, references = self._load_questions(questions, merge_answers=False)
        examples = build_qg_examples(references, self.kb)
        if not len(examples):
            reasons = [
                f"{describe_skip_reason(reason)} ({format_question_locations(rows)})"
                for reason, rows in examples.skipped.items()
            ]
            raise InputError(
                f"No question can be evaluated: {'; '.join(reasons)}. Pass questions about triples of {self.kb.name}."
            )
        generator = self.get_generator(search)
        if score is None:
            hypotheses = generate_best_questions(generator, examples, filtered=checked)
        else:
            lines = _read_hypotheses(score, len(references))
            hypotheses = [lines[index] for index in examples.question_indices]
        evaluation = evaluate_questions(generator, examples, hypotheses, split, with_meteor=meteor)
        score_file = score if isinstance(score, str | PathLike) else None
        return replace(evaluation, input_paths=list_input_paths(self.path, self, questions, score_file))

    def get_generator(self, overrides: Mapping[str, Any], other_options: Iterable[str] = ()) -> QuestionGenerator:
        """Get the run's generator, whose weights are loaded at the first call.

        Args:
            overrides: Search settings, as for `QGSettings.with_search_overrides`.
            other_options: The caller's other option names, for the error message of an unknown one.

        Returns:
            A generator for the training graph.
        """
        settings = self._generator.settings.with_search_overrides(overrides, other_options)
        return replace(self._generator, settings=settings)

    def __repr__(self) -> str:
        score = f", test BLEU-4 {self.metrics['bleu_4']:.3f}" if self.metrics else ""
        return f"<QGRun {self.path}: {self.settings.model}{score}>"

    def _get_result_types(self) -> dict[str, Any]:
        return super()._get_result_types() | {"word_bonuses": dict.fromkeys(DEFAULT_WORD_BONUSES, Real)}

    def _build_summary(self) -> RunSummary:
        test_summary = self.results["test"]
        notes = [self._describe_training(self.settings.model), *build_report_notes(test_summary)]
        return notes, build_report_tables(test_summary)

    @cached_property
    def _generator(self) -> QuestionGenerator:
        self.verify_files(
            VOCABULARY_FILE,
            GRAPH_VECTORS_FILE,
            ENCODER_DIRECTORY,
            DECODER_DIRECTORY,
        )
        self._verify_outputs(WEIGHTS_FILE)
        threads = min(self.settings.threads, get_available_threads())
        settings = self.settings.model_copy(update={"device": self._device, "threads": threads})
        generator = serialization.load_generator(self.path, settings, self.kb, is_trained=True)
        return replace(generator, word_bonuses=self.results["word_bonuses"])

    def _prepare_generation(
        self, graph: Any, names: Any, options: Mapping[str, Any]
    ) -> tuple[QuestionGenerator, GenerationRequest]:
        """Interpret the arguments of `generate`."""
        overrides = {name: value for name, value in options.items() if value is not None}
        request = GenerationRequest(**{name: overrides.pop(name) for name in _REQUEST_OPTIONS if name in overrides})
        generator = self.get_generator(overrides, other_options=_REQUEST_OPTIONS)
        if graph is not None or names is not None:
            kb = load(self.kb if graph is None else graph, names=names).unsplit().with_names_from(self.kb)
            generator = replace(generator, context=GraphContext(kb, training_kb=self.kb))
            _log_unseen_labels(generator)
        return generator, request


def _log_unseen_labels(generator: QuestionGenerator) -> None:
    """Report the relations without training examples, and the entities without vectors."""
    context = generator.context
    kb = context.kb
    has_examples = np.isin(context.training_relation_ids, list(generator.table.template_counts))
    unseen_relations = np.setdiff1d(np.arange(kb.num_relations), get_relation(np.flatnonzero(has_examples)))
    if len(unseen_relations) and generator.table.template_counts:
        logger.info(
            f"Training had no example of {len(unseen_relations):,} of the relations, such as "
            f"{kb.relations['id'][int(unseen_relations[0])]!r}. Their questions are derived from their names."
        )
    if generator.settings.vectors == "none":
        return
    unseen_entities = np.flatnonzero(context.training_entity_indices < 0)
    if len(unseen_entities):
        logger.info(
            f"The run has no vector for {len(unseen_entities):,} of {kb.num_entities:,} entities, such as "
            f"{kb.entities['id'][int(unseen_entities[0])]!r}. Only their names are used."
        )


def _read_hypotheses(source: str | PathLike[str] | Sequence[str], row_count: int) -> list[str]:
    """Read the `score` argument of `QGRun.evaluate`. Any lines beyond `row_count` must be blank."""
    lines: list[str] = []
    if isinstance(source, str | PathLike):
        for block in read_lines(expand_user(source)):
            lines += block["text"].to_list()
    else:
        lines = [text or "" for text in source]
    if len(lines) < row_count or any(text.strip() for text in lines[row_count:]):
        raise InputError(
            f"score has {format_count(len(lines), 'line')}, but the references have "
            f"{format_count(row_count, 'row')}. Pass one question for each row."
        )
    return lines
