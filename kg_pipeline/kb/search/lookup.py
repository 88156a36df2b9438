"""Resolving user input to an entity or a relation, with suggestions if that fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, islice, zip_longest

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.kb.search.ngram_index import MAX_CHARACTERS
from kg_pipeline.kb.search.term_index import PopularityGetter, TermIndex
from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.utils.labels import normalize_label, normalize_labels
from kg_pipeline.utils.text import normalize_text

_MAX_SUGGESTIONS = 5
_MAX_HOMONYMS_SHOWN = 10
_MAX_NAME_WIDTH_EMS = 32


@dataclass(frozen=True)
class LabelLookup:
    """Resolves texts to label indices, which are row indices into a graph's entities or relations.

    Attributes:
        kind: "entity" or "relation", for messages.
        term_index: The index of the labels' ids, names and aliases.
        canonicalize_ids: Converts Freebase ids to their canonical form, and leaves other texts unchanged.
        get_popularity: Maps label indices to the counts that break ties between equal matches.
        get_descriptions: Maps label indices to texts that distinguish them from each other.
    """

    kind: str
    term_index: TermIndex
    canonicalize_ids: Callable[[pl.Series], pl.Series]
    get_popularity: PopularityGetter = lambda label_indices: np.zeros(len(label_indices), int)
    get_descriptions: Callable[[list[int]], list[list[str]]] = lambda label_indices: []

    def find_label(self, text: str) -> int:
        """Resolve one text. A verbatim match has priority over one that ignores case and accents.

        Args:
            text: An id, a name or an alias.

        Returns:
            The label index.

        Raises:
            InputError: If no label matches, or several match equally well. The message lists candidates.
        """
        text = _to_valid_unicode(text)
        label_index = self.term_index.find_id(text)
        if label_index is not None:
            return label_index
        [label_indices] = self.find_all([text])
        if not label_indices:
            raise self._build_not_found_error(text.strip())
        if len(label_indices) > 1:
            order = np.argsort(-self.get_popularity(np.array(label_indices)), kind="stable")
            homonyms = self.format_homonyms([label_indices[position] for position in order])
            raise InputError(f"{_quote_query(text.strip())} could be {homonyms}. Give the {self.kind}'s id.")
        return label_indices[0]

    def find_all(self, texts: Sequence[str]) -> list[list[int]]:
        """Resolve many texts at once.

        Args:
            texts: Ids, names or aliases.

        Returns:
            The ascending label indices that match each text best: none, one, or several homonyms.
        """
        index = self.term_index
        queries = pl.Series([_to_valid_unicode(text).strip() for text in texts], dtype=pl.String)
        id_matches = index.find_ids(queries).fill_null(index.find_ids(self.canonicalize_ids(queries)))
        matches = [[] if label_index is None else [label_index] for label_index in id_matches]
        if len(queries) == 1 and not matches[0]:
            matches = [index.scan_names(queries[0])]
        unresolved = [position for position, query in enumerate(queries) if query and not matches[position]]
        if not unresolved:
            return matches
        keys = index.normalized_index.find_keys(normalize_text(normalize_labels(queries[unresolved])))
        terms, term_counts = index.normalized_index.get_terms(keys[keys >= 0])
        candidates = zip(
            index.texts.gather(terms).to_list(),
            index.column_indices[terms].tolist(),
            index.label_indices[terms].tolist(),
            strict=True,
        )
        for position, term_count in zip(compress(unresolved, keys >= 0), term_counts.tolist(), strict=True):
            matches[position] = _select_closest_labels(queries[position], list(islice(candidates, term_count)))
        return matches

    def search_labels(self, text: str, top_k: int, exact: bool) -> pl.DataFrame:
        """Rank the labels by their similarity to a text.

        Args:
            text: The query.
            top_k: The maximum number of labels.
            exact: Skip the fuzzy search.

        Returns:
            The frame that `KnowledgeBase.search` documents.

        Raises:
            InputError: If `text` is too long for a fuzzy search and has no exact match.
        """
        validate_integer("top", top_k, 1)
        text = normalize_label(_to_valid_unicode(text))
        terms, scores = self._find_best_terms(text, top_k, exact)
        if not (exact or len(terms)) and len(text) > MAX_CHARACTERS:
            raise InputError(f"A search takes at most {MAX_CHARACTERS} characters, not {len(text):,}. Shorten it.")
        label_indices = self.term_index.label_indices[terms]
        ids = self.term_index.labels["id"]
        names = self.term_index.labels["name"]
        return pl.DataFrame(
            [
                pl.Series("id", [ids[index] for index in label_indices.tolist()], pl.String),
                pl.Series("name", [names[index] for index in label_indices.tolist()], pl.String),
                pl.Series("matched", [self.term_index.texts[term] for term in terms.tolist()], pl.String),
                pl.Series("score", scores, pl.Float64),
                pl.Series("facts", self.get_popularity(label_indices), pl.Int64),
                pl.Series("about", self.get_descriptions(label_indices.tolist()), pl.List(pl.String)),
            ]
        )

    def format_homonyms(self, label_indices: list[int]) -> str:
        """Format labels with the same name for a message.

        Args:
            label_indices: The homonyms, most relevant first.

        Returns:
            The ids of the first ten, each with triples that the others lack, and the count of the rest.
        """
        shown_indices = label_indices[:_MAX_HOMONYMS_SHOWN]
        text = self._format_candidates(shown_indices, self.get_descriptions(shown_indices))
        omitted_count = len(label_indices) - len(shown_indices)
        return f"{text} and {omitted_count:,} more" if omitted_count else text

    def _find_best_terms(self, text: str, top_k: int, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Find the best term of each of the `top_k` best labels, and its score."""
        canonical_text = self.canonicalize_ids(pl.Series([text])).item()
        index = self.term_index.normalized_index
        keys = index.find_keys(normalize_text(pl.Series([text, canonical_text] if text else [], dtype=pl.String)))
        terms, _ = index.get_terms(np.unique(keys[keys >= 0]))
        terms, scores = self._rank_terms(terms, np.ones(len(terms)))
        if not exact and len(terms) < top_k and 0 < len(text) <= MAX_CHARACTERS:
            keys, key_scores = self.term_index.find_similar_keys(canonical_text, self.get_popularity)
            similar_terms, term_counts = index.get_terms(keys)
            terms = np.append(terms, similar_terms)
            scores = np.append(scores, key_scores.repeat(term_counts))
            terms, scores = self._rank_terms(terms, scores)
        return terms[:top_k], scores[:top_k]

    def _rank_terms(self, terms: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sort terms by score and then by popularity, and keep the first of each label."""
        label_indices = self.term_index.label_indices[terms]
        order = np.lexsort((terms, -self.get_popularity(label_indices), -scores))
        _, first_positions = np.unique(label_indices[order], return_index=True)
        selected = order[np.sort(first_positions)]
        return terms[selected], scores[selected]

    def _build_not_found_error(self, text: str) -> InputError:
        cause = f"There is no {self.kind} {_quote_query(text)}"
        terms, _ = self._find_best_terms(text, _MAX_SUGGESTIONS)
        suggestions = self.term_index.label_indices[terms].tolist()
        if suggestions:
            return InputError(f"{cause}. Did you mean {self._format_candidates(suggestions)}?")
        remedy = f"Try one such as {self._format_candidates([0])}"
        if self.kind == "entity" and not self.term_index.labels["name"].count():
            remedy += ", or give the graph's names with --names"
        return InputError(f"{cause}, and no similar one. {remedy}.")

    def _format_candidates(self, label_indices: list[int], descriptions: Sequence[list[str]] = ()) -> str:
        """Format each label as `id (name: description)`, joined by "or"."""
        candidates = []
        for label_index, description in zip_longest(label_indices, descriptions):
            label = self.term_index.labels.row(label_index, named=True)
            name = truncate_label(label.get("name") or "", _MAX_NAME_WIDTH_EMS)
            details = ": ".join(filter(None, [name, "; ".join(description or [])]))
            label_id = truncate_label(label["id"], MAX_CHARACTERS)
            candidates.append(f"{label_id} ({details})" if details else label_id)
        return " or ".join(candidates)


def _select_closest_labels(text: str, candidates: list[tuple[str, int, int]]) -> list[int]:
    """Select from (term, column index, label index) by closeness to `text`, then ids before names before aliases."""
    normalized_text = normalize_label(text)
    labels_by_rank: dict[tuple[bool, bool, bool, int], set[int]] = {}
    for term, column_index, label_index in candidates:
        normalized_term = normalize_label(term)
        differs_ignoring_case = normalized_term.lower() != normalized_text.lower()
        rank = (term != text, normalized_term != normalized_text, differs_ignoring_case, column_index)
        labels_by_rank.setdefault(rank, set()).add(label_index)
    return sorted(labels_by_rank[min(labels_by_rank)])


def _to_valid_unicode(text: object) -> str:
    """Escape the surrogates that stand for undecodable bytes of a command line, which Polars rejects."""
    return str(text).encode(errors="backslashreplace").decode()


def _quote_query(text: str) -> str:
    return repr(text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…")
