"""Time subgraphs, their diagrams and paths on a generated FB2M-shaped graph, beside NetworkX on a real graph."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from generate import build_parser, generate_triples, write_triples
from harness import measure_seconds, print_table
from matplotlib.figure import Figure

import kg_pipeline as kg

NODE_COUNT = 200
PATH_COUNT = 10
NODE_LIMITS = {"default limits": None, f"{NODE_COUNT} nodes": NODE_COUNT, "unlimited": "all"}


def _measure_calls(task: str, function: Callable[[Any], object], arguments: Iterable[object]) -> dict[str, str]:
    milliseconds = [1000 * measure_seconds(function, argument) for argument in arguments]
    return {
        "Task": task,
        "Calls": str(len(milliseconds)),
        "Median ms": f"{np.median(milliseconds):,.1f}",
        "Slowest ms": f"{max(milliseconds):,.1f}",
    }


def _build_subgraphs(kb: kg.KnowledgeBase, hubs: list[str]) -> list[kg.Subgraph]:
    """Build new subgraphs for each measurement, as a subgraph caches its layout."""
    return [kb.subgraph(hub, 2, max_nodes=NODE_COUNT) for hub in hubs]


def _measure_knowledge_base(
    kb: kg.KnowledgeBase, hubs: list[str], entities: list[str], pairs: list[tuple[str, str]], output_directory: Path
) -> Iterator[dict[str, str]]:
    for name, seed_entities in {f"the {len(hubs)} largest hubs": hubs, "random entities": entities}.items():
        for limit_name, max_nodes in NODE_LIMITS.items():
            build_subgraph = partial(kb.subgraph, hops=2, max_nodes=max_nodes)
            yield _measure_calls(f"2 hops around {name}, {limit_name}", build_subgraph, seed_entities)
    yield _measure_calls(f"{PATH_COUNT} shortest paths", lambda pair: kb.paths(*pair, max_hops=99), pairs)
    for suffix in ("svg", "png", "html"):
        save_diagram = partial(kg.Subgraph.save, path=output_directory / f"diagram.{suffix}")
        yield _measure_calls(f"{NODE_COUNT} nodes as {suffix}", save_diagram, _build_subgraphs(kb, hubs))
    yield _measure_calls(
        f"{NODE_COUNT} nodes for a notebook", kg.Subgraph._repr_mimebundle_, _build_subgraphs(kb, hubs)
    )


def _draw_with_networkx(graph: nx.MultiDiGraph, path: Path) -> None:
    axes = Figure(figsize=(20, 20)).subplots()
    positions = nx.spring_layout(graph, seed=0)
    nx.draw_networkx(graph, positions, ax=axes)
    nx.draw_networkx_edge_labels(graph, positions, {edge: edge[2] for edge in graph.edges}, ax=axes)
    axes.figure.savefig(path)


def _find_networkx_paths(graph: nx.Graph, pair: tuple[str, str]) -> None:
    with suppress(nx.NetworkXNoPath):
        list(islice(nx.shortest_simple_paths(graph, *pair), PATH_COUNT))


def _measure_networkx(
    kb: kg.KnowledgeBase, hubs: list[str], entities: list[str], pairs: list[tuple[str, str]], output_directory: Path
) -> Iterator[dict[str, str]]:
    graphs = [subgraph.to_networkx() for subgraph in _build_subgraphs(kb, hubs[:3])]
    draw_graph = partial(_draw_with_networkx, path=output_directory / "peer.svg")
    yield _measure_calls(f"NetworkX: {NODE_COUNT} nodes as svg", draw_graph, graphs)
    # Undirected, or each ego graph would copy the whole graph; and without parallel edges, for Yen's algorithm.
    graph = nx.Graph((head, tail) for head, tail in kb.graph.edges())
    for name, seed_entities in {"the largest hub": hubs[:1], "random entities": entities}.items():
        build_ego_graph = partial(nx.ego_graph, graph, radius=2)
        yield _measure_calls(f"NetworkX: 2 hops around {name}, unlimited", build_ego_graph, seed_entities)
    yield _measure_calls(f"NetworkX: {PATH_COUNT} shortest paths", partial(_find_networkx_paths, graph), pairs)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--no-peer", action="store_true", help="skip the real graph, which needs 7 GB at scale 1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["KG_PIPELINE_CACHE"] = temp_directory
        triples_path = Path(temp_directory, "triples.txt")
        write_triples(generate_triples(arguments.scale, arguments.seed), triples_path)
        kb = kg.load(triples_path)
        hubs = kb.entities["id"][np.argsort(-np.diff(kb.adjacency.offsets))[:10]].to_list()
        entities = kb.entities["id"].sample(100, seed=arguments.seed).to_list()
        pairs = list(zip(entities[:10], entities[-10:], strict=True))
        rows = list(_measure_knowledge_base(kb, hubs, entities, pairs, Path(temp_directory)))
        if not arguments.no_peer:
            rows += _measure_networkx(kb, hubs, entities, pairs, Path(temp_directory))
    print_table(rows)


if __name__ == "__main__":
    main()
