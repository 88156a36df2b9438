"""Time `kb.graph` on a generated FB2M-shaped graph, beside a real MultiDiGraph. Each runs in a new process."""

import os
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import networkx as nx
from generate import build_parser, generate_triples, write_triples
from harness import get_peak_megabytes, print_table, run_in_subprocess

import kg_pipeline as kg

NODE_COUNT = 10_000
PAIR_COUNT = 100
EGO_GRAPH_COUNT = 100


def _write_cached_graph(path: Path, scale: float, seed: int) -> None:
    write_triples(generate_triples(scale, seed), path)
    _ = kg.load(path).adjacency


def _get_view(kb: kg.KnowledgeBase) -> nx.MultiDiGraph:
    return kb.graph


def _build_multidigraph(kb: kg.KnowledgeBase) -> nx.MultiDiGraph:
    entities = kb.entities["id"].to_list()
    relations = kb.relations["id"].to_list()
    graph = nx.MultiDiGraph(name=kb.name)
    graph.add_nodes_from((entity, {"name": entity}) for entity in entities)
    for head, relation, tail in zip(*(column.data for column in kb.triples.T), strict=True):
        graph.add_edge(entities[head], entities[tail], relations[relation])
    return graph


def _compute_distance(graph: nx.MultiDiGraph, source: str, target: str) -> int:
    with suppress(nx.NetworkXNoPath):
        return len(nx.shortest_path(graph, source, target)) - 1
    return 0


def _format_cost(start: float) -> str:
    return f"{time.perf_counter() - start:.2f} s, {get_peak_megabytes():,.0f} MB"


def _measure_operations(
    build_graph: Callable[[kg.KnowledgeBase], nx.MultiDiGraph], path: Path, seed: int
) -> tuple[dict[str, str], list[int]]:
    """Return each operation's cost and its result. Imports count towards memory, but not time."""
    load = kg.load
    start = time.perf_counter()
    kb = load(path)
    graph = build_graph(kb)
    list(graph[kb.entities["id"][0]])
    costs = {"Load from cache, and a first lookup": _format_cost(start)}

    nodes = random.Random(seed).choices(kb.entities["id"], k=NODE_COUNT)
    pairs = list(zip(nodes[:PAIR_COUNT], reversed(nodes), strict=False))
    ego_nodes = nodes[:EGO_GRAPH_COUNT]
    operations = {
        f"Neighbors of {NODE_COUNT:,} nodes": lambda: sum(len(list(graph[node])) for node in nodes),
        f"{PAIR_COUNT} shortest paths": lambda: sum(_compute_distance(graph, *pair) for pair in pairs),
        f"{EGO_GRAPH_COUNT} ego graphs of radius 2": lambda: sum(
            nx.ego_graph(graph, node, 2).size() for node in ego_nodes
        ),
        "Every edge": lambda: sum(1 for _ in graph.edges),
        "Degree histogram": lambda: len(nx.degree_histogram(graph)),
        "Weakly connected components": lambda: nx.number_weakly_connected_components(graph),
    }
    results = []
    for name, operation in operations.items():
        start = time.perf_counter()
        results.append(operation())
        costs[name] = _format_cost(start)
    return costs, results


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--view-only", action="store_true", help="skip the real graph, which needs 7 GB at scale 1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "triples.txt")
        os.environ["KG_PIPELINE_CACHE"] = temp_directory
        run_in_subprocess(_write_cached_graph, path, arguments.scale, arguments.seed)
        view_costs, actual = run_in_subprocess(_measure_operations, _get_view, path, arguments.seed)
        rows = [{"Time, and peak memory so far": name, "kb.graph": cost} for name, cost in view_costs.items()]
        if not arguments.view_only:
            peer_costs, expected = run_in_subprocess(_measure_operations, _build_multidigraph, path, arguments.seed)
            if actual != expected:
                raise SystemExit(f"kb.graph returned {actual}, expected {expected}.")
            for row, cost in zip(rows, peer_costs.values(), strict=True):
                row["MultiDiGraph"] = cost
    print_table(rows)


if __name__ == "__main__":
    main()
