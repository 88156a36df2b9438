import io
from itertools import combinations, product
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import kg_pipeline as kg
from kg_pipeline.kb.subgraphs.diagram_builder import build_diagram
from kg_pipeline.visualization.diagrams.scene import build_scene

TOLERANCE_PIXELS = 0.01

entity_labels = st.sampled_from(["a", "b", "c", "d", "e", "f", "北京", "a rather long name", "W" * 80])
relation_labels = st.sampled_from(["p", "q", "a_long_relation"])
triple_lists = st.lists(st.tuples(entity_labels, relation_labels, entity_labels), min_size=1, max_size=25)


def list_svg_texts(subgraph, output_directory):
    root = ElementTree.parse(subgraph.save(output_directory / "diagram.svg")).getroot()
    return [element.text for element in root.iterfind(".//{*}text")]


def round_point(point):
    return tuple(np.round(point, 3))


def find_box_index(scene, point):
    x, y = point
    for index, box in enumerate(scene.boxes):
        if abs(x - box.x) <= box.width / 2 + TOLERANCE_PIXELS and abs(y - box.y) <= box.height / 2 + TOLERANCE_PIXELS:
            return index
    return None


def trace_curve(scene, curve):
    """Follow a curve and its continuations to a box. Return the box's index, and whether an arrowhead points at it."""
    box_index = find_box_index(scene, curve.arrowhead[0] if curve.arrowhead else curve.points[-1])
    if box_index is not None:
        return box_index, bool(curve.arrowhead)
    [continuation] = [other for other in scene.curves if round_point(other.points[0]) == round_point(curve.points[-1])]
    return trace_curve(scene, continuation)


def decode_triples(scene, entity_ids):
    """Recover the triples from the geometry alone, by tracing the curves on both sides of each edge label."""
    triples = []
    for label_index in range(len(entity_ids), len(scene.boxes)):
        label = scene.boxes[label_index]
        curves = [curve for curve in scene.curves if find_box_index(scene, curve.points[0]) == label_index]
        left_ends = [trace_curve(scene, curve) for curve in curves if curve.points[0][0] <= label.x]
        right_ends = [trace_curve(scene, curve) for curve in curves if curve.points[0][0] > label.x]
        for (left_node, has_left_arrowhead), (right_node, has_right_arrowhead) in product(left_ends, right_ends):
            if has_right_arrowhead:
                triples.append((entity_ids[left_node], label.search_text, entity_ids[right_node]))
            if has_left_arrowhead:
                triples.append((entity_ids[right_node], label.search_text, entity_ids[left_node]))
    return triples


@settings(max_examples=150)
@given(triples=triple_lists, seed_count=st.integers(1, 2), hops=st.integers(0, 3))
def test_scene_encodes_exactly_the_triples_without_overlap(triples, seed_count, hops):
    subgraph = kg.load(triples).subgraph([head for head, _, _ in triples[:seed_count]], hops, max_nodes="all")
    scene = build_scene(build_diagram(subgraph))
    drawn_triples = decode_triples(scene, subgraph.entities["id"].to_list())
    assert sorted(drawn_triples) == sorted(subgraph.to_frame().select("head", "relation", "tail").rows())
    for first, second in combinations(scene.boxes, 2):
        is_apart_horizontally = abs(first.x - second.x) >= (first.width + second.width) / 2
        is_apart_vertically = abs(first.y - second.y) >= (first.height + second.height) / 2
        assert is_apart_horizontally or is_apart_vertically
    for curve in scene.curves:
        for x, y in curve.points:
            assert scene.left < x < scene.left + scene.width
            assert scene.top < y < scene.top + scene.height


def test_svg_escapes_labels_and_graphml_rejects_control_characters(tmp_path):
    labels = ["a<b>x</b> & </script>", '"]; \\N {x} -> $y$', "北京", "&amp;"]
    kb = kg.load([("hub\x07", label, label) for label in labels])
    assert sorted(list_svg_texts(kb.subgraph("hub\x07"), tmp_path)) == sorted([*labels, *labels, r"hub\x07"])
    with pytest.raises(kg.InputError, match="control character"):
        kb.subgraph("hub\x07").save(tmp_path / "graph.graphml")


def test_svg_shows_the_counts_of_excluded_triples(tmp_path):
    triples = [(f"fan{index}", "likes", "hub") for index in range(4212)] + [("hub", "in", "town")]
    triples += [(f"street{index}", "in", "town") for index in range(1500)]
    texts = list_svg_texts(kg.load(triples).subgraph("hub", hops=2, max_nodes=4), tmp_path)
    assert {"+4,210 more", "+1,500 more", "likes", "in", "town"} <= set(texts)


def test_svg_shows_the_ids_of_homonyms(tmp_path):
    kb = kg.load([("q1", "r", "q2"), ("q1", "r", "q3")], names={"q1": "Paris", "q2": "Paris", "q3": "Rome"})
    assert sorted(list_svg_texts(kb.subgraph("q1"), tmp_path)) == ["Paris", "Paris", "Rome", "q1", "q2", "r"]


def test_png_renders_chinese_glyphs_and_warns_about_missing_ones(tmp_path, caplog):
    def render_pixels(name):
        subgraph = kg.load([("a", "r", name)]).subgraph("a")
        return np.array(Image.open(io.BytesIO(subgraph.save(tmp_path / "diagram.png").read_bytes())))

    beijing_pixels = render_pixels("北京")
    shanghai_pixels = render_pixels("上海")
    if "No font on this machine" in caplog.text:
        pytest.skip("no Chinese font is installed")
    assert beijing_pixels.shape == shanghai_pixels.shape
    assert (beijing_pixels != shanghai_pixels).any()  # the placeholders of missing glyphs would be identical
    render_pixels("\U0010fffd")
    assert "No font on this machine has" in caplog.text


def test_oversized_subgraph_is_not_drawn_but_saves_as_graphml(tmp_path):
    subgraph = kg.load([("hub", "r", index) for index in range(600)]).subgraph("hub", max_nodes="all")
    (tmp_path / "old.svg").write_text("kept")
    with pytest.raises(kg.InputError, match=r"601 entities .* Lower max_nodes"):
        subgraph.save(tmp_path / "old.svg", overwrite=True)
    assert (tmp_path / "old.svg").read_text() == "kept"
    assert "Lower max_nodes" in subgraph._repr_mimebundle_()["text/plain"]
    assert len(kg.load(subgraph.save(tmp_path / "all.graphml")).triples) == 600
