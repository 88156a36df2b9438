"""Annotation of a subgraph with the plausibility of its triples, and with predicted triples."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from embeddings.relation_ids import to_directed_relation
from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.kb.frames import build_triple_frame
from kg_pipeline.kb.subgraphs.subgraph import Subgraph
from kg_pipeline.kge.analysis.plausibility import compute_plausibility, predict_missing_triples
from kg_pipeline.kge.model import TableName, TrainedEmbeddings

logger = logging.getLogger(__name__)

_MAX_ENTITIES = 2_000
_MAX_TRIPLES = 20_000
_MAX_PREDICTIONS = 200

_Triple = tuple[int, int, int]
_IndexMap = dict[int, int]


def annotate_subgraph(model: TrainedEmbeddings, subgraph: Subgraph, max_predictions: int) -> Subgraph:
    """Rate a subgraph's triples, and predict missing ones among its entities and relations.

    Args:
        model: The embeddings.
        subgraph: It may come from another copy of the graph, so labels are matched by id.
        max_predictions: The maximum number of predicted triples.

    Returns:
        A copy of `subgraph` with `plausibility`, `splits` and `predictions` set.

    Raises:
        InputError: If an argument is invalid, the subgraph is too large, or none of its triples has vectors.
    """
    _validate_subgraph(subgraph)
    validate_integer("predictions", max_predictions, 0, _MAX_PREDICTIONS)
    entity_map = _map_to_model(model, "entities", subgraph.kb.entities, list(subgraph.entity_hops))
    relation_map = _map_to_model(model, "relations", subgraph.kb.relations, np.unique(subgraph.triples[:, 1]).tolist())
    plausibility, splits = _rate_triples(model, subgraph, entity_map, relation_map)
    predictions = _predict_triples(model, subgraph, entity_map, relation_map, max_predictions)
    return replace(subgraph, plausibility=plausibility | predictions, splits=splits, predictions=tuple(predictions))


def _validate_subgraph(subgraph: Subgraph) -> None:
    if not isinstance(subgraph, Subgraph):
        raise InputError(f"subgraph must be a Subgraph from KnowledgeBase.subgraph(), got {type(subgraph).__name__}.")
    entity_count = len(subgraph.entity_hops)
    triple_count = len(subgraph.triples)
    if entity_count > _MAX_ENTITIES or triple_count > _MAX_TRIPLES:
        raise InputError(
            f"subgraph has {entity_count:,} entities and {triple_count:,} triples, and the limits for annotation are "
            f"{_MAX_ENTITIES:,} and {_MAX_TRIPLES:,}. Lower max_nodes (--max-nodes) or max_facts (--max-facts)."
        )


def _map_to_model(model: TrainedEmbeddings, table: TableName, labels: pl.DataFrame, indices: list[int]) -> _IndexMap:
    """Map each of `indices` into `labels` to the index of its vector, if it has one."""
    vector_indices = model.get_vector_indices(labels["id"].gather(indices), table).tolist()
    pairs = zip(indices, vector_indices, strict=True)
    return {index: vector_index for index, vector_index in pairs if vector_index >= 0}


def _rate_triples(
    model: TrainedEmbeddings, subgraph: Subgraph, entity_map: _IndexMap, relation_map: _IndexMap
) -> tuple[dict[_Triple, float], dict[_Triple, str]]:
    """Return the plausibility of each triple that has vectors, and the split of each that the model's graph has."""
    triple_map = {}
    for head, relation, tail in subgraph.triples.tolist():
        if head in entity_map and relation in relation_map and tail in entity_map:
            triple_map[head, relation, tail] = (entity_map[head], relation_map[relation], entity_map[tail])
    triple_count = len(subgraph.triples)
    if triple_count and not triple_map:
        raise InputError(
            f"The run, which was trained on {model.kb.name}, has vectors for none of the subgraph's triples. "
            f"Use a run that was trained on {subgraph.kb.name}."
        )
    unrated_count = triple_count - len(triple_map)
    if unrated_count:
        logger.warning(
            f"{unrated_count:,} of {triple_count:,} triples get no plausibility, as the run has no vectors for them."
        )

    model_triples = np.array(list(triple_map.values()), np.int32).reshape(-1, 3)
    plausibility = dict(zip(triple_map, compute_plausibility(model, model_triples).tolist(), strict=True))
    split_names = build_triple_frame(model.kb, model_triples)["split"]
    splits = {}
    for triple, (head, relation, tail), split in zip(triple_map, model_triples, split_names, strict=True):
        if model.kb.adjacency.has_edge(head, to_directed_relation(relation), tail):
            splits[triple] = split
    return plausibility, splits


def _predict_triples(
    model: TrainedEmbeddings, subgraph: Subgraph, entity_map: _IndexMap, relation_map: _IndexMap, top_k: int
) -> dict[_Triple, float]:
    """Return the plausibility of each predicted triple, keyed by the indices of the subgraph's graph."""
    inverse_entity_map = {vector_index: index for index, vector_index in entity_map.items()}
    inverse_relation_map = {vector_index: index for index, vector_index in relation_map.items()}
    triples, plausibilities = predict_missing_triples(
        model, np.array(list(inverse_entity_map)), np.array(list(inverse_relation_map)), top_k
    )
    predictions = {}
    for (model_head, model_relation, model_tail), plausibility in zip(triples, plausibilities.tolist(), strict=True):
        head = inverse_entity_map[model_head]
        relation = inverse_relation_map[model_relation]
        tail = inverse_entity_map[model_tail]
        # The subgraph's copy of the graph may have triples that the model's lacks.
        if not subgraph.kb.adjacency.has_edge(head, to_directed_relation(relation), tail):
            predictions[head, relation, tail] = plausibility
    return predictions
