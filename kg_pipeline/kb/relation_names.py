"""Abbreviations and natural-language phrases for relation ids that are Freebase paths or IRIs."""

import re
from collections import Counter

import polars as pl

from kg_pipeline.utils.text import normalize_text

_MAX_SEGMENTS = 4  # path segments in one abbreviation


def list_abbreviations(relation: str) -> list[str]:
    """List the suffixes that can stand for a relation.

    Args:
        relation: A relation id.

    Returns:
        Abbreviations, shortest first: `genre`, `film/genre`, ... Empty unless the id is a path or an IRI.
    """
    if not re.match(r"/|https?://", relation):
        return []
    hops = [re.findall(r"[^/#]+", hop)[-_MAX_SEGMENTS:] for hop in relation.split("./", 1)]
    first_segments = hops[0] if len(hops) > 1 else []
    last_segments = hops[-1]
    if not (first_segments and last_segments):
        return ["/".join(last_segments[-count:]) for count in range(1, len(last_segments) + 1)]
    # The last hop of a two-hop Freebase relation is uninformative alone: `actor/film.film`, `award_nominations.award`.
    return [f"{'/'.join(first_segments[-count:])}.{last_segments[-1]}" for count in range(1, _MAX_SEGMENTS)]


def abbreviate_relations(relations: list[str]) -> list[str]:
    """Abbreviate each relation as far as it stays distinct from the others.

    Args:
        relations: Relation ids.

    Returns:
        Each relation's shortest unambiguous abbreviation, or its id if it has none.
    """
    candidates = [list_abbreviations(relation) for relation in relations]
    usage_counts = Counter(relations)
    for abbreviations in candidates:
        usage_counts.update(set(abbreviations))
    names = []
    for relation, abbreviations in zip(relations, candidates, strict=True):
        unambiguous = (abbreviation for abbreviation in abbreviations if usage_counts[abbreviation] == 1)
        names.append(next(unambiguous, relation))
    return names


def split_relation_phrases(relation: str) -> list[str]:
    """Split a relation id into natural-language phrases.

    Args:
        relation: A relation id, such as `/people/person/place_of_birth`.

    Returns:
        At least one phrase, with the most specific last: `people`, `person`, `place of birth`.
    """
    path = re.sub(r"^\w+://[^/]+", "", relation)
    spaced_path = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<!_)_(?!_)", " ", path)
    segments = re.split(r"[/.#:]|__", spaced_path)
    return [segment.strip() for segment in segments if segment.strip()] or [relation]


def build_relation_aliases(relations: pl.Series) -> pl.Series:
    """Build the aliases by which relations can be looked up.

    Args:
        relations: Relation ids.

    Returns:
        A list for each relation: its abbreviations, except those that normalize to some relation's id.
    """
    rows = []
    for relation in relations:
        rows += [(relation, abbreviation) for abbreviation in list_abbreviations(relation)]
    aliases = pl.DataFrame(rows, {"id": pl.String, "alias": pl.String}, orient="row")
    shadows_id = normalize_text(aliases["alias"]).is_in(normalize_text(relations).implode())
    alias_lists = aliases.filter(~shadows_id).group_by("id").agg("alias")
    return relations.to_frame("id").join(alias_lists, "id", "left", maintain_order="left")["alias"].fill_null([])
