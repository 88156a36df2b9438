"""Relations that a question asks for but that have no edge at the frontier.

Without them as candidates, the search would answer such a question by the next best relation.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from embeddings.relation_ids import count_directed_relations, get_direction, get_relation, to_directed_relation
from kg_pipeline.kb.relation_names import split_relation_phrases
from kg_pipeline.qa.entity_linking import EntityLinker
from kg_pipeline.qa.search.link_predictor import LinkPredictor
from kg_pipeline.qa.search.states import EMPTY_IDS, Frontier, get_outgoing_relations
from kg_pipeline.questions.mentions import Tokens, tokenize_texts


class MissingRelationCandidates:
    """Selects the relations that are candidates at a frontier although they have no edge there.

    Args:
        relations: The id of each relation index.
        frequent_relations: The sorted directed relations that are frequent in training. Only these are candidates.
        template_model: If not None, a question with a bigram that this linker has not seen gets no candidates.
    """

    def __init__(
        self, relations: Sequence[str], frequent_relations: np.ndarray, template_model: EntityLinker | None = None
    ) -> None:
        self._frequent_relations = frequent_relations
        self._template_model = template_model
        last_phrases = [split_relation_phrases(relation)[-1] for relation in relations]
        names = [tokenized.tokens for tokenized in tokenize_texts(last_phrases)]

        # Directed relations of the same name and direction share a name id.
        _, name_indices = np.unique([" ".join(name) for name in names], return_inverse=True)
        all_relations = np.arange(count_directed_relations(len(relations)))
        self._name_ids = to_directed_relation(name_indices[get_relation(all_relations)], get_direction(all_relations))

        self._rare_relations_by_last_token = defaultdict(list)
        for relation in np.setdiff1d(np.arange(len(names)), get_relation(frequent_relations)).tolist():
            name = names[relation]
            if name:
                self._rare_relations_by_last_token[name[-1]].append((relation, set(name)))

    def find_missing_relations(self, directed_relations: np.ndarray, template: Tokens) -> np.ndarray:
        """Find the frequent relations that a frontier lacks.

        A relation is not missing if the frontier has one of the same name, such as an album's genre for a film's.

        Args:
            directed_relations: The relations that leave the frontier.
            template: The question's tokens, with the topic masked.

        Returns:
            Sorted directed relation ids. There are none if the question names a rare relation of the frontier,
            because a frequent relation would outscore it.
        """
        if self._template_model and not self._template_model.has_only_seen_bigrams(template):
            return EMPTY_IDS
        mentioned_relations = self._find_mentioned_rare_relations(template)
        if mentioned_relations and np.isin(get_relation(directed_relations), mentioned_relations).any():
            return EMPTY_IDS
        is_name_present = np.zeros(len(self._name_ids), bool)
        is_name_present[self._name_ids[directed_relations]] = True
        return self._frequent_relations[~is_name_present[self._name_ids[self._frequent_relations]]]

    def _find_mentioned_rare_relations(self, template: Tokens) -> list[int]:
        relations = []
        for token in template:
            for relation, name_tokens in self._rare_relations_by_last_token.get(token, ()):
                if name_tokens.issubset(template):
                    relations.append(relation)
        return relations


@dataclass(frozen=True)
class MissingRelationPolicy:
    """How the search treats missing relations.

    Attributes:
        candidates: Selects the missing relations to score.
        penalty: The penalty on their logits.
        link_predictor: Predicts the targets of a missing relation. If None, such a relation reaches no entity.
    """

    candidates: MissingRelationCandidates
    penalty: float
    link_predictor: LinkPredictor | None = None

    def wrap_frontier(self, start: Frontier, template: Tokens) -> "OpenWorldFrontier":
        """Return an initial frontier from which the search can also follow missing relations.

        Args:
            start: The frontier of the topic entity.
            template: The question's tokens, with the topic masked.
        """
        return OpenWorldFrontier(
            start.adjacency, start.entities, start.path_counts, start.excluded_entity, policy=self, template=template
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OpenWorldFrontier(Frontier):
    """A frontier that can also follow relations for which it has no edge. They reach predicted entities, or none.

    Attributes:
        policy: The missing relations, their penalty and their link predictor.
        template: The question's tokens, with the topic masked.
    """

    policy: MissingRelationPolicy
    template: Tokens

    @cached_property
    def missing_relations(self) -> np.ndarray:
        return self.policy.candidates.find_missing_relations(self.directed_relations, self.template)

    @property
    def missing_relation_penalty(self) -> float:
        """Zero for an empty frontier: every relation is missing there, and a penalty would only favor stopping."""
        return self.policy.penalty if len(self.entities) else 0

    def follow_relation(self, directed_relation: int) -> Self:
        if directed_relation in self.directed_relations:
            return super().follow_relation(directed_relation)
        link_predictor = self.policy.link_predictor
        predicted_targets = {}
        # An edge that leads only to the excluded topic is not missing.
        if link_predictor and directed_relation not in get_outgoing_relations(self.adjacency, self.entities):
            sources, _ = self.rank_entities()
            predicted_targets = link_predictor.predict_targets(sources, directed_relation, self.excluded_entity)
        targets, source_counts = np.unique(np.fromiter(predicted_targets.values(), np.int32), return_counts=True)
        return self._build_successor(targets, source_counts.astype(float), predicted_targets)
