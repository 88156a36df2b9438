"""The report as Markdown and as LaTeX. Labels are escaped in both."""

from kg_pipeline.ablation.analysis.results import StudyResults
from kg_pipeline.ablation.report.sections import build_sections, is_numeric_column
from kg_pipeline.ablation.report.text import build_problem_rows, describe_graph, describe_method
from kg_pipeline.utils.formatting import Rows, TableFormat, escape_latex, escape_markdown, render_table

_LATEX_PREAMBLE_NOTE = r"% These tables need \usepackage{booktabs,graphicx}."
# \resizebox shrinks a table that is wider than the line.
_LATEX_TABLE_TEMPLATE = r"""\begin{table}
\centering\small
\caption{%(caption)s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}
\end{table}"""


def render_markdown_report(study: StudyResults) -> str:
    """Return the report's text and tables as Markdown.

    Args:
        study: A finished study.
    """
    blocks = [f"# {escape_markdown(study.manifest['title'])}", escape_markdown(describe_graph(study))]
    for section in build_sections(study):
        blocks.append(f"## {escape_markdown(section.title)}")
        blocks.append(escape_markdown(section.conclusion))
        blocks.append(escape_markdown(" ".join([f"{section.sample_description}.", *section.notes])))
        for title, rows in (section.tables | {"Settings": section.settings_rows}).items():
            if rows:
                blocks += [f"### {escape_markdown(title)}", _render_report_table(rows, "markdown")]
    problem_rows = build_problem_rows(study)
    if problem_rows:
        blocks += ["## Failures and warnings", _render_report_table(problem_rows, "markdown")]
    blocks += ["## Method", describe_method(study)]
    return "\n\n".join(blocks) + "\n"


def render_latex_report(study: StudyResults) -> str:
    r"""Return the report's tables as LaTeX, to `\input` into a paper.

    Args:
        study: A finished study.
    """
    graph_name = study.manifest["graph"]["name"]
    blocks = [_LATEX_PREAMBLE_NOTE]
    for section in build_sections(study):
        for title, rows in section.tables.items():
            caption = escape_latex(f"{section.title}: {title.lower()}, on {graph_name} ({section.sample_description}).")
            blocks.append(_LATEX_TABLE_TEMPLATE % {"caption": caption, "tabular": _render_report_table(rows, "latex")})
    return "\n\n".join(blocks) + "\n"


def _render_report_table(rows: Rows, table_format: TableFormat) -> str:
    return render_table(rows, table_format, numeric_columns=list(filter(is_numeric_column, rows[0])))
