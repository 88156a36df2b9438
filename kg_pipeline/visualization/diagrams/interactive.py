"""Rendering a scene as a self-contained interactive HTML page, on its own or in a notebook."""

import gzip
import html
import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from string import Template

from kg_pipeline.utils.formatting import render_iframe
from kg_pipeline.visualization import fonts
from kg_pipeline.visualization.diagrams.scene import Scene
from kg_pipeline.visualization.diagrams.static import render_svg

_HEADER_HEIGHT = 40  # pixels, as are the next two
_MIN_CANVAS_HEIGHT = 160
_MAX_CANVAS_HEIGHT = 760


def render_html(scene: Scene, usage_hint: str = "Drag to pan, scroll to zoom") -> str:
    """Render a scene as a page with panning, zooming, tooltips and search, which makes no network request.

    Args:
        scene: The primitives to draw.
        usage_hint: Trusted HTML for the page's header.

    Returns:
        The HTML document.
    """
    package_directory = files(__package__)
    font_family = fonts.format_font_family(fonts.LATIN_FONTS + fonts.CHINESE_FONTS)
    scene_json = json.dumps(vars(scene) | {"font_family": font_family}, default=vars)
    return Template(package_directory.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(scene.title),
        usage_hint=usage_hint,
        font_family=font_family,
        scene_json=scene_json.replace("<", r"\u003c"),  # a label must not close the script element
        compressed_bokeh=_compress_bokeh(),
        view_script=package_directory.joinpath("view.js").read_text("utf-8"),
    )


def render_mime_bundle(scene: Scene) -> dict[str, str]:
    """Render a scene for a notebook.

    Args:
        scene: The primitives to draw.

    Returns:
        By MIME type: the page in an iframe, and an SVG image for front ends that run no scripts.
    """
    svg = render_svg(scene)
    image_url = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    fallback_html = f'<img alt="{html.escape(scene.title)}" src="{image_url}">'
    page = render_html(scene, "Drag to pan, Ctrl and scroll to zoom")
    height = min(max(scene.height, _MIN_CANVAS_HEIGHT), _MAX_CANVAS_HEIGHT) + _HEADER_HEIGHT
    return {"text/html": render_iframe(page, scene.title, height, fallback_html, "allow-scripts"), "image/svg+xml": svg}


@cache
def _compress_bokeh() -> str:
    """Compress BokehJS to a third of its size, in base64, since every diagram in a notebook embeds a copy."""
    script_directory = files("bokeh") / "server" / "static" / "js"
    bundles = [script_directory.joinpath(f"{name}.min.js").read_bytes() for name in ("bokeh", "bokeh-api")]
    return b64encode(gzip.compress(b"\n".join(bundles), compresslevel=4, mtime=0)).decode()
