"""The tables and notes that present an evaluation in a terminal or a notebook."""

from collections.abc import Mapping
from typing import Any

from kg_pipeline.io.migrations import migrate_qg_test_summary
from kg_pipeline.qg.data.examples import describe_skip_reason
from kg_pipeline.utils.formatting import Rows, format_count

# The row titles of stored keys. Any other key is shown as words.
_ROW_TITLES = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "individual_1": "Individual 1-gram",
    "individual_2": "Individual 2-gram",
    "individual_3": "Individual 3-gram",
    "individual_4": "Individual 4-gram",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "gives_away": "answer leakage",
    "topic has no other fact": "topic has no other triple",
    "topic has 1 to 9": "topic has 1 to 9 other triples",
    "topic has 10 or more": "topic has 10 or more other triples",
}
_TOKENIZATION_DESCRIPTIONS = {
    "latin": "runs of letters and digits",
    "multilingual": "words with their combining marks, or characters in scripts without spaces",
}


def build_report_tables(summary: Mapping[str, Any], digits: int = 1) -> list[Rows]:
    """Tabulate an evaluation in percentage points, as the literature does.

    Args:
        summary: A result of `QGEvaluation.summary`, or the `test` entry of a run's results.
        digits: The number of decimal places.

    Returns:
        The tables of overlap metrics, of groups and of diversity metrics. No table if nothing was evaluated.
    """
    if not summary["metrics"]:
        return []

    def format_points(value: float | None) -> str | None:
        return None if value is None else f"{100 * value:.{digits}f}"

    def format_interval(bounds: list[float], sign: str = "") -> str:
        return " to ".join(f"{100 * bound:{sign}.{digits}f}" for bound in bounds)

    overlap_rows = [
        {
            summary["split"]: _get_row_title(metric),
            "model": format_points(value),
            "95% CI": format_interval(summary["intervals"][metric]),
            "template": format_points(summary["template"][metric]),
            "difference CI": format_interval(summary["lead_intervals"][metric], sign="+"),
        }
        for metric, value in summary["metrics"].items()
    ]
    group_rows = [
        {
            "group": _get_row_title(group["group"]),
            "questions": group["questions"],
            "BLEU-4": format_points(group["bleu_4"]),
            "template": format_points(group["template_bleu_4"]),
        }
        for group in summary["groups"]
    ]
    diversity_rows = []
    for metric in summary["variety"]["model"]:
        cells = {system: format_points(values[metric]) for system, values in summary["variety"].items()}
        diversity_rows.append({"diversity (%)": _get_row_title(metric), **cells})
    return [overlap_rows, group_rows, diversity_rows]


def build_report_notes(summary: Mapping[str, Any]) -> list[str]:
    """Describe the protocol and the skipped questions.

    Args:
        summary: A result of `QGEvaluation.summary`, or the `test` entry of a run's results.

    Returns:
        Sentences to show beside the tables.
    """
    skip_notes = [
        f"Skipped {count:,} because {describe_skip_reason(reason)}." for reason, count in summary["left_out"].items()
    ]
    if not summary["questions"]:
        return ["There are no test questions to evaluate on.", *skip_notes]
    references = format_count(summary["questions"], "reference question")
    tokenization = migrate_qg_test_summary(summary)["tokenization"]
    description = _TOKENIZATION_DESCRIPTIONS[tokenization]
    return [
        f"Compared with {references}, using the {tokenization} tokenization (lowercase {description}).",
        *skip_notes,
    ]


def _get_row_title(key: str) -> str:
    return _ROW_TITLES.get(key, key.replace("_", " "))
