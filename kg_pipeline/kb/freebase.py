"""Canonical forms of Freebase ids, and the grouped format of FB2M and FB5M."""

import polars as pl

_HOST = r"(?:https?://)?(?:www\.freebase\.com/|rdf\.freebase\.com/ns/)"
_PREFIX = rf"(?:{_HOST}|fb:|ns:|/)"
_MID = rf"<?{_PREFIX}?(?:m[./]0|[mg][./]1)[0-9a-z_]+>?"
_ENTITY = rf"(?:{_MID}|<?{_HOST}\S+)"
_PROPERTY = rf"{_PREFIX}?\w+(?:[./]\w+){{2,}}"
_RELATION = rf"<?{_PROPERTY}(?:\.\.?{_PROPERTY})?>?"


def is_entity_id(labels: pl.Series) -> pl.Series:
    """Check which labels are Freebase entity ids.

    Args:
        labels: Strings.

    Returns:
        A Boolean mask that is True for any form of an id, such as `m.0a` or `www.freebase.com/m/0a`.
    """
    return labels.str.contains(f"^{_ENTITY}$")


def canonicalize_entities(labels: pl.Series) -> pl.Series:
    """Convert Freebase entity ids to the form `/m/0a`.

    Args:
        labels: Strings.

    Returns:
        The labels. Those that are not Freebase ids are unchanged.
    """
    is_id = is_entity_id(labels)
    return _convert_to_slash_form(labels).zip_with(is_id, labels) if is_id.any() else labels


def canonicalize_relations(labels: pl.Series) -> pl.Series:
    """Convert Freebase relation ids to the form `/a/b/c`, or `/a/b/c./d/e/f` for two hops.

    Args:
        labels: Strings.

    Returns:
        The labels. Those that are not Freebase ids are unchanged.
    """
    hops = labels.str.replace(rf"\.\.?{_PREFIX}|\.\.", " ")  # the space protects the boundary between two hops
    canonical_labels = _convert_to_slash_form(hops).str.replace(" ", "./", literal=True)
    return canonical_labels.zip_with(labels.str.contains(f"^{_RELATION}$"), labels)


def expand_grouped_tails(triples: pl.DataFrame) -> pl.DataFrame:
    """Split each row whose tail is a space-separated list of Freebase ids into one row for each id.

    Args:
        triples: A frame of `line`, `head`, `relation` and `tail`.

    Returns:
        The other rows, followed by the expanded ones.
    """
    candidates = triples.filter(pl.col("tail").str.contains(" ", literal=True))
    grouped = candidates.filter(
        pl.col("head").str.contains(f"^{_ENTITY}$"),
        pl.col("tail").str.contains(f"^{_ENTITY} +{_ENTITY}(?: |$)"),
    )
    if grouped.is_empty():
        return triples
    expanded = grouped.with_columns(pl.col("tail").str.split(" ")).explode("tail").filter(pl.col("tail") != "")
    return pl.concat([triples.filter(~pl.col("line").is_in(grouped["line"].implode())), expanded])


def _convert_to_slash_form(labels: pl.Series) -> pl.Series:
    keys = labels.str.strip_chars("<>").str.replace(f"^{_PREFIX}", "")
    return "/" + keys.str.replace_all(".", "/", literal=True)
