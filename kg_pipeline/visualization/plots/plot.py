"""`Plot`: a figure for notebooks and files that uses neither pyplot nor global state."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

import matplotlib.style
import polars as pl
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts, fontManager
from matplotlib.text import Text

from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.output_paths import OutputKind, validate_output_path
from kg_pipeline.visualization.colors import MUTED_COLOR, TEXT_COLOR
from kg_pipeline.visualization.fonts import CHINESE_FONTS, LATIN_FONTS, warn_about_missing_glyphs
from kg_pipeline.visualization.plots.signatures import METADATA, is_plot_file

_PLOT_OUTPUT = OutputKind("a plot", (".png", ".svg", ".pdf"), is_plot_file)
_DPI = 200


@cache
def _list_installed_fonts() -> list[str]:
    """Return the installed ones of the preferred font families. A missing one would log a warning for every label."""
    # matplotlib caches the list of system fonts permanently, so it misses one that was installed for these plots.
    cached_paths = {font.fname for font in fontManager.ttflist}
    for path in set(findSystemFonts()) - cached_paths:
        with suppress(OSError, RuntimeError):  # such as bitmap fonts
            fontManager.addfont(path)
    installed_families = fontManager.get_font_names()
    return [family for family in LATIN_FONTS + CHINESE_FONTS if family in installed_families]


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Override the user's matplotlib settings. Both drawing and saving a figure need this context."""
    style = {
        "font.family": _list_installed_fonts(),  # each glyph comes from the first family that has it
        "font.size": 8.5,
        "text.parse_math": False,
        "text.color": TEXT_COLOR,
        "axes.labelcolor": MUTED_COLOR,
        "axes.edgecolor": "#d1d5db",
        "legend.frameon": False,
        "figure.dpi": _DPI,
        "svg.fonttype": "none",
    }
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `Plot.save` logs one warning for all glyphs
        yield


@dataclass(frozen=True, eq=False, repr=False)
class Plot:
    """A figure and its data.

    Attributes:
        figure: The matplotlib figure.
        frame: The plotted coordinates, a row for each entity or triple.
        caption: What was drawn, and how it was sampled.
    """

    figure: Figure
    frame: pl.DataFrame
    caption: str

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write the figure.

        Args:
            path: A .png, .svg or .pdf file. An earlier plot there is replaced.
            overwrite: Also replace any other file, unless it belongs to a run or a study.

        Returns:
            The path that was written.

        Raises:
            InputError: If `path` has another suffix, or must not be replaced.
        """
        path = validate_output_path(path, _PLOT_OUTPUT, overwrite)
        file_format = path.suffix.lower().removeprefix(".")
        if file_format != "svg":
            warn_about_missing_glyphs("".join(text.get_text() for text in self.figure.findobj(Text)))
        return save_bytes(path, self._render_image(file_format))

    def __repr__(self) -> str:
        return f"<Plot: {self.caption}>"

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self._render_image("png"), {"width": round(self.figure.get_figwidth() * _DPI / 2)}

    def _render_image(self, file_format: str) -> bytes:
        with use_plot_style(), io.BytesIO() as buffer:
            self.figure.savefig(buffer, format=file_format, metadata=METADATA[file_format])
            return buffer.getvalue()
