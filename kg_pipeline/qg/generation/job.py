"""Generation of filtered questions with their answers, in chunks."""

import logging
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from embeddings.relation_ids import get_relation
from embeddings.utils.errors import InputError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.triples import CHUNK_SIZE, NamedTriples, get_surface_names
from kg_pipeline.qg.generation.filters import RULES_SOURCE, SourcedTemplate, TemplateFilter, get_deduplication_key
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.qg.generation.request import GenerationRequest, get_edge_sources
from kg_pipeline.questions.relation_paths import decode_relation_path
from kg_pipeline.utils.formatting import format_count

logger = logging.getLogger(__name__)

_STRING_LIST = pl.List(pl.String)
_OUTPUT_SCHEMA = pl.Schema(
    {
        "question": pl.String(),
        "topic": pl.String(),
        "path": _STRING_LIST,
        "answers": _STRING_LIST,
        "topic_name": pl.String(),
        "answer_names": _STRING_LIST,
        "made_by": pl.String(),
    }
)
_SKIP_MESSAGES = {
    "no_name": "the topic has no name. Give --names",
    "too_many_answers": "there are too many answers. Raise --max-answers",
    "own_answer": "the only answer is the topic itself",
    "no_question": "every template leaks an answer or duplicates another relation's question",
}

# `facts` and `questions` are totals, `made_by` has the question count of each source, and `skipped` and
# `skipped_examples` have a triple count and an example for each key of `_SKIP_MESSAGES`.
GenerationReport = dict[str, Any]


