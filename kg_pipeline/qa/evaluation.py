"""Evaluation of a question-answering model: the table of predictions and its summary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.output_paths import OutputKind, validate_output_path
from kg_pipeline.io.spreadsheets import TABLE_SUFFIXES, encode_table, is_unedited_table
from kg_pipeline.qa.data.examples import QAExample
from kg_pipeline.qa.error_analysis import ERROR_TYPES, classify_error
from kg_pipeline.qa.metrics import METRICS, compute_example_metrics
from kg_pipeline.qa.pipeline import Prediction, QAPipeline
from kg_pipeline.qa.search.beam_search import NULL_HYPOTHESIS
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.relation_paths import decode_relation_path
from kg_pipeline.utils.forking import guard_class
from kg_pipeline.utils.formatting import Rows, render_html_summary

_MAX_LISTED_ANSWERS = 100
_PREDICTIONS_SCHEMA = pl.Schema(
    {
        "file": pl.String(),
        "line": pl.Int64(),
        "question": pl.String(),
        "topic": pl.String(),
        "path": pl.List(pl.String),
        "answers": pl.List(pl.String),
        "answer_names": pl.List(pl.String),
        "answer_count": pl.Int64(),
        "predicted": pl.Boolean(),
        "cut_short": pl.Boolean(),
        "confidence": pl.Float64(),
        "candidates": pl.Int64(),
        "right_topic": pl.String(),
        "right_path": pl.List(pl.String),
        "right_answers": pl.List(pl.String),
        "right_answer_in_graph": pl.Boolean(),
        **dict.fromkeys(METRICS, pl.Float64()),
        "error": pl.String(),
    }
)
PREDICTIONS_OUTPUT = OutputKind(
    "predictions", TABLE_SUFFIXES, lambda path: is_unedited_table(path, _PREDICTIONS_SCHEMA)
)


@guard_class
@dataclass(frozen=True)
class QAEvaluation:
    """The result of `QARun.evaluate`. Every question counts, whether or not its topic was found.

    Attributes:
        split: The name of the split or file that was evaluated.
        predictions: One row for each question, with its prediction, annotations, metrics and error type.
        input_paths: The files that the evaluation read, which `save` never replaces.
    """

    split: str
    predictions: pl.DataFrame = field(repr=False)
    input_paths: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    @property
    def metrics(self) -> dict[str, float]:
        """The means of `path_accuracy`, `hits_at_1` and `f1`, each over the questions that are annotated for it."""
        means = self.predictions.select(METRICS).mean().row(0, named=True)
        return {name: mean for name, mean in means.items() if mean is not None}

    @property
    def errors(self) -> dict[str, int]:
        """The number of incorrect predictions of each error type."""
        counts = Counter(self.predictions["error"])
        return {error_type: counts[error_type] for error_type in ERROR_TYPES}

    def summary(self) -> dict[str, Any]:
        """Return the metrics and counts, without the predictions, as JSON-serializable values."""
        predictions = self.predictions
        return {
            "split": self.split,
            "questions": len(predictions),
            "metrics": self.metrics,
            "out_of": {name: predictions[name].count() for name in self.metrics},
            "errors": self.errors,
            "candidates_per_question": predictions["candidates"].mean(),
            "predicted": predictions["predicted"].sum(),
            "unknown_answers": (~predictions["right_answer_in_graph"]).sum(),
            "cut_short": predictions["cut_short"].sum(),
        }

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write every prediction.

        Args:
            path: A .jsonl, .csv or .tsv file. Earlier predictions there are replaced.
            overwrite: Also replace any other file, unless it is an input or belongs to a run or a study.

        Returns:
            The path that was written.

        Raises:
            InputError: If `path` has another suffix, or is a file that must not be replaced.
        """
        path = validate_output_path(path, PREDICTIONS_OUTPUT, overwrite, self.input_paths)
        return save_bytes(path, encode_table(self.predictions, path.suffix.lower()))

    def _repr_html_(self) -> str:
        summary = self.summary()
        return render_html_summary("Evaluation", " ".join(build_summary_notes(summary)), *build_summary_tables(summary))


