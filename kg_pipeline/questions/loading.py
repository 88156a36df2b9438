"""Loading questions from any supported source."""

import logging
from collections.abc import Iterable, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.downloads import fetch_dataset
from kg_pipeline.io.input_file import ColumnSelection, InputFile, list_input_files
from kg_pipeline.io.split_files import SPLITS, find_split_files, group_files_by_split
from kg_pipeline.io.tables.column_names import make_names_unique
from kg_pipeline.io.tables.delimited import DELIMITED_SUFFIXES
from kg_pipeline.io.tables.frames import PARQUET_SUFFIXES
from kg_pipeline.io.tables.json_records import JSON_SUFFIXES
from kg_pipeline.io.tables.table import validate_label
from kg_pipeline.io.tables.workbooks import WORKBOOK_SUFFIXES
from kg_pipeline.io.text_files import strip_compression_suffix
from kg_pipeline.kb.datasets import SAMPLE_DIRECTORY, build_simplequestions_archive
from kg_pipeline.questions.question import DEFAULT_SOURCE_NAME, MAX_QUESTION_LENGTH, Question, QuestionSplits
from kg_pipeline.questions.readers.files import read_question_file
from kg_pipeline.questions.readers.records import QUESTION_COLUMNS, convert_records
from kg_pipeline.questions.splits import split_questions

logger = logging.getLogger(__name__)

_QUESTION_SUFFIXES = (*DELIMITED_SUFFIXES, *PARQUET_SUFFIXES, *JSON_SUFFIXES, ".withpool")
_SIMPLEQUESTIONS_ARCHIVE = build_simplequestions_archive(*(f"annotated_fb_data_{split}.txt" for split in SPLITS))
_BUNDLED_GRAPH_FILES = ("graph.txt", "kb.txt", "../kb.txt")


def read_questions(
    source: Any,
    *,
    valid: Any = None,
    test: Any = None,
    columns: ColumnSelection | None = None,
    encoding: str | None = None,
    worksheet: str | None = None,
) -> QuestionSplits:
    """Read questions as `train`, `valid` and `test`. A split that is not provided takes a tenth of train.

    Args:
        source: A file, a directory of splits, "sample", "simplequestions", or a list or glob pattern of these; a polars
            or pandas frame, or dictionaries. Or a result of this function, in which a split may be empty.
        valid: The validation questions, which override those of `source`.
        test: The test questions, likewise.
        columns: The `question`, `answers`, `topic` and `path` columns, in any form that `load` takes.
        encoding: The encoding of text files that are not UTF-8 or UTF-16, such as "gbk".
        worksheet: The worksheet to read from a workbook that has several.

    Returns:
        The questions of each split.

    Raises:
        InputError: If a source is missing or malformed. The message names the file and the line.
    """
    options: dict[str, Any] = {"columns": columns, "encoding": encoding, "worksheet": worksheet}
    overrides = {split: value for split, value in {"valid": valid, "test": test}.items() if value is not None}
    if isinstance(source, Mapping) and source.keys() == set(SPLITS):
        return _read_explicit_splits(dict(source) | overrides, options)

    files = list_input_files(source, **options)
    sources: dict[str, Any] = _group_sources_by_split(files) if files else {"train": source}
    sources |= overrides
    train, in_file_order = _read_source(sources.pop("train"), options)
    splits = {split: read_question_list(split_source, **options) for split, split_source in sources.items()}
    missing_splits = [split for split in ("valid", "test") if split not in splits]
    splits |= split_questions(train, missing_splits, in_file_order)
    return {split: splits[split] for split in SPLITS}


def read_question_list(source: Any, *, merge_answers: bool = True, **options: Any) -> list[Question]:
    """Read all the questions of some files or of one object, without splitting them.

    Args:
        source: As for `read_questions`, but no directory.
        merge_answers: Whether rows that give one question different answers become one question.
        options: The reading options of an `InputFile`.

    Returns:
        The questions, in the order of their rows.

    Raises:
        InputError: If the source is missing, malformed or empty.
    """
    questions, _ = _read_source(source, options, merge_answers)
    return questions


def get_question_set_name(source: Any) -> str:
    """Return the stem of a source's first file, or a default name if it has no file.

    Args:
        source: As for `read_questions`.
    """
    files = list_input_files(source)
    return strip_compression_suffix(files[0].path.resolve()).stem if files else DEFAULT_SOURCE_NAME


def find_bundled_graph(source: Any) -> PathLike[str] | str | None:
    """Find the graph that is distributed with a question set.

    Args:
        source: As for `read_questions`.

    Returns:
        A source for `load`: the name of a known graph, or a file beside the questions. None if there is neither.
    """
    files = list_input_files(source)
    if not files:
        return None
    file = files[0]
    path = _resolve_path(file)
    if not file.path.exists():  # the name of a known question set
        return "sample" if path.parent == SAMPLE_DIRECTORY else "fb2m"
    directory = path if path.is_dir() else path.parent
    for name in _BUNDLED_GRAPH_FILES:
        graph_path = directory / name
        if graph_path.is_file():
            return InputFile(str(graph_path), encoding=file.encoding) if file.encoding else graph_path
    return None


