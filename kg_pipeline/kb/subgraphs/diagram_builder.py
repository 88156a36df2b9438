"""Conversion of a subgraph to a diagram: its labels, styles, tooltips and captions."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl

from embeddings.relation_ids import get_relation, invert_relation, is_inverse
from embeddings.utils.errors import InputError
from kg_pipeline.kb.relation_names import abbreviate_relations
from kg_pipeline.kb.subgraphs.paths import format_split_suffix
from kg_pipeline.kb.subgraphs.subgraph_data import SubgraphData
from kg_pipeline.kb.subgraphs.traversal import EdgeGroup, Triple, get_edge_groups, to_triple_list
from kg_pipeline.utils.formatting import format_count
from kg_pipeline.utils.text import normalize_text
from kg_pipeline.visualization.diagrams.diagram import Diagram, Edge, Node, Style

MAX_ENTITIES = 500
MAX_TRIPLES = 1_500


def build_diagram(subgraph: SubgraphData) -> Diagram:
    """Build the diagram of a subgraph.

    Args:
        subgraph: The entities and triples to draw.

    Returns:
        A diagram whose first nodes are the subgraph's entities, in order. The rest are "+N more" overflow nodes.

    Raises:
        InputError: If the subgraph exceeds `MAX_ENTITIES` or `MAX_TRIPLES`.
    """
    num_entities = len(subgraph.entity_hops)
    num_triples = len(subgraph.triples)
    if num_entities > MAX_ENTITIES or num_triples > MAX_TRIPLES:
        option = "max_nodes (--max-nodes)" if num_entities > MAX_ENTITIES else "max_facts (--max-facts)"
        raise InputError(
            f"{num_entities:,} entities and {num_triples:,} triples are too many to draw: the limits are "
            f"{MAX_ENTITIES:,} and {MAX_TRIPLES:,}. Lower {option}, give fewer hops or relations, or save as .graphml."
        )
    return _DiagramBuilder(subgraph).build_diagram()


class _DiagramBuilder:
    """The lookup tables that the nodes and edges of one diagram share."""

    def __init__(self, subgraph: SubgraphData) -> None:
        self._subgraph = subgraph
        self._kb = subgraph.kb
        entities = list(subgraph.entity_hops)
        self._node_indices = {entity: index for index, entity in enumerate(entities)}
        self._names = dict(zip(entities, self._kb.get_display_names(entities), strict=True))
        triples = to_triple_list(subgraph.triples)
        self._splits = dict(zip(triples, subgraph.to_frame()["split"], strict=True))
        self._appearances = {triple: self._get_appearance(triple) for triple in [*triples, *subgraph.predictions]}
        self._relation_labels = self._build_relation_labels()
        self._overflow_groups = self._find_overflow_groups()

    def build_diagram(self) -> Diagram:
        """Assemble the title, the nodes, the edges and the captions."""
        nodes = self._build_entity_nodes()
        edges = self._build_triple_edges()
        for (entity, directed_relation), is_bidirectional in self._overflow_groups.items():
            if not (is_bidirectional and is_inverse(directed_relation)):  # one node stands for both directions
                node, edge = self._build_overflow_node(entity, directed_relation, is_bidirectional, len(nodes))
                nodes.append(node)
                edges.append(edge)
        seed_names = [self._names[entity] for entity, hops in self._subgraph.entity_hops.items() if hops == 0]
        return Diagram(f"{', '.join(seed_names)} in {self._kb.name}", nodes, edges, self._build_captions())

    def _build_entity_nodes(self) -> list[Node]:
        name_counts = Counter(self._names.values())
        truncated_counts: dict[int, dict[int, int]] = defaultdict(dict)
        for (entity, directed_relation), count in self._subgraph.truncated_edge_counts.most_common():
            truncated_counts[entity][directed_relation] = count
        path_entities: set[int] = set()
        for head, _, tail in self._subgraph.highlighted_triples:
            path_entities.update((head, tail))
        labels = self._kb.entities[list(self._names)].with_columns(name=pl.Series(self._names.values()))
        terms = labels.select(pl.concat_list("name", "id", "aliases").list.join(" | ")).to_series()
        search_texts = terms + " | " + normalize_text(terms)  # so that the page's search ignores accents too

        nodes = []
        for (entity, name), entity_id, search_text in zip(self._names.items(), labels["id"], search_texts, strict=True):
            tooltip_lines = list(dict.fromkeys([name, entity_id]))
            omitted_count = 0
            for directed_relation, count in truncated_counts[entity].items():
                tooltip_lines.append(self._format_truncation(directed_relation, count))
                if (entity, directed_relation) not in self._overflow_groups:
                    omitted_count += count
            notes = [entity_id] if name_counts[name] > 1 else []
            if omitted_count:
                notes.append(f"+{omitted_count:,} more")
            style: Style = "highlighted" if entity in path_entities else "plain"
            if self._subgraph.entity_hops[entity] == 0:
                style = "seed"
            nodes.append(Node(search_text, name, tuple(notes), style, tuple(tooltip_lines)))
        return nodes

    def _build_triple_edges(self) -> list[Edge]:
        edges = []
        for triple, (style, plausibility_text, split_suffix) in self._appearances.items():
            head, relation, tail = triple
            is_bidirectional = self._is_bidirectional(triple)
            if is_bidirectional and self._node_indices[head] > self._node_indices[tail]:
                continue
            relation_id = self._kb.relations["id"][relation]
            arrow = f"{'←' if is_bidirectional else '—'} {relation_id}{split_suffix} →"
            tooltip = f"{self._names[head]} {arrow} {self._names[tail]}"
            plausibility = None
            if plausibility_text and style == "predicted":
                tooltip += f" (predicted, plausibility {plausibility_text})"
            elif plausibility_text:
                tooltip += f" (plausibility {plausibility_text})"
                plausibility = float(plausibility_text)
            edge = Edge(
                source=self._node_indices[head],
                target=self._node_indices[tail],
                key=relation_id,
                label=self._relation_labels[relation] + split_suffix,
                note=plausibility_text,
                style=style,
                tooltip_lines=(tooltip,),
                is_bidirectional=is_bidirectional,
                score=plausibility,
            )
            edges.append(edge)
        return edges

    def _build_overflow_node(
        self, entity: int, directed_relation: int, is_bidirectional: bool, node_index: int
    ) -> tuple[Node, Edge]:
        """Build the "+N more" node of a truncated edge group, and its edge."""
        count = self._subgraph.truncated_edge_counts[entity, directed_relation]
        tooltip_lines = [self._format_truncation(directed_relation, count)]
        if is_bidirectional:
            tooltip_lines.append(self._format_truncation(invert_relation(directed_relation), count))
        endpoints = (self._node_indices[entity], node_index)
        source, target = endpoints[::-1] if is_inverse(directed_relation) else endpoints
        relation = get_relation(directed_relation)
        edge = Edge(
            source=source,
            target=target,
            key=self._kb.relations["id"][relation],
            label=self._relation_labels[relation],
            tooltip_lines=tuple(tooltip_lines),
            is_bidirectional=is_bidirectional,
        )
        return Node("", f"+{count:,} more", style="overflow", tooltip_lines=edge.tooltip_lines), edge

    def _format_truncation(self, directed_relation: int, count: int) -> str:
        direction = "incoming" if is_inverse(directed_relation) else "outgoing"
        return f"+{count:,} more, {direction}: {self._kb.relations['id'][get_relation(directed_relation)]}"

    def _build_captions(self) -> list[str]:
        subgraph = self._subgraph
        captions = []
        if subgraph.truncated_edge_counts:
            captions.append(
                "“+N more” counts omitted triples: on an edge, of that relation; under a name, the entity's others."
            )
            if subgraph.depth < subgraph.radius:
                captions.append(f"The size limits allow {subgraph.depth} of the {subgraph.radius} hops.")
        if subgraph.dropped_triples:
            count_text = format_count(len(subgraph.dropped_triples), "more triple")
            captions.append(f"Not drawn: {count_text} among these entities.")
        if subgraph.plausibility:
            captions.append("Numbers are plausibility, from 0 to 1.")
        if subgraph.predictions:
            captions.append("Dashed edges are predictions, and not in the graph.")
        return captions

    def _build_relation_labels(self) -> dict[int, str]:
        """Map each drawn relation to its name, or else to an abbreviation that is unique in this diagram."""
        relations = sorted({relation for _, relation, _ in self._appearances})
        names = self._kb.relations["name"][relations]
        abbreviations = abbreviate_relations(self._kb.relations["id"][relations].to_list())
        rows = zip(relations, names, abbreviations, strict=True)
        return {relation: name or abbreviation for relation, name, abbreviation in rows}

    def _find_overflow_groups(self) -> dict[EdgeGroup, bool]:
        """Map each truncated edge group that gets an overflow node to whether that node's edge is bidirectional.

        Only the groups of seed entities qualify, as the others would double the diagram's size, and only if an edge
        of the same kind is drawn, whose label the node can share.
        """
        drawn_groups: set[tuple[EdgeGroup, bool]] = set()
        for triple in self._appearances:
            drawn_groups.update((group, self._is_bidirectional(triple)) for group in get_edge_groups(triple))
        truncated_counts = self._subgraph.truncated_edge_counts
        get_neighbors = self._kb.adjacency.get_neighbors
        overflow_groups = {}
        for group in truncated_counts:
            entity, directed_relation = group
            if self._subgraph.entity_hops[entity] != 0:
                continue
            inverse_group = (entity, invert_relation(directed_relation))
            is_bidirectional = (
                truncated_counts[group] == truncated_counts[inverse_group]
                and (group, True) in drawn_groups
                and np.array_equal(get_neighbors(*group), get_neighbors(*inverse_group))
            )
            if (group, is_bidirectional) in drawn_groups:
                overflow_groups[group] = is_bidirectional
        return overflow_groups

    def _is_bidirectional(self, triple: Triple) -> bool:
        """Check whether a triple and its reverse have the same appearance, and so share one edge."""
        head, _, tail = triple
        return head != tail and self._appearances.get(triple[::-1]) == self._appearances[triple]

    def _get_appearance(self, triple: Triple) -> tuple[Style, str, str]:
        """Get a triple's style, its plausibility as text, and its label's split suffix. Either text may be empty."""
        plausibility = self._subgraph.plausibility.get(triple)
        plausibility_text = "" if plausibility is None else f"{plausibility:.2f}"
        if triple in self._subgraph.highlighted_triples:
            return "highlighted", plausibility_text, format_split_suffix(self._splits.get(triple))
        style: Style = "predicted" if triple in self._subgraph.predictions else "plain"
        return style, plausibility_text, ""
