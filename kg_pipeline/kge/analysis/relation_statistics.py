"""The domain, range, functionality and reciprocity of relations, as constraints on predicted triples.

A model ranks a second birthplace first once the stored one is filtered out. These statistics reject it.
"""

import math
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from embeddings.relation_ids import get_relation, is_inverse, to_directed_relation
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.relation_properties import RelationProperties

_MAX_SAMPLED_TRIPLES = 200  # of each relation
_MIN_RELATION_OVERLAP = 0.75
_MIN_MUTUAL_RECIPROCITY = 0.5


class ArgumentProfile(NamedTuple):
    """The sources of a directed relation, which are a relation's heads or its tails, described by their edges.

    Attributes:
        observed_relations: The directed relations that at least one source has.
        majority_relations: The other directed relations that most sources have.
        is_functional: Whether most sources have a single target.
    """

    observed_relations: frozenset[int]
    majority_relations: frozenset[int]
    is_functional: bool


class RelationStatistics:
    """The argument profiles of the relations of `kb`, each computed at its first use."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb
        self._get_entity_relations = cache(self._find_entity_relations)
        self._get_profile = cache(self._compute_profile)

    def generate_candidate_triples(self, entities: np.ndarray, relation: int) -> np.ndarray:
        """Generate the unknown triples that are consistent with a relation's statistics.

        Args:
            entities: The int32 indices of the possible heads and tails.
            relation: The relation's index.

        Returns:
            Int32 triples of shape (num_candidates, 3), without self-loops.
        """
        properties = RelationProperties(self._kb, relation)
        # Models take any two similar entities for neighbors or spouses, so a mutual relation requires the reverse
        # triple. If the relation is symmetric, that makes the triple known.
        if properties.is_symmetric:
            return np.empty((0, 3), np.int32)
        is_mutual = properties.reciprocity >= _MIN_MUTUAL_RECIPROCITY
        forward_relation = to_directed_relation(relation)
        inverse_relation = to_directed_relation(relation, inverse=True)
        heads = entities[[self._is_possible_source(entity, forward_relation) for entity in entities]]
        tails = entities[[self._is_possible_source(entity, inverse_relation) for entity in entities]]
        is_candidate = heads[:, None] != tails
        for index, head in enumerate(heads):
            is_known = np.isin(tails, self._kb.adjacency.get_neighbors(head, forward_relation))
            has_reverse = np.isin(tails, self._kb.adjacency.get_neighbors(head, inverse_relation))
            is_candidate[index] &= ~is_known & (has_reverse == is_mutual)
        head_indices, tail_indices = np.nonzero(is_candidate)
        relations = np.full(len(head_indices), relation, np.int32)
        return np.column_stack([heads[head_indices], relations, tails[tail_indices]])

    def find_compatible_triples(self, triples: np.ndarray) -> np.ndarray:
        """Greedily select new triples that do not conflict: of two birthplaces, or a triple and its reverse, the first.

        Args:
            triples: Rows of shape (num_triples, 3), in descending order of priority.

        Returns:
            A Boolean mask of shape (num_triples,).
        """
        used_keys: set[tuple[int, ...]] = set()
        is_selected = np.zeros(len(triples), bool)
        for index, (head, relation, tail) in enumerate(triples.tolist()):
            keys: set[tuple[int, ...]] = {(relation, *sorted((head, tail)))}
            for source, inverse in ((head, False), (tail, True)):
                directed_relation = to_directed_relation(relation, inverse)
                if self._get_profile(directed_relation).is_functional:
                    keys.add((source, directed_relation))
            if keys.isdisjoint(used_keys):
                used_keys |= keys
                is_selected[index] = True
        return is_selected

    def _is_possible_source(self, entity: int, directed_relation: int) -> bool:
        """Return whether a new edge from `entity` would agree with the profile of `directed_relation`."""
        entity_relations = self._get_entity_relations(entity)
        profile = self._get_profile(directed_relation)
        if directed_relation in entity_relations:
            return not profile.is_functional
        observed_count = len(entity_relations & profile.observed_relations)
        if observed_count < _MIN_RELATION_OVERLAP * len(entity_relations):
            return False
        majority_count = len(entity_relations & profile.majority_relations)
        return majority_count >= _MIN_RELATION_OVERLAP * len(profile.majority_relations)

    def _find_entity_relations(self, entity: int) -> frozenset[int]:
        """Return the directed relations of the edges that leave `entity`."""
        directed_relations, _ = self._kb.adjacency.get_edges(entity)
        return frozenset(np.flatnonzero(np.bincount(directed_relations)).tolist())

    def _compute_profile(self, directed_relation: int) -> ArgumentProfile:
        triples = get_relation_triples(self._kb.train, get_relation(directed_relation))
        triples = triples[:: math.ceil(len(triples) / _MAX_SAMPLED_TRIPLES)]
        sources = triples[:, 2] if is_inverse(directed_relation) else triples[:, 0]
        source_counts: Counter[int] = Counter()
        multiple_target_count = 0
        for source in sources:
            source_counts.update(self._get_entity_relations(source))
            if len(self._kb.adjacency.get_neighbors(source, directed_relation)) > 1:
                multiple_target_count += 1
        half_count = len(sources) / 2
        majority_relations = frozenset(relation for relation, count in source_counts.items() if count > half_count)
        return ArgumentProfile(
            observed_relations=frozenset(source_counts),
            majority_relations=majority_relations - {directed_relation},
            is_functional=multiple_target_count < half_count,
        )
