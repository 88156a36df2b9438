"""Generate entity names whose words follow Zipf's law, so that many entities share a short name."""

from pathlib import Path

import numpy as np
import polars as pl
from generate import generate_triples, write_triples

import kg_pipeline as kg

ONSETS = "b c d f g h j k l m n p r s t v w z br ch cl gr sh st th tr".split()  # noqa: SIM905
VOWELS = [*"aeiou" * 12, "ai", "ea", "ou", "y", "é", "ö", "ø"]
CODAS = ["", "", "", "", "l", "n", "r", "s", "t", "ng"]
CHINESE_CHARACTERS = pl.Series([chr(0x4E00 + offset) for offset in range(5000)])
CHINESE_FRACTION = 0.03
ALIAS_FRACTION = 0.1


def generate_names(ids: pl.Series, seed: int) -> pl.DataFrame:
    """Return the columns `id` and `name`: a name for each of `ids` and some aliases, determined by `seed`."""
    rng = np.random.default_rng(seed)
    ids = pl.concat([ids, ids.sample(fraction=ALIAS_FRACTION, seed=seed)])
    # Sorted, so that frequent words are short.
    syllable_counts = np.sort(rng.choice([1, 2, 3, 4], len(ids) // 3, p=[0.01, 0.5, 0.4, 0.09]))
    onsets = pl.Series(rng.choice(ONSETS, syllable_counts.sum()))
    vowels = pl.Series(rng.choice(VOWELS, syllable_counts.sum()))
    codas = pl.Series(rng.choice(CODAS, syllable_counts.sum()))
    words = _join_groups(onsets + vowels + codas, syllable_counts, "")
    vocabulary = words.unique(maintain_order=True).str.to_titlecase()

    word_counts = rng.choice([1, 2, 3, 4, 5, 8], len(ids), p=[0.15, 0.45, 0.2, 0.1, 0.07, 0.03])
    latin_names = _join_groups(_sample_zipf(rng, vocabulary, word_counts.sum()), word_counts, " ")
    character_counts = rng.choice([1, 2, 3, 4, 6], len(ids), p=[0.02, 0.3, 0.4, 0.2, 0.08])
    chinese_names = _join_groups(_sample_zipf(rng, CHINESE_CHARACTERS, character_counts.sum()), character_counts, "")
    is_chinese = pl.Series(rng.random(len(ids)) < CHINESE_FRACTION)
    return pl.DataFrame({"id": ids, "name": chinese_names.zip_with(is_chinese, latin_names)})


def write_named_graph(directory: Path, scale: float = 1.0, seed: int = 0, shape: str = "fb2m") -> tuple[Path, Path]:
    """Write a generated graph and its names, and load them once to fill the cache.

    Args:
        directory: The output directory.
        scale: As for `generate_triples`.
        seed: The random seed of both.
        shape: As for `generate_triples`.

    Returns:
        The paths of `triples.txt` and `names.tsv`.
    """
    triples_path = directory / "triples.txt"
    names_path = directory / "names.tsv"
    write_triples(generate_triples(scale, seed, shape), triples_path)
    generate_names(kg.load(triples_path).entities["id"], seed).write_csv(names_path, separator="\t")
    _ = kg.load(triples_path, names=names_path).adjacency
    return triples_path, names_path


def _sample_zipf(rng: np.random.Generator, values: pl.Series, count: int) -> pl.Series:
    return values[(len(values) ** rng.random(count)).astype(int) - 1]


def _join_groups(parts: pl.Series, group_sizes: np.ndarray, separator: str) -> pl.Series:
    """Join the first `group_sizes[0]` parts, then the next `group_sizes[1]`, and so on."""
    frame = pl.DataFrame({"group": np.arange(len(group_sizes)).repeat(group_sizes), "part": parts})
    return frame.group_by("group", maintain_order=True).agg("part")["part"].list.join(separator)
