"""The public interface of a subgraph: highlighting, conversion to other libraries, and drawing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from embeddings.utils.errors import InputError
from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.output_paths import OutputKind, validate_output_path
from kg_pipeline.kb.subgraphs.diagram_builder import build_diagram
from kg_pipeline.kb.subgraphs.graphml_writer import is_subgraph_graphml, render_graphml
from kg_pipeline.kb.subgraphs.paths import GraphPath, find_linking_triples
from kg_pipeline.kb.subgraphs.queries import build_filtered_adjacency
from kg_pipeline.kb.subgraphs.subgraph_data import SubgraphData
from kg_pipeline.kb.subgraphs.traversal import Triple, to_triple_array, to_triple_list
from kg_pipeline.utils.forking import guard_class
from kg_pipeline.utils.formatting import format_count
from kg_pipeline.visualization.diagrams.signatures import is_scene_file

if TYPE_CHECKING:  # slow to import, so the methods that need them import them
    import networkx as nx
    from torch_geometric.data import Data

    from kg_pipeline.visualization.diagrams.scene import Scene

PathArgument = GraphPath | Sequence[GraphPath] | Sequence[str]
SUBGRAPH_OUTPUT = OutputKind(
    "a subgraph", (".svg", ".png", ".html", ".graphml"), lambda path: is_subgraph_graphml(path) or is_scene_file(path)
)


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class Subgraph(SubgraphData):
    """A part of a graph, as `KnowledgeBase.subgraph` returns it. `SubgraphData` documents its attributes."""

    def highlight(self, *paths: PathArgument) -> Self:
        """Highlight paths, and add those of their entities and triples that are missing.

        Args:
            paths: Each a `GraphPath`, a list of them as from `kb.paths`, or a list of entities in order.

        Returns:
            A new subgraph.

        Raises:
            InputError: If an argument is not a path, or no triple links two consecutive entities.
        """
        path_triples = self._collect_path_triples(paths)
        added_triples = sorted(path_triples.difference(to_triple_list(self.triples)))
        entity_hops = dict(self.entity_hops)
        for head, _, tail in added_triples:
            entity_hops.setdefault(head, None)
            entity_hops.setdefault(tail, None)
        return replace(
            self,
            entity_hops=entity_hops,
            triples=np.concatenate([self.triples, to_triple_array(added_triples)]),
            dropped_triples=self.dropped_triples - path_triples,
            highlighted_triples=self.highlighted_triples | path_triples,
        )

    def to_networkx(self) -> "nx.MultiDiGraph":
        """Return a mutable graph with the structure of `kb.graph`. Edges also have `relation`, which GraphML keeps."""
        import networkx as nx

        graph = nx.MultiDiGraph(name=self.kb.name)
        names = self.kb.get_display_names(list(self.entity_hops))
        for entity_id, name in zip(self.entities["id"], names, strict=True):
            graph.add_node(entity_id, name=name)
        for row in self.to_frame().drop("head_name", "tail_name").iter_rows(named=True):
            head = row.pop("head")
            tail = row.pop("tail")
            attributes = {key: value for key, value in row.items() if value is not None}
            graph.add_edge(head, tail, row["relation"], **attributes)
        return graph

    def to_pyg(self) -> "Data":
        """Return PyG data: `edge_index` into `entities`, `edge_type` into `kb.relations`, `n_id` into `kb.entities`."""
        import torch
        from torch_geometric.data import Data

        entity_indices = np.fromiter(self.entity_hops, np.int64)
        order = np.argsort(entity_indices)
        edge_index = order[np.searchsorted(entity_indices, self.triples[:, ::2].T, sorter=order)]
        return Data(
            edge_index=torch.from_numpy(np.ascontiguousarray(edge_index)),
            edge_type=torch.from_numpy(self.triples[:, 1].astype(np.int64)),
            n_id=torch.from_numpy(entity_indices),
            num_nodes=len(entity_indices),
        )

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> Path:
        """Save a diagram, or the graph as GraphML.

        Args:
            path: A .svg, .png, .html or .graphml file. An earlier subgraph there is replaced.
            overwrite: Also replace any other file, unless it is an input or belongs to a run or a study.

        Returns:
            The path that was written.

        Raises:
            InputError: If `path` may not be written, or the subgraph is too large to draw.
        """
        path = validate_output_path(path, SUBGRAPH_OUTPUT, overwrite, self.kb.input_paths)
        return save_bytes(path, self._render_file(path.suffix.lower()))

    def __repr__(self) -> str:
        parts = [format_count(len(self.entity_hops), "entity"), format_count(len(self.triples), "triple")]
        if self.is_capped:
            parts.append("truncated")
        return f"<Subgraph of {self.kb.name!r}: {', '.join(parts)}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from kg_pipeline.visualization.diagrams.interactive import render_mime_bundle

        try:
            return render_mime_bundle(self._scene)
        except InputError as error:
            return {"text/plain": f"{self!r}\n{error}"}

    @cached_property
    def _scene(self) -> "Scene":
        from kg_pipeline.visualization.diagrams.scene import build_scene

        return build_scene(build_diagram(self))

    def _render_file(self, suffix: str) -> bytes:
        if suffix == ".graphml":
            return render_graphml(self.to_networkx())
        from kg_pipeline.visualization.diagrams import interactive, static

        if suffix == ".png":
            return static.render_png(self._scene)
        if suffix == ".svg":
            return static.render_svg(self._scene).encode()
        return interactive.render_html(self._scene).encode()

    def _collect_path_triples(self, paths: Iterable[PathArgument]) -> set[Triple]:
        kb = self.kb
        triples = set()
        for path in paths:
            if isinstance(path, GraphPath):
                for head, relation, tail in path.facts:
                    triples.add((kb.entity_index(head), kb.relation_index(relation), kb.entity_index(tail)))
            elif isinstance(path, str) or (len(path) == 1 and isinstance(path[0], str)):
                raise InputError(
                    f"{path!r} is not a path. Give one of kb.paths(...), or a list of two or more entities."
                )
            elif all(isinstance(item, GraphPath) for item in path):
                triples |= self._collect_path_triples(path)
            else:
                graph = build_filtered_adjacency(kb, "both", None)
                for source, target in pairwise(map(str, path)):
                    linking_triples = find_linking_triples(graph, kb.entity_index(source), kb.entity_index(target))
                    if not len(linking_triples):
                        raise InputError(
                            f"No triple links {source!r} and {target!r}. Use kb.paths to find a path between them."
                        )
                    triples.update(to_triple_list(linking_triples))
        return triples
