"""Normalization of labels that differ only in their Unicode or numeric representation."""

import unicodedata

import numpy as np
import polars as pl

NUMBER_PATTERN = r"^[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?$"  # with a decimal point or comma

# No-break spaces, then the zero-width space, word joiner, byte-order mark and soft hyphen.
_REPLACEMENTS = dict.fromkeys("\u00a0\u2007\u202f", " ") | dict.fromkeys("\u200b\u2060\ufeff\u00ad", "")
_TRANSLATION = str.maketrans(_REPLACEMENTS)


def normalize_labels(labels: pl.Series) -> pl.Series:
    """Convert labels to Unicode NFC, with plain spaces and no invisible characters.

    Args:
        labels: Strings.

    Returns:
        The normalized labels. One that would become empty is left unchanged.
    """
    non_ascii_indices = (labels.str.len_chars() < labels.str.len_bytes()).arg_true()
    if non_ascii_indices.is_empty():
        return labels
    originals = labels[non_ascii_indices]
    normalized = originals.str.replace_many(_REPLACEMENTS).str.normalize("NFC").str.strip_chars()
    return labels.clone().scatter(non_ascii_indices, normalized.zip_with(normalized != "", originals))


def normalize_label(label: str) -> str:
    """Apply the rules of `normalize_labels` to one string.

    Args:
        label: Any text.

    Returns:
        The normalized and stripped text, which may be empty.
    """
    return unicodedata.normalize("NFC", label.translate(_TRANSLATION)).strip()


def merge_float_ids(labels: pl.Series, columns: list[np.ndarray]) -> pl.Series:
    """Rewrite `2.0` as `2` where a program wrote one column of integer ids as floats.

    Args:
        labels: The distinct labels.
        columns: Each column of each split, as a 1-D integer array of indices into `labels`.

    Returns:
        The labels. One changes only if its column has only integers, and some such label occurs in both
        forms. So the version `2.0` and the film `2` stay distinct among other text.
    """
    if not labels.str.ends_with(".0").any():
        return labels
    is_integer = labels.str.contains(r"^-?\d+(?:\.0)?$").to_numpy()
    is_id = np.zeros(len(labels), bool)
    for column in columns:
        if is_integer[column].all():
            is_id[column] = True
    merged = labels.str.strip_suffix(".0").zip_with(pl.Series(is_id), labels)
    return merged if merged.n_unique() < labels.n_unique() else labels
