"""Writing a subgraph as GraphML that other programs accept, and recognizing such a file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from embeddings.utils.errors import InputError
from kg_pipeline.io.output_paths import load_prefix

if TYPE_CHECKING:
    import networkx as nx

_INVALID_XML_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_ERROR_CONTEXT_CHARACTERS = 30
# Other programs, NetworkX included, start with an XML declaration and number their keys.
_FILE_SIGNATURE = re.compile(
    rb'<graphml xmlns="http://graphml\.graphdrawing\.org/xmlns"[^>]*>\n'
    rb'(?:  <key id="(relation|split|plausibility)" for="edge" attr\.name="\1" attr\.type="\w+" />\n)*'
    rb'  <key id="name" for="node" attr\.name="name" attr\.type="string" />\n'
    rb'  <key id="name" for="graph" attr\.name="name" attr\.type="string" />\n'
    rb'  <graph edgedefault="directed">\n'
)


def is_subgraph_graphml(path: Path) -> bool:
    """Check whether a file is a saved subgraph.

    Args:
        path: An existing file.

    Returns:
        True if it starts as the output of `render_graphml` does, and declares no further attribute.
    """
    return bool(_FILE_SIGNATURE.match(load_prefix(path)))


def render_graphml(graph: "nx.MultiDiGraph") -> bytes:
    """Serialize a graph as GraphML.

    Args:
        graph: The result of `Subgraph.to_networkx`.

    Returns:
        The file's content, in UTF-8.

    Raises:
        InputError: If a label has a character that XML forbids.
    """
    import networkx as nx

    # Other readers require edge ids that are unique in the file, and NetworkX writes each edge's key as its id.
    numbered_graph = nx.create_empty_copy(graph)
    for index, (head, tail, attributes) in enumerate(graph.edges(data=True)):
        numbered_graph.add_edge(head, tail, f"e{index}", **attributes)
    text = "\n".join(nx.generate_graphml(numbered_graph, named_key_ids=True))
    match = re.search(_INVALID_XML_CHARACTER, text)
    if match:
        context = text[max(0, match.start() - _ERROR_CONTEXT_CHARACTERS) : match.end() + _ERROR_CONTEXT_CHARACTERS]
        raise InputError(f"GraphML cannot store the control character in {context!r}. Correct that label.")
    return text.encode()