def build_summary_tables(summary: dict[str, Any]) -> list[Rows]:
    """Arrange an evaluation's summary for display.

    Args:
        summary: A result of `QAEvaluation.summary`.

    Returns:
        The table of metrics and, if any prediction is incorrect, that of errors. No table if there were no questions.
    """
    if not summary["questions"]:
        return []
    metric_rows = [{"split": summary["split"], "questions": summary["questions"], **summary["metrics"]}]
    error_rows = []
    for error_type, count in summary["errors"].items():
        if count:
            error_rows.append({"error": error_type.replace("_", " "), "questions": count})
    return [metric_rows, error_rows] if error_rows else [metric_rows]


def build_summary_notes(summary: dict[str, Any]) -> list[str]:
    """Describe the counts that qualify an evaluation's metrics.

    Args:
        summary: A result of `QAEvaluation.summary`.

    Returns:
        One sentence for each count that applies.
    """
    if not summary["questions"]:
        return ["No questions were held out, so there are no metrics."]
    notes = [f"Scored {summary['candidates_per_question']:,.1f} candidates per question."]
    for name, count in summary["out_of"].items():
        if count < summary["questions"]:
            notes.append(f"{name} is out of {count:,}: the other questions are not annotated for it.")
    if summary["unknown_answers"]:
        notes.append(f"Questions with no gold answer in the graph: {summary['unknown_answers']:,}.")
    if summary["predicted"]:
        notes.append(f"Answers that depend on triples that the embeddings predicted: {summary['predicted']:,}.")
    if summary["cut_short"]:
        notes.append(f"Paths that did not stop, and were truncated at max_hops: {summary['cut_short']:,}.")
    return notes


def evaluate_examples(
    pipeline: QAPipeline,
    examples: Sequence[QAExample],
    settings: QASettings,
    split: str,
    ignore_topic_labels: bool = False,
) -> QAEvaluation:
    """Answer annotated examples, and classify the errors.

    Args:
        pipeline: The model to evaluate.
        examples: The questions, grounded in the pipeline's graph.
        settings: The search settings.
        split: The name to report for the examples.
        ignore_topic_labels: Whether to apply entity linking to every example.

    Returns:
        The evaluation, with one row of predictions for each example.
    """
    rows = []
    for prediction in pipeline.predict_examples(examples, settings, ignore_topic_labels):
        metrics = compute_example_metrics(prediction)
        is_correct = metrics.get("path_accuracy", metrics.get("hits_at_1"))
        error_type = None if is_correct else classify_error(pipeline, prediction, settings)
        rows.append(_build_prediction_row(pipeline, prediction) | metrics | {"error": error_type})
    return QAEvaluation(split, pl.DataFrame(rows, _PREDICTIONS_SCHEMA))


def _build_prediction_row(pipeline: QAPipeline, prediction: Prediction) -> dict[str, Any]:
    """Return the columns of `_PREDICTIONS_SCHEMA` except the metrics and the error type."""
    kb = pipeline.kb
    question = prediction.example.question
    hypothesis = prediction.hypothesis
    entities, _ = hypothesis.rank_answers()
    has_only_paths = question.paths and not question.answers
    row: dict[str, Any] = {
        "file": question.file,
        "line": question.line,
        "question": question.text,
        "topic": kb.entities["id"][prediction.topic] if kb and prediction.topic is not None else None,
        "path": decode_relation_path(pipeline.relations, hypothesis.path),
        "answers": [],
        "answer_names": [],
        "answer_count": len(entities),
        "predicted": bool(hypothesis.penalty and len(entities)),
        "cut_short": hypothesis.is_truncated,
        "confidence": None if hypothesis is NULL_HYPOTHESIS else float(np.exp(hypothesis.log_probability)),
        "candidates": prediction.candidate_count,
        "right_topic": question.topic,
        "right_path": question.paths[0] if question.paths else None,
        "right_answers": question.answers,
        "right_answer_in_graph": None if has_only_paths else len(prediction.example.answer_entities) > 0,
    }
    if kb and len(entities):
        listed_answers = kb.entities.select("id", "name")[entities[:_MAX_LISTED_ANSWERS]]
        row["answers"] = listed_answers["id"].to_list()
        row["answer_names"] = listed_answers["name"].to_list()
    return row