def _read_explicit_splits(sources: Mapping[str, Any], options: Mapping[str, Any]) -> QuestionSplits:
    """Read one source for each split. An empty list stays empty."""
    splits = {}
    for split in SPLITS:
        is_empty = isinstance(sources[split], list) and not sources[split]
        splits[split] = [] if is_empty else read_question_list(sources[split], **options)
    return splits


def _resolve_path(file: InputFile) -> Path:
    """Return the existing path of a file, a directory or a known question set, which is downloaded if necessary."""
    name = str(file).lower()
    if name and file.path.exists():
        return file.path
    if name == "sample":
        return SAMPLE_DIRECTORY / "questions"
    if name == "simplequestions":
        return fetch_dataset(name, _SIMPLEQUESTIONS_ARCHIVE)
    raise InputError(f"There is no file, directory or known question set {str(file)!r}. Check the path.")


def _group_sources_by_split(sources: list[InputFile]) -> dict[str, list[InputFile]]:
    resolved_sources = [source.with_path(_resolve_path(source)) for source in sources]
    files_by_split: dict[str, list[InputFile]] = {}
    for group in group_files_by_split(resolved_sources, _list_split_files):
        for split, file in group.items():
            files_by_split.setdefault(split, []).append(file)
    return files_by_split


def _list_split_files(path: Path) -> dict[str, Path]:
    """Return the file of each split in a directory. A single file is the training split."""
    if not path.is_dir():
        return {"train": path}
    workbooks = find_split_files(path, WORKBOOK_SUFFIXES)
    files_by_split = {}
    for split, text_files in find_split_files(path, _QUESTION_SUFFIXES).items():
        files = text_files or workbooks[split]  # a text file takes precedence over the workbook it was exported from
        if len(files) > 1:
            raise InputError(f"{path} has more than one {split} file: {files[0].name}, {files[1].name}. Keep one.")
        if files:
            files_by_split[split] = files[0]
    if "train" not in files_by_split:
        raise InputError(f"{path} has no train file. Add one, such as train.csv, or give a file's path.")
    return files_by_split


def _read_source(source: Any, options: Mapping[str, Any], merge_answers: bool = True) -> tuple[list[Question], bool]:
    """Return the validated questions, and whether their format is split in file order."""
    files = list_input_files(source, **options)
    if not files:
        records = enumerate(_extract_records(source), 1)
        questions = convert_records(records, DEFAULT_SOURCE_NAME, options.get("columns"), merge_answers)
        return _collect_valid_questions(questions, None), False
    questions = []
    in_file_order = len(files) == 1
    for file in files:
        if _resolve_path(file).is_dir():
            raise InputError(f"{file} is a directory. Give the question files to use.")
        file_questions, is_ordered_format = read_question_file(file, merge_answers)
        questions += _collect_valid_questions(file_questions, file.path)
        in_file_order &= is_ordered_format
    return questions, in_file_order


def _extract_records(source: Any) -> Iterable[Any]:
    if hasattr(source, "to_dicts"):  # polars
        return source.to_dicts()
    if hasattr(source, "to_dict"):  # pandas
        return source.set_axis(make_names_unique(source.columns), axis="columns").to_dict("records")
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"{source!r:.80} holds no questions. Give a file, a frame or a list of dictionaries.")
    return source


def _collect_valid_questions(parsed_questions: Iterable[Question], path: Path | None) -> list[Question]:
    """Validate each question as it is parsed, and refuse an empty source."""
    questions = []
    for question in parsed_questions:
        _validate_question(question, f"{path or question.file}, line {question.line}")
        questions.append(question)
    if not questions:
        raise InputError(f"{path or 'The source'} holds no questions. Give rows of {QUESTION_COLUMNS}.")
    if all(question.text.startswith('"') and question.text.endswith('"') for question in questions):
        logger.warning(
            f"{questions[0].file}: every question is in quotes. "
            "Quotes are removed only from comma-separated and semicolon-separated files."
        )
    return questions


def _validate_question(question: Question, location: str) -> None:
    if len(question.text) > MAX_QUESTION_LENGTH:
        raise InputError(
            f"{location}: the question is longer than the limit of {MAX_QUESTION_LENGTH:,} characters. Shorten it."
        )
    validate_label(location, "question", question.text)
    validate_label(location, "topic", question.topic or "")
    for answer in question.answers:
        validate_label(location, "answer", answer)
    for relation in chain.from_iterable(question.paths):
        validate_label(location, "relation", relation)
