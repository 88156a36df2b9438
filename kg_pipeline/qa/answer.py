"""The answer to a question, with the path that justifies it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from embeddings.relation_ids import get_relation, invert_relation, is_inverse
from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.subgraphs.subgraph import Subgraph
from kg_pipeline.kb.subgraphs.traversal import Triple, to_triples
from kg_pipeline.qa.search.beam_search import NULL_HYPOTHESIS, Hypothesis
from kg_pipeline.qa.search.states import (
    Frontier,
    get_outgoing_relations,
)
from kg_pipeline.questions.relation_paths import decode_relation_path
from kg_pipeline.utils.forking import guard_class
from kg_pipeline.utils.formatting import escape_control_characters, render_html_summary

_MAX_DISPLAYED_ANSWERS = 10
_MAX_NAMES_PER_NOTE = 3
_MAX_PATH_COUNT = 2**62  # the counts are floats, which can exceed int64
# Pickled in place of the search state, which refers to the graph's adjacency, the scorer and the embeddings.
_PICKLED_ATTRIBUTES = (
    "question",
    "topic",
    "path",
    "answers",
    "notes",
    "reasoning",
    "_text",
    "_get_graph",
    "_ranked_answers",
    "_frontier_entities",
    "_predictions_by_hop",
)


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """The result of `QARun.ask`. In a notebook, it draws its path.

    It pickles without the graph. After unpickling, only `kb` and drawing read the run's directory.

    Attributes:
        question: The text that was asked.
    """

    question: str
    _get_graph: Callable[[], KnowledgeBase]
    _hypothesis: Hypothesis  # `NULL_HYPOTHESIS` if no topic was found
    _homonyms: tuple[int, ...]
    _format_linking_failure: Callable[[], str]  # deferred, because it searches the graph for similar names

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _PICKLED_ATTRIBUTES}
        state["_hypothesis"] = self._hypothesis._replace(search_state=NULL_HYPOTHESIS.search_state)
        return state

    @property
    def kb(self) -> KnowledgeBase:
        """The graph that the question was answered from."""
        return self._get_graph()

    @cached_property
    def topic(self) -> str | None:
        """The id of the entity that the question is about, or None if it names none."""
        return self.kb.entities["id"][self._topic_index] if self._frontiers else None

    @cached_property
    def path(self) -> list[str]:
        """Relation ids, with `^` before one that is followed from tail to head."""
        return list(decode_relation_path(self.kb.relations["id"], self._hypothesis.path))

    @cached_property
    def answers(self) -> pl.DataFrame:
        """The columns `id`, `name`, `routes` (the path count) and `predicted`, by descending `routes`, then by id."""
        entities, path_counts = self._ranked_answers
        indices = pl.Series(entities, dtype=pl.UInt32)
        return pl.DataFrame(
            {
                "id": self.kb.entities["id"].gather(indices),
                "name": self.kb.entities["name"].gather(indices),
                "routes": path_counts.clip(max=_MAX_PATH_COUNT).astype(np.int64),
                "predicted": np.full(len(entities), self.predicted),
            }
        )

    @property
    def confidence(self) -> float:
        """The probability of the path under the scorer. It does not measure whether a predicted answer is correct."""
        return math.exp(self._hypothesis.log_probability)

    @property
    def predicted(self) -> bool:
        """Whether the answers depend on a triple that the graph lacks and the embeddings predicted."""
        return bool(self._predictions_by_hop and len(self._answer_entities))

    @property
    def cut_short(self) -> bool:
        """Whether the path was truncated at `max_hops`."""
        return self._hypothesis.is_truncated

    @cached_property
    def notes(self) -> list[str]:
        """Caveats: a missing topic, missing or predicted triples, an ambiguous topic, or a truncated path."""
        if self.topic is None:
            return [self._format_linking_failure()]
        notes = []
        for hop in self._predictions_by_hop:
            if len(self._frontier_entities[hop]):
                notes.append(self._format_missing_edge(hop))
        if self._homonyms:
            homonyms = self.kb.entity_lookup.format_homonyms([self._topic_index, *self._homonyms])
            notes.append(f"The topic could be {homonyms}. This is about the first; give another's id as the topic.")
        if self.cut_short:
            notes.append(f"The search did not stop, so the path was truncated at max_hops={len(self.path)}.")
        if not self.path:
            notes.append("No relation that the run was trained on leaves the topic.")
        return notes

    @cached_property
    def reasoning(self) -> str:
        """The entity path to the first answer, such as `Warsaw <-[born_in]- Marie Curie -[field]-> Physics`."""
        if not len(self._answer_entities):
            return ""
        topic_name, *target_names = self.kb.get_display_names(self._trace_entity_path(int(self._answer_entities[0])))
        parts = [topic_name]
        for directed_relation, target_name in zip(self._hypothesis.path, target_names, strict=True):
            relation = self.kb.relations["id"][get_relation(directed_relation)]
            parts.append(f"<-[{relation}]-" if is_inverse(directed_relation) else f"-[{relation}]->")
            parts.append(target_name)
        return " ".join(parts)

    def subgraph(self, top: int = _MAX_DISPLAYED_ANSWERS) -> Subgraph:
        """Extract one entity path from the topic to each of the first answers.

        Args:
            top: The maximum number of answers.

        Returns:
            A subgraph that highlights those triples. Predicted triples are drawn dashed.

        Raises:
            InputError: If no topic was found, or `top` is not a positive integer.
        """
        if self.topic is None:
            raise InputError(f"There is no path to draw. {self.notes[0]}")
        entity_hops: dict[int, int | None] = {self._topic_index: 0}
        is_predicted: dict[Triple, bool] = {}
        for answer in self._answer_entities[: validate_integer("top", top, 1)].tolist():
            entities = self._trace_entity_path(answer)
            triples = to_triples(np.column_stack([entities[:-1], self._hypothesis.path, entities[1:]]))
            for hop, triple in enumerate(triples.tolist()):
                entity_hops.setdefault(entities[hop + 1], hop + 1)
                is_predicted[tuple(triple)] = hop in self._predictions_by_hop
        known_triples = [triple for triple in is_predicted if not is_predicted[triple]]
        return Subgraph(
            self.kb,
            radius=len(self._hypothesis.path),
            entity_hops=entity_hops,
            triples=np.array(known_triples, np.int32).reshape(-1, 3),
            highlighted_triples=frozenset(known_triples),
            predictions=tuple(triple for triple in is_predicted if is_predicted[triple]),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the answer as JSON-serializable values."""
        names = ("question", "topic", "path", "confidence", "predicted", "cut_short", "notes")
        return {name: getattr(self, name) for name in names} | {"answers": self.answers.to_dicts()}

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if not len(self._answer_entities):
            return {"text/plain": self._text}
        bundle = self.subgraph()._repr_mimebundle_() | {"text/plain": self._text}
        if "text/html" in bundle:
            answer_line = self._text.splitlines()[0]
            heading = render_html_summary(self.question, " — ".join([answer_line, *self.notes]))
            bundle["text/html"] = heading + bundle["text/html"]
        return bundle

    @cached_property
    def _text(self) -> str:
        lines = []
        entities = self._answer_entities
        if len(entities):
            answer_line = ", ".join(self.kb.get_display_names(entities[:_MAX_DISPLAYED_ANSWERS]))
            if len(entities) > _MAX_DISPLAYED_ANSWERS:
                answer_line += f" and {len(entities) - _MAX_DISPLAYED_ANSWERS:,} more"
            lines = [answer_line, self.reasoning]
        return "\n".join(map(escape_control_characters, lines + self.notes))

    @cached_property
    def _frontiers(self) -> list[Frontier]:
        """The frontier before each hop and after the last. They are not pickled."""
        state = self._hypothesis.search_state
        return [*state.ancestors, state] if isinstance(state, Frontier) else []

    @cached_property
    def _frontier_entities(self) -> list[np.ndarray]:
        return [frontier.entities for frontier in self._frontiers]

    @property
    def _topic_index(self) -> int:
        return int(self._frontier_entities[0][0])

    @cached_property
    def _ranked_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The answer entities and their path counts."""
        return self._hypothesis.rank_answers()

    @property
    def _answer_entities(self) -> np.ndarray:
        entities, _ = self._ranked_answers
        return entities

    @cached_property
    def _predictions_by_hop(self) -> dict[int, dict[int, int]]:
        """The `Frontier.predicted_targets` of each hop that follows no edge of the graph."""
        return {
            hop: frontier.predicted_targets
            for hop, frontier in enumerate(self._frontiers[1:])
            if frontier.predicted_targets is not None
        }

    def _format_missing_edge(self, hop: int) -> str:
        frontier = self._frontiers[hop]
        relation = self.path[hop]
        entities, _ = frontier.rank_entities()
        sources = ", ".join(self.kb.get_display_names(entities[:_MAX_NAMES_PER_NOTE]))
        if len(entities) > _MAX_NAMES_PER_NOTE:
            sources += " and others"
        if self._hypothesis.path[hop] in get_outgoing_relations(frontier.adjacency, frontier.entities):
            return (
                f"From {sources}, {relation} leads only back to the topic, which this run excludes (return_to_topic)."
            )
        if self._predictions_by_hop[hop]:
            return f"Predicted: the graph has no {relation} triple for {sources}."
        return f"The graph has no {relation} triple for {sources}."

    def _trace_entity_path(self, answer: int) -> list[int]:
        """Return one entity of each frontier, from the topic to `answer`, such that each has an edge to the next."""
        entities = [answer]
        for hop, directed_relation in reversed(list(enumerate(self._hypothesis.path))):
            if hop in self._predictions_by_hop:
                sources = [source for source, target in self._predictions_by_hop[hop].items() if target == entities[-1]]
                entities.append(sources[0])
            else:
                predecessors = self.kb.adjacency.get_neighbors(entities[-1], invert_relation(directed_relation))
                entities.append(int(np.intersect1d(self._frontier_entities[hop], predecessors, assume_unique=True)[0]))
        return entities[::-1]
