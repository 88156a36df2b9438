"""The fonts that diagrams and plots request. Only PNG and PDF output needs them to be installed."""

import logging
import re
from importlib.util import find_spec
from pathlib import Path

logger = logging.getLogger(__name__)

# The first three are metrically compatible, and one of them is installed on nearly every machine.
LATIN_FONTS = ("Helvetica", "Arial", "Liberation Sans", "DejaVu Sans")
CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
)
_MAX_REPORTED_GLYPHS = 5
_NON_LATIN_CHARACTER = re.compile(r"[^\x00-\u024f\u2000-\u2027]")  # the second range is common punctuation


def format_font_family(fonts: tuple[str, ...]) -> str:
    """Format a CSS `font-family` value.

    Args:
        fonts: Font names, in order of preference.

    Returns:
        The quoted names, followed by `sans-serif`.
    """
    return "".join(f"'{font}', " for font in fonts) + "sans-serif"


def list_fallback_font_files() -> list[str]:
    """Return the paths of matplotlib's DejaVu Sans, for a machine without any font."""
    spec = find_spec("matplotlib")  # importing it would take longer than drawing a diagram
    assert spec
    font_directory = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    return [str(font_directory / "DejaVuSans.ttf"), str(font_directory / "DejaVuSans-Bold.ttf")]


def warn_about_missing_glyphs(text: str) -> None:
    """Log a warning if no installed font has a glyph for some character.

    Args:
        text: All the text of an image.
    """
    missing_characters = set(_NON_LATIN_CHARACTER.findall(text))
    if not missing_characters:
        return
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    for path in [*list_fallback_font_files(), *findSystemFonts()]:
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # such as a bitmap font
            continue
        missing_characters = {character for character in missing_characters if not font.get_char_index(ord(character))}
        if not missing_characters:
            return
    examples = " ".join(sorted(missing_characters)[:_MAX_REPORTED_GLYPHS])
    logger.warning(
        f"No font on this machine has {examples}, so the image shows boxes in their place. "
        "Install one (for Chinese, Noto Sans CJK), or save the image as SVG."
    )