class GenerationJob:
    """The questions for one request.

    Args:
        generator: The model and the graph.
        request: Which questions to generate.

    Attributes:
        kb: The generator's graph.
        request: Which questions to generate.
        edges: The result of `request.select_edges`.
        report: The counts of the chunks generated so far.
    """

    def __init__(self, generator: QuestionGenerator, request: GenerationRequest) -> None:
        self.kb = generator.context.kb
        self.request = request
        self.edges = request.select_edges(self.kb)
        self.report: GenerationReport = {
            "facts": 0,
            "questions": 0,
            "made_by": {},
            "skipped": {},
            "skipped_examples": {},
        }
        self._generator = generator
        self._filter = TemplateFilter(generator)
        self._warn_of_opaque_relations()

    def iter_chunks(self, start_chunk: int = 0) -> Iterator[pl.DataFrame]:
        """Generate the questions, and finally log the skipped triples.

        Args:
            start_chunk: The number of chunks to omit, when resuming.

        Yields:
            A table with a row for each question.

        Raises:
            InputError: If every triple was skipped.
        """
        # Chunks start at topic boundaries, because questions are deduplicated within each topic.
        first_edges = self.kb.adjacency.offsets[get_edge_sources(self.kb, self.edges[::CHUNK_SIZE])]
        boundaries = [*np.unique(self.edges.searchsorted(first_edges)).tolist(), len(self.edges)][start_chunk:]
        with create_progress_bar("Generating questions", len(self.edges), "triple", boundaries[0]) as progress_bar:
            for start, stop in pairwise(boundaries):
                yield self._generate_chunk(self.edges[start:stop])
                progress_bar.update(stop - start)
        total = format_count(len(self.edges), "triple")
        for reason, count in self.report["skipped"].items():
            example = self.report["skipped_examples"][reason]
            logger.warning(f"Skipped {count:,} of {total}, such as {example}: {_SKIP_MESSAGES[reason]}.")
        if not self.report["questions"]:
            reasons = "; ".join(_SKIP_MESSAGES[reason] for reason in self.report["skipped"])
            raise InputError(f"No question could be generated for {self.kb.name}: {reasons}.")

    def _generate_chunk(self, edges: np.ndarray) -> pl.DataFrame:
        triples, answer_sets = self._select_eligible_triples(edges)
        if not len(triples):
            return _OUTPUT_SCHEMA.to_frame()
        relations_by_topic_and_key: dict[tuple[int, str], int] = {}
        rows = []
        for index, templates in enumerate(self._filter.iter_accepted_templates(triples, answer_sets)):
            topic, directed_relation, _ = triples.indices[index].tolist()
            selected = self._select_distinct_templates(templates, topic, directed_relation, relations_by_topic_and_key)
            for template, source in selected:
                question = self._generator.detokenizer.detokenize(template, triples.topic_names[index])
                rows.append((index, question, source))
                self.report["made_by"][source] = self.report["made_by"].get(source, 0) + 1
            if selected:
                self.report["facts"] += 1
            else:
                self._record_skip("no_question", topic, directed_relation)
        self.report["questions"] += len(rows)
        schema = {"triple_index": pl.Int64, "question": pl.String, "made_by": pl.String}
        questions = pl.DataFrame(rows, schema, orient="row")
        triple_columns = _build_triple_columns(self.kb, triples, answer_sets)
        return questions.join(triple_columns, "triple_index", maintain_order="left").select(_OUTPUT_SCHEMA.names())

    def _select_eligible_triples(self, edges: np.ndarray) -> tuple[NamedTriples, list[np.ndarray]]:
        """Return the triples of `edges` that can have a question, with their answer sets, and record the others."""
        adjacency = self.kb.adjacency
        columns = [get_edge_sources(self.kb, edges), adjacency.directed_relations[edges], adjacency.neighbors[edges]]
        triples = NamedTriples.from_graph(self.kb, np.stack(columns, 1))
        eligible_indices = []
        answer_sets = []
        for index, (topic, directed_relation, _) in enumerate(triples.indices.tolist()):
            answers = adjacency.get_neighbors(topic, directed_relation)
            if not triples.topic_names[index]:
                self._record_skip("no_name", topic, directed_relation)
            elif len(answers) > self.request.max_answers:
                self._record_skip("too_many_answers", topic, directed_relation)
            elif answers.tolist() == [topic]:
                self._record_skip("own_answer", topic, directed_relation)
            else:
                eligible_indices.append(index)
                answer_sets.append(answers)
        return triples.select_rows(eligible_indices), answer_sets

    def _select_distinct_templates(
        self,
        templates: Iterator[SourcedTemplate],
        topic: int,
        directed_relation: int,
        relations_by_topic_and_key: dict[tuple[int, str], int],
    ) -> list[SourcedTemplate]:
        """Take up to `request.num` templates that are new for `topic`, and add them to `relations_by_topic_and_key`."""
        selected = []
        for candidate in templates:
            key = (topic, get_deduplication_key(candidate.template))
            if key not in relations_by_topic_and_key:
                relations_by_topic_and_key[key] = directed_relation
                selected.append(candidate)
            elif candidate.source == RULES_SOURCE and relations_by_topic_and_key[key] != directed_relation:
                break  # another relation has the same name, so no paraphrase would distinguish them
            if len(selected) == self.request.num:
                break
        return selected

    def _record_skip(self, reason: str, topic: int, directed_relation: int) -> None:
        self.report["skipped"][reason] = self.report["skipped"].get(reason, 0) + 1
        if reason not in self.report["skipped_examples"]:
            (relation_label,) = decode_relation_path(self.kb.relations["id"], (directed_relation,))
            self.report["skipped_examples"][reason] = f"({self.kb.entities['id'][topic]}, {relation_label})"

    def _warn_of_opaque_relations(self) -> None:
        relations = set()
        for directed_relation in np.unique(self.kb.adjacency.directed_relations[self.edges]).tolist():
            is_opaque = self._generator.context.has_opaque_name(directed_relation)
            if is_opaque and not self._generator.get_training_templates(directed_relation):
                relations.add(get_relation(directed_relation))
        if relations:
            logger.warning(
                f"Some relations ({len(relations):,}), such as {self.kb.relations['id'][min(relations)]!r}, have no "
                "words to derive a question from. Rename them, train on examples of them, or name codes such as P19 "
                "in --names."
            )


def _build_triple_columns(kb: KnowledgeBase, triples: NamedTriples, answer_sets: Sequence[np.ndarray]) -> pl.DataFrame:
    """Return a row for each `triple_index`, with the output columns that its questions share."""
    entity_ids = kb.entities["id"]
    answers = np.concatenate(answer_sets)
    answer_rows = pl.DataFrame(
        {
            "triple_index": np.repeat(np.arange(len(triples)), list(map(len, answer_sets))),
            "answers": entity_ids.gather(answers),
            "answer_names": get_surface_names(kb, answers),
        }
    )
    relation_labels = decode_relation_path(kb.relations["id"], tuple(triples.directed_relations.tolist()))
    return (
        answer_rows.with_columns(pl.col("answer_names").replace("", None).fill_null(pl.col("answers")))
        .group_by("triple_index", maintain_order=True)
        .agg("answers", "answer_names")
        .with_columns(
            topic=entity_ids.gather(triples.topics),
            path=pl.concat_list(pl.Series(relation_labels)),
            topic_name=pl.Series(triples.topic_names),
        )
    )
