"""The content of a node-link diagram, without any coordinates."""

from dataclasses import dataclass
from typing import Literal

# An "overflow" node stands for omitted triples. The layout restyles an edge as "secondary" unless it leads outward.
Style = Literal["plain", "secondary", "seed", "highlighted", "predicted", "overflow"]


@dataclass(frozen=True)
class Node:
    """A labeled node.

    Attributes:
        search_text: The untruncated names, which the page's search matches.
        label: The main line of text.
        notes: Smaller lines below the label.
        style: "plain", "seed", "highlighted" or "overflow".
        tooltip_lines: The text that is shown on hover.
    """

    search_text: str
    label: str
    notes: tuple[str, ...] = ()
    style: Style = "plain"
    tooltip_lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Edge:
    """A labeled edge.

    Attributes:
        source: An index into the diagram's nodes.
        target: An index into the diagram's nodes.
        key: The untruncated name. The page's search matches it, and edges with equal keys can share a label.
        label: The text on the edge.
        note: Text after the label, which is never truncated.
        style: "plain", "highlighted" or "predicted".
        tooltip_lines: The text that is shown on hover.
        is_bidirectional: Whether both ends have an arrowhead.
        score: A value in [0, 1] that colors the label's background, or None for no background.
    """

    source: int
    target: int
    key: str
    label: str
    note: str = ""
    style: Style = "plain"
    tooltip_lines: tuple[str, ...] = ()
    is_bidirectional: bool = False
    score: float | None = None


@dataclass(frozen=True)
class Diagram:
    """A labeled multigraph to draw.

    Attributes:
        title: The title of the page or the image.
        nodes: The first node is drawn in the middle column.
        edges: Edges between `nodes`, which may be parallel or self-loops.
        captions: Lines of text below the graph.
    """

    title: str
    nodes: list[Node]
    edges: list[Edge]
    captions: list[str]
