"""Parsers for published question sets: PathQuestion, Grid World, SimpleQuestions, WebQSP and relation detection."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_names import is_plausible_column_name
from kg_pipeline.io.tables.csv_tokenizer import RowSample, tokenize_blocks
from kg_pipeline.io.tables.dialect import MAX_TITLE_LINES, is_title, warn_about_skipped_title
from kg_pipeline.io.text_files import read_nonblank_lines
from kg_pipeline.kb import freebase
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA
from kg_pipeline.questions.question import TOPIC_TOKEN, Question, RelationLabelPath
from kg_pipeline.questions.readers.records import QUESTION_COLUMNS
from kg_pipeline.utils.labels import normalize_label

_UNNAMED_RELATION = "?"  # a blank line in a relation list is still a candidate

MatchedRows = Iterator[tuple[int, tuple[str, ...]]]  # the line number and the pattern's groups


class LineFormat(NamedTuple):
    """A format with one question on each line.

    Attributes:
        pattern: Matches a line whose cells are joined by tabs, with one group for each field.
        parse_rows: Converts the matched rows of the file at a path to questions.
        is_split_in_file_order: Whether published results hold out the last lines instead of a random sample.
    """

    pattern: re.Pattern[str]
    parse_rows: Callable[[Path, MatchedRows], Iterator[Question]]
    is_split_in_file_order: bool = False


def detect_line_format(sample: RowSample) -> LineFormat | None:
    """Return the first format that matches most rows of a sample, or None.

    Args:
        sample: The cells of a file's first lines, by line number.
    """
    rows = [_join_cells(cells) if len(cells) > 1 else "" for cells in sample.values() if not is_title(cells)]
    headers = map(QUESTION_COLUMNS.match_header, sample.values())
    has_header = any(header and header.is_certain for header in headers)
    # A recognized header defines the columns, but PathQuestion's cells have no other interpretation.
    for line_format in [_PATH_QUESTION] if has_header else _LINE_FORMATS:
        match_count = sum(1 for row in rows if line_format.pattern.fullmatch(row))
        if match_count > len(rows) / 2:
            return line_format
    return None


def match_rows(
    pattern: re.Pattern[str], path: Path, blocks: Iterable[pl.DataFrame], delimiter: str, sample: RowSample
) -> MatchedRows:
    """Split the lines of a file into fields, skipping any title and header.

    Args:
        pattern: The pattern of the file's `LineFormat`.
        path: The file's path.
        blocks: Its lines, as frames with the columns `line` and `text`.
        delimiter: The delimiter of its cells.
        sample: The cells of its first lines, by line number.

    Yields:
        The number and the normalized fields of each line.

    Raises:
        InputError: At a line that does not match `pattern`.
    """
    first_data_line = next(
        line for index, line in enumerate(sample) if index > MAX_TITLE_LINES or not _is_preamble(sample[line])
    )
    warn_about_skipped_title(f"{path}, line", sample, first_data_line)
    data_blocks = (block.filter(pl.col("line") >= first_data_line) for block in blocks)
    for block in tokenize_blocks(data_blocks, delimiter):
        for line, text, cells in block.iter_rows():
            row = _join_cells(cells or [text])
            if match := pattern.fullmatch(row):
                yield line, tuple(map(normalize_label, match.groups()))
            elif row:
                raise InputError(
                    f"{path}, line {line}: {text[:80]!r} is unlike the other lines. Correct it, or delete it."
                )


def parse_webqsp(path: Path, entries: Any) -> Iterator[Question]:
    """Parse WebQSP's JSON format.

    Args:
        path: The file's path.
        entries: The value of its `Questions` key.

    Yields:
        One question for each entry, whose `line` is the entry's number.

    Raises:
        InputError: If an entry lacks a key or has a value of the wrong type.
    """
    try:
        for entry_number, entry in enumerate(entries, 1):
            yield _parse_webqsp_entry(entry, path.name, entry_number)
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} is not in WebQSP's format ({error!r}). Restore it from a copy.") from error


def _parse_webqsp_entry(entry: Any, file_name: str, entry_number: int) -> Question:
    """Take the topic of the first parse that has a path, and the paths and answers of all parses with that topic."""
    parses = sorted(entry["Parses"], key=lambda parse: not parse["InferentialChain"])
    text = entry["ProcessedQuestion"]
    topic = parses[0]["TopicEntityMid"]
    if mention := parses[0]["PotentialTopicEntityMention"]:
        text = text.replace(mention, f"[{mention}]", 1)
    parses = [parse for parse in parses if parse["TopicEntityMid"] == topic]
    paths = dict.fromkeys(tuple(parse["InferentialChain"]) for parse in parses if parse["InferentialChain"])
    answer_records = chain.from_iterable(parse["Answers"] for parse in parses)
    answers = dict.fromkeys(record["AnswerArgument"] for record in answer_records)
    return Question(text, tuple(answers), topic, tuple(paths), file=file_name, line=entry_number)


def _join_cells(cells: list[str]) -> str:
    return "\t".join(map(str.strip, cells)).strip()


def _is_preamble(cells: list[str]) -> bool:
    """Whether a row is a title, or a header that does not reorder the columns of a triple."""
    cells = list(filter(None, cells))
    if header := TRIPLE_SCHEMA.match_header(cells):
        return list(header.column_indices.values()) == [0, 1, 2]
    return is_title(cells) or all(is_plausible_column_name(cell) and not re.search(r"[\d/]", cell) for cell in cells)


def _parse_path_question(path: Path, rows: MatchedRows) -> Iterator[Question]:
    """Parse `question TAB answer(a1/a2/) TAB e0#r1#e1...`."""
    for line, (text, answer_field, path_field) in rows:
        topic, *path_labels = path_field.split("#<end>")[0].split("#")
        relations = tuple(path_labels[::2])
        # Names can contain parentheses, so the answer list starts after the name of the path's last entity.
        answers = answer_field.removeprefix(f"{path_labels[-1]}(").split("/")[:-1]
        yield Question(text, tuple(answers), topic, (relations,), file=path.name, line=line)


def _parse_grid_world(path: Path, rows: MatchedRows) -> Iterator[Question]:
    """Parse `start TAB moves TAB end`."""
    for line, (start, moves, end) in rows:
        relations = tuple(moves.split("_"))
        yield Question(" ".join(relations), (end,), start, (relations,), file=path.name, line=line)


def _parse_simple_questions(path: Path, rows: MatchedRows) -> Iterator[Question]:
    """Parse `subject TAB relation TAB object TAB question`."""
    for line, (subject, relation, answer, text) in rows:
        yield Question(text, (answer,), subject, ((relation,),), file=path.name, line=line)


def _parse_relation_detection(path: Path, rows: MatchedRows) -> Iterator[Question]:
    """Parse `gold TAB negatives TAB question`, whose first two fields are line numbers of a relation list."""
    list_path = _find_relation_list(path)
    entries = _read_relation_list(list_path)
    labels = list(set(chain.from_iterable(entries.values())))
    canonical_labels = dict(
        zip(labels, freebase.canonicalize_relations(pl.Series(labels, dtype=pl.String)), strict=True)
    )

    @cache
    def get_relation_path(line_number: str) -> RelationLabelPath:
        return tuple(canonical_labels[label] for label in entries[int(line_number)])

    for line, (gold_field, negative_field, text) in rows:
        try:
            gold_paths = tuple(map(get_relation_path, re.findall(r"\d+", gold_field)))
            negative_paths = tuple(map(get_relation_path, re.findall(r"\d+", negative_field)))
        except KeyError as error:
            raise InputError(f"{path}, line {line}: {list_path} has no line {error}. Restore both files.") from None
        text = re.sub(r"\$ARG[12]", "", text).replace("#head_entity#", TOPIC_TOKEN).strip()
        candidate_paths = tuple(sorted({*gold_paths, *negative_paths}))
        yield Question(text, paths=gold_paths, candidate_paths=candidate_paths, file=path.name, line=line)


def _find_relation_list(path: Path) -> Path:
    files = [file for file in path.parent.glob("relation*") if file.suffix in (".txt", ".list") and file != path]
    if len(files) != 1:
        raise InputError(
            f"{path} holds line numbers of a list of relations. Put one such list beside it, as relations.txt."
        )
    return files[0]


def _read_relation_list(path: Path) -> dict[int, list[str]]:
    """Return the relation path on each line, by line number. `..` separates the hops of a path."""
    entries = {}
    for block in read_nonblank_lines(path):
        for line, text in block.iter_rows():
            entries[line] = normalize_label(text).split("..")
    for line in range(1, max(entries, default=0)):
        entries.setdefault(line, [_UNNAMED_RELATION])
    return entries


_PATH_QUESTION = LineFormat(
    re.compile(r"([^\t]+)\t([^\t]+/)\)\t([^\t]+#[^\t]+#[^\t]+)"), _parse_path_question, is_split_in_file_order=True
)
_LINE_FORMATS = [
    _PATH_QUESTION,
    LineFormat(re.compile(r"(\d+_\d+)\t([a-z]+(?:_[a-z]+)*)\t(\d+_\d+)"), _parse_grid_world),
    LineFormat(re.compile(r"(www\.freebase\.com/\S+)\t(\S+)\t(\S+)\t([^\t]+)"), _parse_simple_questions),
    LineFormat(re.compile(r"(\d+(?: \d+)*)\t([\d ]*|noNegativeAnswer)\t(.*[^\d\s].*)"), _parse_relation_detection),
]
