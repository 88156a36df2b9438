"""The `Question` record, whose labels are not yet looked up in a graph, and its stored and printed forms."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.migrations import migrate_questions_table
from kg_pipeline.io.spreadsheets import encode_csv

TOPIC_TOKEN = "<e>"  # replaces the mention of the topic entity
INVERSE_PREFIX = "^"  # marks a relation that is followed from tail to head
MAX_QUESTION_LENGTH = 1_000  # characters
DEFAULT_SOURCE_NAME = "questions"  # for questions that come from no file

RelationLabelPath = tuple[str, ...]


class Question(NamedTuple):
    """A question and its annotations, as labels.

    Attributes:
        text: The question in natural language.
        answers: The ids or names of the gold answers.
        topic: The id or name of the topic entity, if it is annotated.
        paths: The gold relation paths from the topic. Each one counts as correct.
        candidate_paths: The paths to choose from, in relation detection data sets. They replace the graph.
        file: The name of the file that the question was read from.
        line: The one-based line or record number in `file`.
        is_generated: Whether a question generator wrote it.
    """

    text: str
    answers: tuple[str, ...] = ()
    topic: str | None = None
    paths: tuple[RelationLabelPath, ...] = ()
    candidate_paths: tuple[RelationLabelPath, ...] = ()
    file: str = DEFAULT_SOURCE_NAME
    line: int = 0
    is_generated: bool = False


QuestionSplits = dict[str, list[Question]]

# The stored column of each field of `Question`, in the order of the fields.
_PARQUET_SCHEMA = pl.Schema(
    {
        "text": pl.String(),
        "answers": pl.List(pl.String),
        "topic": pl.String(),
        "paths": pl.List(pl.List(pl.String)),
        "pool": pl.List(pl.List(pl.String)),
        "file": pl.String(),
        "line": pl.Int64(),
        "is_generated": pl.Boolean(),
    }
)

# The digest is stored in runs and hashed into the names of study jobs, so this format must never change.
_DIGEST_FORMAT = (
    "Question(text={0.text!a}, answers={0.answers!a}, topic={0.topic!a}, paths={0.paths!a}, "
    "pool={0.candidate_paths!a}, file='', line=0, is_generated=False)"
)


def save_splits(splits: QuestionSplits, directory: Path) -> None:
    """Save each split as a Parquet file.

    Args:
        splits: The questions by split name.
        directory: The directory to create for the files.
    """
    directory.mkdir()
    for split, questions in splits.items():
        pl.DataFrame(questions, _PARQUET_SCHEMA, orient="row").write_parquet(directory / f"{split}.parquet")


def load_split(directory: Path, split: str) -> list[Question]:
    """Load one split that `save_splits` wrote.

    Args:
        directory: The directory of the Parquet files.
        split: The name of the split.

    Returns:
        The questions in their stored order.

    Raises:
        CorruptFileError: If the file is missing or unreadable.
    """
    path = directory / f"{split}.parquet"
    with wrap_read_errors(path):
        table = migrate_questions_table(pl.read_parquet(path, glob=False))
        table = table.select(_PARQUET_SCHEMA.names()).cast(_PARQUET_SCHEMA)
    questions = []
    for text, answers, topic, paths, candidate_paths, file, line, is_generated in table.iter_rows():
        paths = tuple(map(tuple, paths))
        candidate_paths = tuple(map(tuple, candidate_paths))
        questions.append(Question(text, tuple(answers), topic, paths, candidate_paths, file, line, is_generated))
    return questions


def compute_splits_digest(splits: QuestionSplits) -> str:
    """Hash the content of the questions, ignoring their `file`, `line` and `is_generated`.

    Args:
        splits: The questions by split name. The order of splits and of questions matters.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    entries = []
    for split, questions in splits.items():
        formatted_questions = ", ".join(map(_DIGEST_FORMAT.format, questions))
        entries.append(f"{split!a}: [{formatted_questions}]")
    content = "{" + ", ".join(entries) + "}"
    return hashlib.sha256(content.encode()).hexdigest()


def format_skipped_csv(skipped: Mapping[str, Sequence[Question]]) -> bytes:
    """Format the questions that training skipped as a table.

    Args:
        skipped: The questions by the reason for skipping them.

    Returns:
        A CSV file with one row for each question, sorted by file and line.
    """
    rows = []
    for reason, questions in skipped.items():
        for question in questions:
            rows.append((question.file, question.line, reason, question.text, "|".join(question.answers)))
    return encode_csv(pl.DataFrame(sorted(rows), ["file", "line", "reason", "question", "answers"], orient="row"))


def format_question_locations(questions: Sequence[Question], max_count: int = 10) -> str:
    """Format the files and lines of questions for a message.

    Args:
        questions: The questions to locate.
        max_count: The number of questions to list. Any others are only counted.

    Returns:
        Text such as `train.tsv, lines 3, 8 and 20 more`.
    """
    lines_by_file = defaultdict(list)
    for question in questions[:max_count]:
        lines_by_file[question.file].append(str(question.line))
    locations = []
    for file, lines in lines_by_file.items():
        noun = "lines" if len(lines) > 1 else "line"
        locations.append(f"{file}, {noun} {', '.join(lines)}")
    unlisted_count = len(questions) - max_count
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    return "; ".join(locations) + suffix
