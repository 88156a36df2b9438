"""The report as one self-contained HTML page, without scripts."""

import base64
import io
from collections.abc import Callable
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from kg_pipeline.ablation.analysis.results import StudyResults
from kg_pipeline.ablation.report import examples, figures
from kg_pipeline.ablation.report.sections import ReportSection, build_sections, is_numeric_column
from kg_pipeline.ablation.report.text import build_problem_rows, describe_graph, describe_method
from kg_pipeline.ablation.tasks.item_scores import UNKNOWN_GROUP
from kg_pipeline.utils.formatting import escape_control_characters, find_nonempty_columns
from kg_pipeline.visualization import fonts
from kg_pipeline.visualization.plots.plot import use_plot_style


def render_html_report(study: StudyResults) -> str:
    """Render page.html, with the figures embedded as SVG.

    Args:
        study: A finished study.

    Returns:
        A complete HTML document, in which all labels are escaped.
    """
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = escape_control_characters
    environment.filters["nonempty_columns"] = find_nonempty_columns
    environment.tests["numeric"] = is_numeric_column
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        manifest=study.manifest,
        graph_description=describe_graph(study),
        sections=build_sections(study),
        problem_rows=build_problem_rows(study),
        method_description=describe_method(study),
        font_family=fonts.format_font_family(fonts.LATIN_FONTS + fonts.CHINESE_FONTS),
        unknown_group=UNKNOWN_GROUP,
        render_figure=_render_figure,
        figures=figures,
        examples=examples,
    )


def _render_figure(plot_function: Callable[[ReportSection], Figure], section: ReportSection) -> str:
    """Return the figure as a data URL, without metadata so that the page is reproducible."""
    empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with use_plot_style(), io.BytesIO() as buffer:
        plot_function(section).savefig(buffer, format="svg", metadata=empty_metadata)
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
