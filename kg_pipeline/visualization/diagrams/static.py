"""Rendering a scene as SVG or PNG."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from kg_pipeline.visualization import fonts
from kg_pipeline.visualization.diagrams.scene import Box, Curve, Point, Scene, Text
from kg_pipeline.visualization.diagrams.signatures import add_png_signature

_BACKGROUND_COLOR = "#ffffff"
_CORNER_RADIUS = 6
_BASELINE_OFFSET_EMS = 0.35  # below a line's center; not every SVG renderer supports `dominant-baseline`
_CJK_CHARACTER = re.compile(r"[\u3040-\u9fff]")
_MAX_ZOOM = 2  # sharp in print
_MAX_ZOOMED_PIXELS = 8e6  # rendering time grows with the pixel count, so a large scene is not enlarged
_MAX_PIXELS = 60e6


def render_svg(scene: Scene) -> str:
    """Render a scene as SVG.

    Args:
        scene: The primitives to draw.

    Returns:
        A standalone document, in which each box has its tooltip as a title.
    """
    root_attributes = {  # their order is part of the signature in `signatures`
        "xmlns": "http://www.w3.org/2000/svg",
        "viewBox": f"{scene.left} {scene.top} {scene.width} {scene.height}",
        "role": "img",
        "width": str(scene.width),
        "height": str(scene.height),
        "font-family": fonts.format_font_family(fonts.LATIN_FONTS),
    }
    root = Element("svg", root_attributes)
    _add_element(root, "title", scene.title)
    _add_element(
        root, "rect", x=scene.left, y=scene.top, width=scene.width, height=scene.height, fill=_BACKGROUND_COLOR
    )
    for curve in scene.curves:
        _add_curve(root, curve)
    groups = [_add_box(root, box) for box in scene.boxes]
    for text in scene.texts:
        _add_text(root if text.box_index is None else groups[text.box_index], text)
    return tostring(root, encoding="unicode")


def render_png(scene: Scene) -> bytes:
    """Render a scene as PNG, and warn about characters that no installed font has.

    Args:
        scene: The primitives to draw.

    Returns:
        The file's content.
    """
    import resvg_py

    area = scene.width * scene.height
    preferred_zoom = max(1, (_MAX_ZOOMED_PIXELS / area) ** 0.5)
    zoom = min(preferred_zoom, _MAX_ZOOM, (_MAX_PIXELS / area) ** 0.5)
    fonts.warn_about_missing_glyphs("".join(text.text for text in scene.texts))
    content = resvg_py.svg_to_bytes(
        render_svg(scene), zoom=zoom, background=_BACKGROUND_COLOR, font_files=fonts.list_fallback_font_files()
    )
    return add_png_signature(content)


def _add_curve(parent: Element, curve: Curve) -> None:
    _add_element(
        parent,
        "path",
        d=f"M{_format_points(curve.points[:1])}C{_format_points(curve.points[1:])}",
        fill="none",
        stroke=curve.color,
        stroke_width=curve.width,
        stroke_dasharray=" ".join(map(str, curve.dashes)) or None,
    )
    for arrowhead in (curve.arrowhead, curve.label_arrowhead):
        if arrowhead:
            _add_element(parent, "polygon", points=_format_points(arrowhead), fill=curve.color)


def _add_box(parent: Element, box: Box) -> Element:
    """Add a group with the box's tooltip and rectangle, and return it for the box's text."""
    group = _add_element(parent, "g", text_anchor="middle")
    _add_element(group, "title", "\n".join(box.tooltip_lines))
    _add_element(
        group,
        "rect",
        x=box.x - box.width / 2,
        y=box.y - box.height / 2,
        rx=_CORNER_RADIUS,
        width=box.width,
        height=box.height,
        fill=box.fill or "none",
        stroke=box.outline,
    )
    return group


def _add_text(parent: Element, text: Text) -> None:
    element = _add_element(
        parent,
        "text",
        text.text,
        x=text.x,
        y=text.y + _BASELINE_OFFSET_EMS * text.font_size,
        fill=text.color,
        font_size=text.font_size,
        font_weight="bold" if text.is_bold else None,
    )
    # resvg uses the first installed font, and for a missing glyph any font that has it, often one with serifs.
    if _CJK_CHARACTER.search(text.text):
        element.set("font-family", fonts.format_font_family(fonts.CHINESE_FONTS + fonts.LATIN_FONTS))


def _add_element(parent: Element, tag: str, text: str | None = None, **attributes: str | float | None) -> Element:
    """Add a child. Attribute names get hyphens for underscores, numbers are rounded, and None is omitted."""
    element = SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        if value is not None:
            element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 1):g}")
    return element


def _format_points(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
