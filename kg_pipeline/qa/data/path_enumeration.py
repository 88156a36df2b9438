"""Enumeration of the relation paths that lead from a question's topic to its answers."""

from collections import deque

import numpy as np

from embeddings.relation_ids import invert_relation
from kg_pipeline.qa.data.examples import QAExample
from kg_pipeline.qa.search.states import Frontier, get_outgoing_relations
from kg_pipeline.questions.relation_paths import RelationPath

EXACT_F1 = 0.999  # the F1 from which a path counts as reaching exactly the gold answers
_MIN_RECALL = 0.5
_MAX_SCANNED_EDGES = 2_000_000  # in one search
_MAX_EXPANDED_FRONTIERS = 500  # in one search


def find_consistent_paths(example: QAExample, start: Frontier, max_hops: int) -> dict[RelationPath, float]:
    """Find the paths that reach at least half of an example's answers.

    The search is breadth-first and has a budget, so near hubs it is the longest paths that are not tried.

    Args:
        example: Provides the gold answers.
        start: The frontier of the topic entity.
        max_hops: The maximum length of a path.

    Returns:
        The answer F1 of each such path.
    """
    if not len(example.answer_entities):
        return {}
    # The last relation must have an edge into an answer, which rules out most relations without following them.
    final_relations = set(invert_relation(get_outgoing_relations(start.adjacency, example.answer_entities)).tolist())
    f1_by_path: dict[RelationPath, float] = {}
    queue: deque[tuple[RelationPath, Frontier]] = deque([((), start)])
    edge_budget = _MAX_SCANNED_EDGES
    for _ in range(_MAX_EXPANDED_FRONTIERS):
        if not queue:
            break
        prefix, frontier = queue.popleft()
        edge_count = int(start.adjacency.get_degrees(frontier.entities).sum())
        if edge_count >= edge_budget:
            continue
        is_last_hop = len(prefix) + 1 >= max_hops
        for directed_relation in frontier.directed_relations.tolist():
            if is_last_hop and directed_relation not in final_relations:
                continue
            if len(frontier.entities) > 1:  # a single entity's edges are found by binary search instead of a scan
                edge_budget -= edge_count
            if edge_budget < 0:
                return f1_by_path
            path = (*prefix, directed_relation)
            successor = frontier.follow_relation(directed_relation)
            if directed_relation in final_relations and (f1 := compute_answer_f1(example, successor.entities)):
                f1_by_path[path] = f1
            if not is_last_hop:
                queue.append((path, successor))
    return f1_by_path


def compute_answer_f1(example: QAExample, entities: np.ndarray) -> float:
    """Return the F1 of the entities that a path reaches, or 0 if they include fewer than half of the answers.

    Args:
        example: Provides the gold answers.
        entities: Sorted, distinct entity indices.
    """
    f1, recall = example.compute_f1_and_recall(entities)
    return f1 if recall >= _MIN_RECALL else 0.0
