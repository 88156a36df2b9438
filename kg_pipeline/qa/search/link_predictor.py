"""Prediction of a missing edge's target with graph embeddings."""

from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from embeddings.relation_ids import get_relation, invert_relation, is_inverse
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.relation_properties import RelationProperties
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qa.search.states import get_outgoing_relations

_MAX_SOURCES_PER_FRONTIER = 4
_MAX_DOMAIN_SAMPLES = 64
_MIN_RELATION_OVERLAP = 0.5


class LinkPredictor:
    """Predicts targets in a graph, with embeddings that may cover only some of its labels.

    Args:
        kb: The graph whose entity and relation indices the predictor takes and returns.
        embeddings_directory: An embedding run. It is opened at the first prediction, as most questions need none.
    """

    def __init__(self, kb: KnowledgeBase, embeddings_directory: Path) -> None:
        self.kb = kb
        self._embeddings_directory = embeddings_directory
        self._get_domain = cache(self._compute_domain)
        self._get_domain_relations = cache(self._compute_domain_relations)
        self._get_properties = cache(partial(RelationProperties, kb))

    def predict_targets(self, entities: np.ndarray, directed_relation: int, excluded_entity: int) -> dict[int, int]:
        """Predict one target for each of the first few entities that have an embedding.

        Args:
            entities: The source entities, in order of priority.
            directed_relation: The relation of the missing edges.
            excluded_entity: An entity that is never predicted, or `NO_ENTITY`.

        Returns:
            The best-scoring entity in the relation's range, by source. Sources outside its domain are omitted.
        """
        relation_index = self._relation_vector_indices[get_relation(directed_relation)]
        if relation_index < 0:
            return {}
        inverse = is_inverse(directed_relation)
        targets = {}
        embedded_entities = entities[self._entity_vector_indices[entities] >= 0]
        for source in embedded_entities[:_MAX_SOURCES_PER_FRONTIER].tolist():
            candidates = self._find_candidates(source, directed_relation, excluded_entity)
            if not len(candidates):
                continue
            source_index = self._entity_vector_indices[source]
            candidate_indices = self._entity_vector_indices[candidates]
            triples = np.column_stack(np.broadcast_arrays(source_index, relation_index, candidate_indices))
            if inverse:
                triples = triples[:, ::-1].copy()
            targets[source] = int(candidates[self._run.score_rows(triples, inverse).argmax()])
        return targets

    @cached_property
    def _run(self) -> EmbeddingRun:
        return EmbeddingRun(self._embeddings_directory)

    @cached_property
    def _entity_vector_indices(self) -> np.ndarray:
        """Each entity's index in the embedding run, or -1."""
        return self._run.get_vector_indices(self.kb.entities["id"], "entities")

    @cached_property
    def _relation_vector_indices(self) -> np.ndarray:
        """Each relation's index in the embedding run, or -1."""
        return self._run.get_vector_indices(self.kb.relations["id"], "relations")

    def _find_candidates(self, source: int, directed_relation: int, excluded_entity: int) -> np.ndarray:
        """Return the entities to score: those that a symmetric relation implies, or else the relation's range."""
        properties = self._get_properties(get_relation(directed_relation))
        candidates = properties.find_implied_targets(source, inverse=is_inverse(directed_relation))
        if not len(candidates) and self._is_in_domain(source, directed_relation):
            candidates = self._get_domain(invert_relation(directed_relation))
        is_allowed = (candidates != source) | properties.has_self_loops
        return candidates[is_allowed & (candidates != excluded_entity) & (self._entity_vector_indices[candidates] >= 0)]

    def _is_in_domain(self, entity: int, directed_relation: int) -> bool:
        """Whether most of the entity's relations occur in this relation's domain, so that no person gets a capital."""
        entity_relations = get_outgoing_relations(self.kb.adjacency, np.array([entity]))
        return np.isin(entity_relations, self._get_domain_relations(directed_relation)).mean() > _MIN_RELATION_OVERLAP

    def _compute_domain(self, directed_relation: int) -> np.ndarray:
        """Return the entities that have both this relation and an embedding."""
        heads, _, tails = get_relation_triples(self.kb.triples, get_relation(directed_relation)).T
        sources = np.unique(tails if is_inverse(directed_relation) else heads)
        return sources[self._entity_vector_indices[sources] >= 0]

    def _compute_domain_relations(self, directed_relation: int) -> np.ndarray:
        """Return the relations that leave an evenly spaced sample of this relation's domain."""
        domain = self._get_domain(directed_relation)
        stride = 1 + len(domain) // _MAX_DOMAIN_SAMPLES
        return get_outgoing_relations(self.kb.adjacency, domain[::stride])
