"""The result of an evaluation, and the files that it can be saved as."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from embeddings.utils.errors import validate_integer
from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.output_paths import OutputKind, validate_output_path
from kg_pipeline.io.spreadsheets import TABLE_SUFFIXES, encode_csv, encode_table
from kg_pipeline.qg.evaluation.report import build_report_notes, build_report_tables
from kg_pipeline.qg.evaluation.tokenization import Tokenization
from kg_pipeline.utils.forking import guard_class
from kg_pipeline.utils.formatting import format_count, render_html_summary

HEADLINE_METRICS = ("bleu_4", "rouge_l")
_SUMMARY_FIELDS = (
    "split",
    "questions",
    "left_out",
    "metrics",
    "intervals",
    "template",
    "lead_intervals",
    "variety",
    "groups",
)
# Users edit predictions and fill in sheets, so replacing either always needs `overwrite`.
PREDICTIONS_OUTPUT = OutputKind("predictions")
_SHEET_OUTPUT = OutputKind("a rating sheet", (".csv",))
_SHEET_CONTEXT_COLUMNS = ("topic_name", "relation", "answer_name", "reference")
_SHEET_RATING_COLUMNS = ("asks_for_the_fact", "nearly_the_reference", "adds_description")


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class QGEvaluation:
    """The scores of generated questions against references. Each score is a fraction, which docs/qg.md defines.

    Attributes:
        split: The name of the split or of the question set.
        questions: The number of questions that were scored.
        left_out: The number of rows that ask for no single triple of the graph, by reason.
        metrics: `bleu_1` to `bleu_4`, `individual_1` to `individual_4`, `rouge_l`, and `meteor` if it was requested.
        intervals: Each metric's 95% bootstrap confidence interval.
        template: The same metrics for the template baseline.
        lead_intervals: The 95% paired bootstrap interval of each metric's difference from the template baseline.
        variety: Diversity metrics of the `model`, the `template` baseline and the `references`.
        groups: BLEU-4 and ROUGE-L by the topic's degree, and by whether the relation has training examples.
        predictions: One row for each input row, in the same order.
        tokenization: How both sides were tokenized: `latin` or `multilingual`.
        input_paths: The files that it was computed from, which `save` and `save_sheet` never replace.
    """

    split: str
    questions: int
    left_out: dict[str, int]
    metrics: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    template: dict[str, float] = field(default_factory=dict)
    lead_intervals: dict[str, list[float]] = field(default_factory=dict)
    variety: dict[str, dict[str, float | None]] = field(default_factory=dict)
    groups: list[dict[str, Any]] = field(default_factory=list)
    predictions: pl.DataFrame = field(default_factory=pl.DataFrame)
    tokenization: Tokenization = "latin"
    input_paths: tuple[Path, ...] = ()

    def summary(self) -> dict[str, Any]:
        """Return the JSON object of metrics.json and `--json`. It has `tokenization` unless that is `latin`."""
        content = {name: getattr(self, name) for name in _SUMMARY_FIELDS}
        if self.tokenization != "latin":
            content["tokenization"] = self.tokenization
        return content

    def __repr__(self) -> str:
        scores = "".join(f", {name} {self.metrics[name]:.3f}" for name in HEADLINE_METRICS if self.metrics)
        return f"<QGEvaluation {self.split}: {format_count(self.questions, 'question')}{scores}>"

    def _repr_html_(self) -> str:
        summary = self.summary()
        return render_html_summary(self.split, " ".join(build_report_notes(summary)), *build_report_tables(summary))

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write one question per line, with an empty line for a skipped row.

        Args:
            path: The file. One that ends in .jsonl, .csv or .tsv gets all columns of `predictions`.
            overwrite: Replace an existing file, unless it is an input or belongs to a run or a study.

        Returns:
            The path that was written.

        Raises:
            InputError: If `path` may not be written.
        """
        path = validate_output_path(path, PREDICTIONS_OUTPUT, overwrite, self.input_paths)
        suffix = path.suffix.lower()
        if suffix in TABLE_SUFFIXES:
            return save_bytes(path, encode_table(self.predictions, suffix))
        return save_bytes(path, "".join(f"{text or ''}\n" for text in self.predictions["question"]).encode())

    def save_sheet(self, path: str | PathLike[str], size: int = 300, overwrite: bool = False) -> Path:
        """Write a CSV sheet for blind human evaluation, with the model's and the baseline's questions shuffled.

        NAME.key.csv has the system of each item, and must be withheld from the raters.

        Args:
            path: A .csv file.
            size: The maximum number of triples. Each has two items.
            overwrite: Replace an existing sheet and key, unless one is an input or belongs to a run or a study.

        Returns:
            The sheet's path.

        Raises:
            InputError: If `size` is not positive, or a file may not be written.
        """
        sheet_path, key_path = validate_sheet_paths(path, overwrite, self.input_paths)
        scored_rows = self.predictions.drop_nulls("question")
        sample_size = min(validate_integer("size", size, 1), len(scored_rows))
        items = (
            scored_rows.sample(sample_size, seed=0)
            .rename({"question": "model"})
            .unpivot(
                ["model", "template"],
                index=["line", *_SHEET_CONTEXT_COLUMNS],
                variable_name="by",
                value_name="question",
            )
            .sample(fraction=1, shuffle=True, seed=0)
            .with_row_index("item", 1)
        )
        empty_ratings = dict.fromkeys(_SHEET_RATING_COLUMNS, pl.lit(None, pl.String))
        sheet = items.select("item", *_SHEET_CONTEXT_COLUMNS, "question", **empty_ratings)
        save_bytes(key_path, encode_csv(items.select("item", "line", "by")))
        return save_bytes(sheet_path, encode_csv(sheet))


def validate_sheet_paths(path: str | PathLike[str], overwrite: bool, input_paths: Sequence[Path]) -> tuple[Path, Path]:
    """Check that a rating sheet and its key file may be written.

    Args:
        path: The sheet.
        overwrite: Whether existing files may be replaced.
        input_paths: Files that must never be replaced.

    Returns:
        The expanded paths of the sheet and of the key file.

    Raises:
        InputError: If `validate_output_path` rejects either.
    """
    sheet_path = validate_output_path(path, _SHEET_OUTPUT, overwrite, input_paths)
    key_path = validate_output_path(sheet_path.with_suffix(".key.csv"), _SHEET_OUTPUT, overwrite, input_paths)
    return sheet_path, key_path
