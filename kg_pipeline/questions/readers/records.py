"""Conversion of table rows and records, such as JSON objects and dictionaries, to questions."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import ColumnSelection
from kg_pipeline.io.spreadsheets import unescape_formulas
from kg_pipeline.io.tables.column_names import build_aliases
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.column_selection import select_columns
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.tables.table import Table, convert_cell
from kg_pipeline.questions.question import MAX_QUESTION_LENGTH, Question
from kg_pipeline.utils.labels import normalize_label

QUESTION_COLUMNS = ColumnSchema(
    {
        "question": build_aliases("question questions questiontext query text prompt")
        + build_aliases("问题 問題 質問 frage pregunta pergunta domanda"),
        "answers": build_aliases("answers answer answertext correctanswer response completion")
        + build_aliases("答案 回答 antwort réponse respuesta resposta risposta"),
    },
    header_keywords=("question", "问题"),
    optional_aliases={"topic": ("topic", "topicentity"), "path": ("path", "relationpath"), "made_by": ("madeby",)},
    selection_option="--question-columns (columns= in Python)",
    has_sentences=True,
    role_synonyms={"answer": "answers"},
)
_LIST_COLUMNS = ("answers", "path")
_GENERATOR_SOURCES = ("network", "examples", "words")  # the values that `qg generate` writes to the made_by column
_MAX_HEADING_WORDS = 2
_QUESTION_MARKER = re.compile(r"[?\uff1f]|.\[.+\]|\[.+\].")  # a question mark, or a bracketed topic with other text
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")  # two Chinese or Japanese characters count as one word
_STRING_LITERAL = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_LIST_LITERAL = re.compile(rf"\[(?:\s*(?:{_STRING_LITERAL.pattern}),?)+\s*\]")  # as pandas writes a list into a cell


def convert_table(table: Table, file_name: str, merge_answers: bool) -> list[Question]:
    """Convert the rows of a delimited table to questions.

    Args:
        table: A table that was read with `QUESTION_COLUMNS`.
        file_name: The value for each question's `file`.
        merge_answers: Whether rows that give one question different answers become one question.

    Returns:
        The questions, in the order of their rows.

    Raises:
        InputError: If the table has no recognized header, and its first column does not appear to hold questions.
    """
    rows = chain.from_iterable(unescape_formulas(batch).iter_rows(named=True) for batch in table.batches)
    first_rows = list(islice(rows, SAMPLE_LINES))
    if table.is_order_assumed:
        _validate_headerless_rows(first_rows, table.location_prefix)
    questions = [_convert_row(row, file_name, row["line"]) for row in chain(first_rows, rows)]
    # MetaQA has no header and lists each row's answers. Its equal questions are about different films of one title.
    has_answer_lists = table.is_order_assumed and any(len(question.answers) > 1 for question in questions)
    return _merge_answers(questions) if merge_answers and not has_answer_lists else questions


def convert_records(
    records: Iterable[tuple[int, Any]], file_name: str, selection: ColumnSelection | None, merge_answers: bool
) -> list[Question]:
    """Convert records to questions.

    Args:
        records: Pairs of a line number and a mapping, an array or a `Question`, which passes unchanged.
        file_name: The value for each question's `file`.
        selection: The user's selection of columns. Arrays require one.
        merge_answers: Whether records that give one question different answers become one question.

    Returns:
        The questions, in the order of their records.

    Raises:
        InputError: If a record lacks a column or has a nested value.
    """
    schema = select_columns(QUESTION_COLUMNS, selection)
    questions = []
    has_raw_records = False
    for line, record in records:
        if isinstance(record, Question):
            questions.append(record)
        else:
            questions.append(_convert_record(record, file_name, line, schema))
            has_raw_records = True
    return _merge_answers(questions) if merge_answers and has_raw_records else questions


def _merge_answers(questions: list[Question]) -> list[Question]:
    """Merge the rows that give one question different answers, as a table with one answer a row does.

    Rows are one question if their text, topic and path are equal. Rows that only repeat each other are kept.
    """
    groups = defaultdict(list)
    for index, question in enumerate(questions):
        groups[question.text, question.topic, question.paths].append(index)
    merged_questions: list[Question | None] = list(questions)
    for indices in groups.values():
        first_question = questions[indices[0]]
        answer_lists = [questions[index].answers for index in indices]
        if first_question.text and len(set(map(frozenset, answer_lists))) > 1:
            for index in indices:
                merged_questions[index] = None
            answers = dict.fromkeys(chain.from_iterable(answer_lists))
            merged_questions[indices[0]] = first_question._replace(answers=tuple(answers))
    return list(filter(None, merged_questions))


def _validate_headerless_rows(rows: list[dict[str, Any]], location_prefix: str) -> None:
    """Refuse rows whose text suggests that the columns are swapped, or that the first row is an unknown header."""
    location = f"{location_prefix} {rows[0]['line']}"
    question_cells = [row["question"][:MAX_QUESTION_LENGTH] for row in rows]
    answer_cells = [row["answers"][:MAX_QUESTION_LENGTH] for row in rows]
    marked_answer_count = len(list(filter(_QUESTION_MARKER.search, answer_cells)))
    if marked_answer_count > len(rows) / 2 and not any(map(_QUESTION_MARKER.search, question_cells)):
        raise InputError(
            f"{location}: the second column, which is for answers, seems to hold the questions. "
            f"Add a header that names the columns {QUESTION_COLUMNS}, and quote questions that contain commas. "
            f"Or {QUESTION_COLUMNS.selection_hint}."
        )
    first_cell, *other_cells = question_cells
    if not _is_question_like(first_cell) and sum(map(_is_question_like, other_cells)) > len(other_cells) / 2:
        raise InputError(
            f"{location}: this may be a header or a title, as {first_cell!r:.80} is unlike the questions below. "
            f"If so, replace it with the header {QUESTION_COLUMNS}; if it is a question, put that header above it. "
            f"Or {QUESTION_COLUMNS.selection_hint}."
        )


def _is_question_like(text: str) -> bool:
    return len(_WORD.findall(text)) > _MAX_HEADING_WORDS or bool(_QUESTION_MARKER.search(text))


def _convert_record(record: Any, file_name: str, line: int, schema: ColumnSchema) -> Question:
    if isinstance(record, list | tuple):
        record = {f"column {number}": cell for number, cell in enumerate(record, 1)}
    keys = list(map(str, record)) if isinstance(record, Mapping) else []
    if schema.selection:
        column_indices = schema.locate_selection(keys)
    else:
        header = schema.match_header(keys)
        column_indices = header.column_indices if header and header.is_certain else None
    if column_indices is None:
        raise InputError(
            f"{file_name}, line {line}: found {record!r:.80}. "
            f"Give an object with the keys {schema}, or {schema.selection_hint}."
        )
    schema.validate_unique_names(f"{file_name}, line {line}", keys, column_indices)
    cells = list(record.values())
    return _convert_row({column: cells[index] for column, index in column_indices.items()}, file_name, line)


def _convert_row(row: Mapping[str, Any], file_name: str, line: int) -> Question:
    for column, cell in row.items():
        values = cell if _is_collection(cell) and column in _LIST_COLUMNS else [cell]
        if isinstance(cell, Mapping) or any(map(_is_collection, values)):
            raise InputError(
                f"{file_name}, line {line}: {column} is {cell!r:.80}. Give plain text, or for answers a list of it."
            )
    path = _parse_labels(row.get("path"))
    return Question(
        text=normalize_label(convert_cell(row["question"])),
        answers=tuple(dict.fromkeys(_parse_labels(row["answers"]))),
        topic=normalize_label(convert_cell(row.get("topic"))) or None,
        paths=(path,) if path else (),
        file=file_name,
        line=line,
        is_generated=convert_cell(row.get("made_by")) in _GENERATOR_SOURCES,
    )


def _parse_labels(cell: Any) -> tuple[str, ...]:
    """Return the non-empty labels in a list, in a list literal, or in text that joins them by `|`."""
    if isinstance(cell, str) and _LIST_LITERAL.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            cell = [ast.literal_eval(literal) for literal in _STRING_LITERAL.findall(cell)]
    texts = map(convert_cell, cell) if _is_collection(cell) else convert_cell(cell).split("|")
    return tuple(filter(None, map(normalize_label, texts)))


def _is_collection(cell: Any) -> bool:
    return not isinstance(cell, str) and isinstance(cell, Iterable)
