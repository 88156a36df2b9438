"""`QARun`: a finished question-answering run, for asking and evaluating questions."""

import copy
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import polars as pl

from embeddings.utils.devices import resolve_device, use_torch_threads
from embeddings.utils.errors import InputError, validate_integer
from embeddings.utils.resources import get_available_threads
from kg_pipeline.io.file_names import (
    CHECKSUMS_FILE,
    EMBEDDINGS_DIRECTORY,
    ENCODER_DIRECTORY,
    RELATION_VECTORS_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.migrations import migrate_qa_results
from kg_pipeline.kb import KnowledgeBase, load
from kg_pipeline.kb.input_paths import attach_input_paths, list_input_paths
from kg_pipeline.qa.answer import Answer
from kg_pipeline.qa.data.examples import build_qa_examples
from kg_pipeline.qa.evaluation import QAEvaluation, build_summary_notes, build_summary_tables, evaluate_examples
from kg_pipeline.qa.models import build_scorer
from kg_pipeline.qa.pipeline import QAPipeline
from kg_pipeline.qa.search.missing_relations import MissingRelationCandidates, MissingRelationPolicy
from kg_pipeline.qa.serialization import RUN_KIND, load_link_predictor, load_vocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import TokenizedText, find_bracketed_names
from kg_pipeline.questions.question import MAX_QUESTION_LENGTH, Question
from kg_pipeline.runs.finished_run import RunSummary
from kg_pipeline.text_models.run import TextModelRun
from kg_pipeline.text_models.seeding import fork_seeded_rng
from kg_pipeline.text_models.weights import load_weights

logger = logging.getLogger(__name__)

_MAX_SUGGESTIONS = 3
_MAX_SUGGESTION_QUERY_LENGTH = 100  # characters


class QARun(TextModelRun):
    """A trained relation scorer and its graph.

    Args:
        path: A directory that `train_qa` wrote.
        device: The torch device to run the scorer on.

    Attributes:
        path: The run's directory.
        settings: Every setting, as resolved for its questions.

    Raises:
        InputError: If `path` is not a finished, valid question-answering run, or `device` is unavailable.
    """

    def __init__(self, path: str | PathLike[str], device: str = "cpu") -> None:
        super().__init__(path, RUN_KIND)
        self._device = resolve_device(device)
        self.settings = QASettings.parse(self._manifest["settings"])
        self._threads = min(self.settings.threads, get_available_threads())
        self._replacement_graph: KnowledgeBase | None = None  # set by `with_graph`
        _ = self.kb  # fails now if the graph is corrupt
        self._validate_results()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._replacement_graph:
            state["_replacement_graph"] = replace(self._replacement_graph)  # a copy has no cached indexes or views
        return state

    def __repr__(self) -> str:
        metrics = "".join(f", test {name} {value:.3f}" for name, value in self.metrics.items())
        return f"<QARun {self.path}: {self.settings.scorer}{metrics}>"

    @cached_property
    def kb(self) -> KnowledgeBase | None:
        """The graph, or None if the run was trained on questions with candidate paths."""
        if not self._manifest["data"].get("graph"):
            return None
        return self._replacement_graph or self._load_graph()

    def ask(self, question: str, *, topic: str | None = None, **search: Any) -> Answer:
        """Answer a question in natural language.

        Args:
            question: A question that names one entity of the graph.
            topic: The id or name of the entity to start from. By default, entity linking finds it in the question.
            search: Overrides of `beam`, `max_hops` or `predict_missing`.

        Returns:
            The answer. If no topic is found, it is empty and its notes say so.

        Raises:
            InputError: If the run has no graph, or an argument is invalid.
        """
        if topic is not None:
            topic = self._required_graph.entities["id"][self._required_graph.entity_index(topic)]
        return self._answer_questions([question], topic, search)[0]

    def ask_many(self, questions: Iterable[str], **search: Any) -> list[Answer]:
        """Answer questions in batches, as `ask` does.

        Args:
            questions: The texts of the questions.
            search: Overrides of `beam`, `max_hops` or `predict_missing`.

        Returns:
            One answer for each question.

        Raises:
            InputError: If the run has no graph, or an argument is invalid.
        """
        if isinstance(questions, str):
            raise InputError("ask_many takes a list of questions, got one string. For one question, call ask.")
        return self._answer_questions(questions, None, search)

    def evaluate(
        self, questions: Any = "test", *, link: bool = False, threads: int | None = None, **search: Any
    ) -> QAEvaluation:
        """Answer annotated questions, and compare the predictions with the annotations.

        Args:
            questions: "train", "valid" or "test", or else a file, a frame or dictionaries of other questions.
            link: Whether to apply entity linking even to questions whose topic is annotated.
            threads: The number of torch's CPU threads. By default, as many as in training.
            search: Overrides of `beam`, `max_hops` or `predict_missing`.

        Returns:
            The metrics, the error counts and every prediction.

        Raises:
            InputError: If the questions are empty or unreadable, or an argument is invalid.
        """
        settings = self.settings.with_search_overrides(search)
        split, question_list = self._load_questions(questions)
        needs_graph = not all(question.candidate_paths for question in question_list)
        kb = self._required_graph if needs_graph else self.kb
        examples = build_qa_examples(question_list, kb, self._pipeline.relations)
        with use_torch_threads(validate_integer("threads", self._threads if threads is None else threads, 1)):
            evaluation = evaluate_examples(self._pipeline, examples, settings, split, link)
        return replace(evaluation, input_paths=list_input_paths(self.path, self, questions, self._replacement_graph))

    def with_graph(self, graph: Any, *, names: Any = None) -> Self:
        """Return a copy of this run that answers from another graph.

        Args:
            graph: Any source that `load` takes, such as a NetworkX graph. Relations that the run was not trained on
                are dropped with a warning.
            names: Entity names, as `load` takes them. A graph without names gets those of the run's graph.

        Raises:
            InputError: If the run has no graph, or the two graphs share no relation.
        """
        kb = self._align_relations(load(graph, names=names).unsplit())
        run = copy.copy(self)
        run._replacement_graph = attach_input_paths(kb, graph, names)
        policy = self._pipeline.missing_relation_policy
        if policy:
            policy = replace(policy, link_predictor=load_link_predictor(self.path, run.kb))
        run._pipeline = replace(self._pipeline, kb=run.kb, missing_relation_policy=policy)
        return run

    def _get_result_types(self) -> dict[str, Any]:
        return super()._get_result_types() | {"doubt": (Real, type(None))}

    def _build_summary(self) -> RunSummary:
        summary = self.results["test"]
        sentences = [self._describe_training(self.settings.scorer), *build_summary_notes(summary)]
        return sentences, build_summary_tables(summary)

    @property
    def _required_graph(self) -> KnowledgeBase:
        if self.kb is None:
            raise InputError(f"{self.path} was trained on candidate paths, and has no graph. Train with --kb.")
        return self.kb

    @cached_property
    def _pipeline(self) -> QAPipeline:
        self.verify_files(VOCABULARY_FILE, RELATION_VECTORS_FILE, ENCODER_DIRECTORY)
        self.verify_files(f"{EMBEDDINGS_DIRECTORY}/{CHECKSUMS_FILE}")  # opening the embeddings verifies their files
        self._verify_outputs(WEIGHTS_FILE)
        vocabulary, linker, frequent_relations = load_vocabulary(self.path, self._manifest)
        # The initial weights are discarded, but sampling them would advance torch's global generator.
        with fork_seeded_rng(np.random.default_rng(0)):
            scorer = build_scorer(self.settings, vocabulary, self.path / ENCODER_DIRECTORY)
        load_weights(scorer, self.path / WEIGHTS_FILE)
        policy = None
        penalty = self.results["doubt"]
        if penalty is not None:
            template_model = linker if migrate_qa_results(self.results)["generated"] else None
            candidates = MissingRelationCandidates(vocabulary.relations, frequent_relations, template_model)
            policy = MissingRelationPolicy(candidates, penalty, load_link_predictor(self.path, self.kb))
        return QAPipeline(self.kb, vocabulary.relations, scorer.to(self._device), linker, policy)

    def _align_relations(self, kb: KnowledgeBase) -> KnowledgeBase:
        """Return `kb` with the run's relation indices and entity names, and without other relations' triples."""
        training_graph = self._required_graph
        relation_indices = training_graph.relation_terms.find_ids(kb.relations["id"])
        unknown_relations = kb.relations["id"].filter(relation_indices.is_null())
        if len(unknown_relations):
            details = f"{len(unknown_relations):,} of {len(relation_indices):,}, such as {unknown_relations[0]!r}"
            if len(unknown_relations) == len(relation_indices):
                raise InputError(f"{self.path} was not trained on this graph's relations ({details}). Train on it.")
            logger.warning(f"Relations that the run was not trained on are not followed: {details}.")
        triples = kb.triples.copy()
        triples[:, 1] = relation_indices.cast(pl.Int32).fill_null(-1).to_numpy()[triples[:, 1]]
        entities = kb.with_names_from(training_graph).entities
        return KnowledgeBase(kb.name, entities, training_graph.relations, triples[triples[:, 1] >= 0])

    def _answer_questions(
        self, texts: Iterable[str], topic: str | None, search_overrides: dict[str, Any]
    ) -> list[Answer]:
        kb = self._required_graph
        settings = self.settings.with_search_overrides(search_overrides)
        questions = [Question(_validate_question_text(text), topic=topic) for text in texts]
        with use_torch_threads(self._threads):
            examples = build_qa_examples(questions, kb, self._pipeline.relations)
            predictions = list(self._pipeline.predict_examples(examples, settings))
        get_graph = partial(getattr, self, "_required_graph")  # picklable, unlike a lambda
        answers = []
        for prediction in predictions:
            question = prediction.example.tokenized
            format_failure = partial(self._format_linking_failure, question)
            answers.append(Answer(question.text, get_graph, prediction.hypothesis, prediction.homonyms, format_failure))
        return answers

    def _format_linking_failure(self, question: TokenizedText) -> str:
        """Report that a question names no entity, and suggest the names that are closest to its unknown words."""
        kb = self._required_graph
        bracketed_names = find_bracketed_names(question.text)
        query = bracketed_names[0] if bracketed_names else self._pipeline.linker.guess_unknown_name(question)
        matches = kb.search(query[:_MAX_SUGGESTION_QUERY_LENGTH], top=_MAX_SUGGESTIONS)
        suggestions = dict.fromkeys(name or entity_id for entity_id, name in matches.select("id", "name").rows())
        if suggestions:
            remedy = f"Did you mean {' or '.join(suggestions)}?"
        else:
            remedy = "Name one as the graph does, in [brackets] if necessary."
        return f"The question names no entity of the graph {kb.name!r}. {remedy}"


def _validate_question_text(text: object) -> str:
    if not isinstance(text, str) or len(text) > MAX_QUESTION_LENGTH:
        raise InputError(f"question must be a string of at most {MAX_QUESTION_LENGTH:,} characters, got {text!r:.80}.")
    return text
