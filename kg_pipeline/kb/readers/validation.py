"""Checks, on the whole graph, that the tables without a header were read as their authors intended."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA
from kg_pipeline.utils.labels import NUMBER_PATTERN

logger = logging.getLogger(__name__)

_MIN_JACCARD_INDEX = 0.2  # of two columns that hold the same kind of label
_MIN_SHARED_LABELS = 3
_MIN_RELATIONS = 20  # below this, a count of distinct labels is no evidence
_MIN_RELATIONS_PER_TAIL = 5
_FRACTION_PATTERN = r"[.,]\d*[1-9]"
# A first row with a unique relation is improbable as data if the graph has this many triples for each such relation,
_MIN_TRIPLES_PER_RARE_RELATION = 20
# or if it is the only isolated triple among more than this many.
_MAX_SMALL_GRAPH_TRIPLES = 3


class EncodedTable(NamedTuple):
    """The integer triples of one table.

    Attributes:
        location: The file and line of the first triple.
        triples: (head, relation, tail) codes of shape (num_triples, 3), as a view of the split's array.
        has_header: As in `Table`.
        is_order_assumed: As in `Table`.
    """

    location: str
    triples: np.ndarray
    has_header: bool
    is_order_assumed: bool


def validate_column_orders(tables: Sequence[EncodedTable], entities: pl.Series, relations: pl.Series) -> None:
    """Check that the tables whose column order is assumed are in the order head, relation, tail.

    Args:
        tables: All tables of the graph.
        entities: The label of each entity code.
        relations: The label of each relation code.

    Raises:
        InputError: If the labels suggest another order or a column of weights. It names the `columns` to give.
    """
    header_relation_codes = [table.triples[:, 1] for table in tables if table.has_header]
    for table in tables:
        if not table.is_order_assumed:
            continue
        heads = _select_distinct(entities, table.triples[:, 0])
        middle = _select_distinct(relations, table.triples[:, 1])
        tails = _select_distinct(entities, table.triples[:, 2])
        _validate_label_statistics(table.location, heads, middle, tails)
        if header_relation_codes:
            known_relations = _select_distinct(relations, np.concatenate(header_relation_codes))
            _validate_relation_column(table.location, heads, middle, tails, known_relations)


def validate_first_rows(tables: Sequence[EncodedTable], splits: list[np.ndarray], relations: pl.Series) -> None:
    """Detect a header of unknown names, which shares no label with the triples below it.

    Args:
        tables: The tables whose first row was read as data, but could be a header.
        splits: The (head, relation, tail) codes of each split, of shape (num_triples, 3).
        relations: The label of each relation code.

    Raises:
        InputError: If such a row is improbable as data, and the user did not select the columns. A less improbable
            one gives a warning.
    """
    if not tables:
        return
    triples = np.concatenate(splits)
    endpoints = triples[:, ::2]
    relation_counts = np.bincount(triples[:, 1])
    for table in tables:
        first_triple = table.triples[0]
        head, relation, tail = first_triple
        copy_count = sum(np.array_equal(first_triple, other.triples[0]) for other in tables)  # each file has the header
        if relation_counts[relation] > copy_count or np.isin(endpoints, (head, tail)).sum() > 2 * copy_count:
            continue
        if _has_words_of_other_relations(relations, int(relation)):
            continue
        message = (
            f"{table.location}: this may be a header or a title, as none of its labels occurs again. "
            f"If so, replace it with the header {TRIPLE_SCHEMA}; if it is a triple, put that header above it. "
            f"Or give {TRIPLE_SCHEMA.selection_option}: the header's names if it is one, and 1,2,3 if not."
        )
        is_rare_relation = relation_counts <= copy_count
        is_rare_entity = np.bincount(endpoints.ravel()) <= copy_count
        isolated_count = np.count_nonzero(is_rare_relation[triples[:, 1]] & is_rare_entity[endpoints].all(axis=1))
        has_few_rare_relations = _MIN_TRIPLES_PER_RARE_RELATION * np.count_nonzero(is_rare_relation) <= len(triples)
        is_only_isolated = isolated_count == copy_count and len(triples) > _MAX_SMALL_GRAPH_TRIPLES * copy_count
        # A selection by number says that the first row is data.
        if (has_few_rare_relations or is_only_isolated) and table.is_order_assumed:
            raise InputError(message)
        if isolated_count < len(triples) / 2:
            logger.warning(f"{message} It was read as a triple.")


def _validate_label_statistics(location: str, heads: pl.Series, middle: pl.Series, tails: pl.Series) -> None:
    """Raise if the distinct labels of the three columns show that the middle one holds entities or weights."""
    if len(middle) < _MIN_SHARED_LABELS:
        return
    if _are_numbers(middle) and middle.str.contains(_FRACTION_PATTERN).any():
        raise _build_order_error(location, f"column 2 holds weights, such as {middle[0]!r}", "head,-,tail")
    are_tails_numbers = _are_numbers(tails)
    if len(middle) <= min(len(heads), len(tails)) and not are_tails_numbers:
        return  # the usual case, which needs no comparison of labels

    head_tail_overlap = _compute_jaccard_index(heads, tails)
    min_overlap = max(head_tail_overlap, _MIN_JACCARD_INDEX)
    are_heads_numbers = _are_numbers(heads)
    has_many_relations = len(middle) >= _MIN_RELATIONS
    can_compare = has_many_relations or not are_heads_numbers  # integer ids of entities and relations overlap by chance
    is_middle_like_heads = can_compare and _compute_jaccard_index(middle, heads) > min_overlap
    is_middle_like_tails = can_compare and _compute_jaccard_index(middle, tails) > min_overlap
    is_bipartite = has_many_relations and head_tail_overlap == 0
    are_tails_weights = are_tails_numbers and (not are_heads_numbers or tails.str.contains(_FRACTION_PATTERN).any())
    if are_tails_weights and (is_middle_like_heads or is_bipartite):
        raise _build_order_error(location, f"column 3 holds weights, such as {tails[0]!r}", "head,tail")
    has_few_tails = _MIN_RELATIONS_PER_TAIL * len(tails) <= len(middle)
    if (is_middle_like_heads and len(tails) < len(middle)) or (is_bipartite and has_few_tails):
        cause = f"column 3 holds the relations: it has {len(tails):,} distinct labels, and column 2 {len(middle):,}"
        raise _build_order_error(location, cause, "head,tail,relation")
    if is_middle_like_tails and len(heads) < len(middle):
        cause = f"column 1 holds the relations: it has {len(heads):,} distinct labels, and column 2 {len(middle):,}"
        raise _build_order_error(location, cause, "relation,head,tail")


def _validate_relation_column(
    location: str, heads: pl.Series, middle: pl.Series, tails: pl.Series, known_relations: pl.Series
) -> None:
    """Raise if the relations of the files with a header are in the first or last column, and not in the middle."""
    relation_list = known_relations.implode()
    if middle.is_in(relation_list).any():
        return
    if tails.is_in(relation_list).all():
        raise _build_order_error(location, "column 3 holds the relations of the other files", "head,tail,relation")
    if heads.is_in(relation_list).all():
        raise _build_order_error(location, "column 1 holds the relations of the other files", "relation,head,tail")


def _has_words_of_other_relations(relations: pl.Series, relation: int) -> bool:
    """Check whether a relation's label shares two words with the other labels, which a column name would not."""
    words = relations.str.to_lowercase().str.extract_all(r"\p{L}{3,}")
    other_words = words.filter(relations != relations[relation]).explode()
    return len(set(words[relation]) & set(other_words)) > 1


def _are_numbers(labels: pl.Series) -> bool:
    """Check that all labels are numbers. Testing the first label alone rejects most columns."""
    return labels.head(1).str.contains(NUMBER_PATTERN).all() and labels.str.contains(NUMBER_PATTERN).all()


def _select_distinct(labels: pl.Series, codes: np.ndarray) -> pl.Series:
    """Return the labels whose index occurs in `codes`."""
    is_used = np.zeros(len(labels), bool)
    is_used[codes] = True
    return labels.filter(is_used)


def _compute_jaccard_index(first: pl.Series, second: pl.Series) -> float:
    """Return the overlap of two sets of labels, or 0 if they share fewer than `_MIN_SHARED_LABELS`."""
    shared_count = int(first.is_in(second.implode()).sum())
    return shared_count / (len(first) + len(second) - shared_count) if shared_count >= _MIN_SHARED_LABELS else 0.0


def _build_order_error(location: str, cause: str, order: str) -> InputError:
    return InputError(
        f"{location}: there is no header, and it seems that {cause}. If so, give --columns {order} "
        "(columns= in Python); if not, give --columns head,relation,tail."
    )
