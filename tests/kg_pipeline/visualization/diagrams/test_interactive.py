import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import kg_pipeline as kg

MARKUP_LABEL = "a<b>x</b> & </script><img src=missing-image.png onerror=alert(1)>"
TRIPLES = [
    (MARKUP_LABEL, "likes", "北京"),
    (MARKUP_LABEL, "left", "北京"),
    ("北京", "is", "北京"),
    ("Łódź", "knows", MARKUP_LABEL),
]
SEED_NODE_RGB = (0x25, 0x63, 0xEB)


@pytest.fixture
def diagram_page(browser_page, tmp_path):
    browser_page.goto(kg.load(TRIPLES).subgraph(MARKUP_LABEL).save(tmp_path / "diagram.html").as_uri())
    expect(browser_page.locator("main:not([aria-busy]) canvas").first).to_be_visible()
    return browser_page


def find_seed_node_pixels(page):
    """Wait until two screenshots are equal, and return the (x, y) of each pixel with the seed node's color."""
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    previous_screenshot = None
    screenshot = page.screenshot()
    while screenshot != previous_screenshot:
        previous_screenshot = screenshot
        screenshot = page.screenshot()
    pixels = np.array(Image.open(io.BytesIO(screenshot)).convert("RGB"))
    return np.argwhere((pixels == SEED_NODE_RGB).all(axis=2))[:, ::-1]


def test_page_pans_zooms_and_fits(diagram_page):
    initial_pixels = find_seed_node_pixels(diagram_page)
    diagram_page.mouse.move(300, 200)
    diagram_page.mouse.down()
    diagram_page.mouse.move(380, 250, steps=4)
    diagram_page.mouse.up()
    panned_pixels = find_seed_node_pixels(diagram_page)
    assert panned_pixels.mean(axis=0) - initial_pixels.mean(axis=0) == pytest.approx((80, 50), abs=3)
    diagram_page.mouse.wheel(0, -150)
    assert np.ptp(find_seed_node_pixels(diagram_page)[:, 0]) > 1.1 * np.ptp(panned_pixels[:, 0])
    diagram_page.get_by_role("button", name="Fit").click()
    assert find_seed_node_pixels(diagram_page).mean(axis=0) == pytest.approx(initial_pixels.mean(axis=0), abs=1)


def test_tooltip_shows_the_untruncated_label_as_text(diagram_page):
    diagram_page.mouse.move(*find_seed_node_pixels(diagram_page).mean(axis=0))
    expect(diagram_page.get_by_role("tooltip")).to_have_text(MARKUP_LABEL)
    expect(diagram_page.get_by_role("heading")).to_contain_text("a<b>x</b> & </script>")
    expect(diagram_page.locator("b, img")).to_have_count(0)


def test_search_dims_other_nodes_and_centers_the_match(diagram_page):
    for query, expected_name in [("lodz", "Łódź"), ("北", "北京")]:
        diagram_page.mouse.move(0, 0)
        diagram_page.get_by_role("searchbox").fill(query)
        expect(diagram_page.get_by_role("status")).to_have_text("1 found")
        assert not len(find_seed_node_pixels(diagram_page))
        diagram_page.keyboard.press("Enter")
        bounds = diagram_page.locator("main").bounding_box()
        diagram_page.mouse.move(bounds["width"] / 2, bounds["y"] + bounds["height"] / 2)
        expect(diagram_page.get_by_role("tooltip")).to_have_text(expected_name)


@pytest.mark.parametrize(("graph", "entity"), [("sample", "Marie Curie"), ("sample", "France"), ("umls", "virus")])
def test_svg_labels_are_legible_and_do_not_overlap_in_a_browser(browser_page, tmp_path, graph, entity):
    subgraph = kg.load(graph).subgraph(entity, hops=2, max_nodes=30)
    browser_page.goto(subgraph.save(tmp_path / "diagram.svg").as_uri())
    script = "[...document.querySelectorAll('text')].map((text) => text.getBoundingClientRect().toJSON())"
    boxes = browser_page.evaluate(script)
    assert len(boxes) > 40
    assert min(box["height"] for box in boxes) >= 10
    for first, second in combinations(boxes, 2):
        horizontal_overlap = min(first["right"], second["right"]) - max(first["left"], second["left"])
        vertical_overlap = min(first["bottom"], second["bottom"]) - max(first["top"], second["top"])
        assert horizontal_overlap <= 0 or vertical_overlap <= 1
