"""Saving a study's report in every format."""

from kg_pipeline.ablation.analysis.results import StudyResults
from kg_pipeline.ablation.report.documents import render_latex_report, render_markdown_report
from kg_pipeline.ablation.report.page import render_html_report
from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.file_names import LATEX_REPORT_FILE, MARKDOWN_REPORT_FILE, RESULTS_TABLE_FILE, SUMMARY_TABLE_FILE
from kg_pipeline.io.spreadsheets import encode_csv


def save_report(study: StudyResults) -> None:
    """Write the report's files. The HTML page is written last, so the others are up to date whenever it exists.

    Args:
        study: A finished study, in whose directory the files are written.
    """
    save_bytes(study.path / RESULTS_TABLE_FILE, encode_csv(study.results))
    save_bytes(study.path / SUMMARY_TABLE_FILE, encode_csv(study.summary))
    save_bytes(study.path / MARKDOWN_REPORT_FILE, render_markdown_report(study).encode())
    save_bytes(study.path / LATEX_REPORT_FILE, render_latex_report(study).encode())
    save_bytes(study.report, render_html_report(study).encode())
