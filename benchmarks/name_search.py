"""Time name search on a generated FB2M-shaped graph with generated names, beside a RapidFuzz scan of all names."""

import os
import string
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from generate import build_parser, generate_triples
from generate_names import generate_names
from harness import measure_seconds, print_table
from rapidfuzz import process
from rapidfuzz.distance import OSA

import kg_pipeline as kg
from kg_pipeline.kb.search.ngram_index import MAX_CHARACTERS
from kg_pipeline.utils.text import normalize_text

TOP_K = 10


def _add_typo(rng: np.random.Generator, name: str) -> str:
    """Apply one deletion, transposition, substitution or insertion."""
    index = rng.integers(len(name) - 1)
    letter = rng.choice(list(string.ascii_lowercase))
    first, second = name[index : index + 2]
    replacement = rng.choice([second, second + first, letter + second, first + letter + second])
    return name[:index] + replacement + name[index + 2 :]


def _measure_queries(
    label: str, search: Callable[[str], object], queries: Sequence[str], expected_ids: Sequence[str] = ()
) -> dict[str, str]:
    """With `expected_ids`, `search` must return a list of ids."""
    milliseconds = []
    results = []
    for query in queries:
        start = time.perf_counter()
        results.append(search(query))
        milliseconds.append(1000 * (time.perf_counter() - start))
    is_hit = [entity in result for entity, result in zip(expected_ids, results, strict=False)]
    return {
        "Query": label,
        "Median ms": f"{np.median(milliseconds):.2f}",
        "99th percentile ms": f"{np.percentile(milliseconds, 99):.2f}",
        f"Recall@{TOP_K}": f"{np.mean(is_hit):.1%}" if is_hit else "",
    }


def _print_first_call_times(kb: kg.KnowledgeBase, name: str) -> None:
    _ = kb.adjacency  # not a cost of search
    rows = []
    for label in ("Built", "From cache"):
        unindexed_kb = replace(kb)
        id_seconds = measure_seconds(unindexed_kb.entity_index, kb.entities["id"][-1])
        exact_seconds = measure_seconds(unindexed_kb.search, name, exact=True)
        fuzzy_seconds = measure_seconds(unindexed_kb.search, name + "x")
        cells = {"Id": f"{id_seconds:.3f}", "Name": f"{exact_seconds:.2f}", "Typo": f"{fuzzy_seconds:.2f}"}
        rows.append({"First call, seconds": label} | cells)
    print_table(rows)


def _print_query_times(kb: kg.KnowledgeBase, sample: pl.DataFrame, seed: int) -> None:
    rng = np.random.default_rng(seed)
    named_entities = kb.entities.drop_nulls("name")
    normalized_names = normalize_text(named_entities["name"]).to_list()
    word_counts = named_entities["name"].str.split(" ").explode().value_counts(sort=True)
    frequent_words = word_counts["name"].head(50).to_list()
    ids = sample["id"].to_list()
    names = sample["name"].to_list()
    one_typo_names = [_add_typo(rng, name) for name in names]
    long_queries = [" ".join(rng.permutation(frequent_words * 4))[:MAX_CHARACTERS] for _ in range(20)]
    two_typo_names = [_add_typo(rng, name) for name in one_typo_names]
    reversed_names = [" ".join(name.split()[::-1]) for name in names]

    def search_exact(text: str) -> list[str]:
        return kb.search(text, exact=True)["id"].to_list()

    def search_fuzzy(text: str) -> list[str]:
        return kb.search(text, TOP_K)["id"].to_list()

    def scan_all_names(text: str) -> list[str]:
        query = normalize_text(pl.Series([text])).item()
        matches = process.extract(query, normalized_names, scorer=OSA.normalized_similarity, limit=TOP_K)
        return [named_entities["id"][index] for _, _, index in matches]

    search_fuzzy(one_typo_names[0])  # loads the index
    cases = [
        ("`entity_index`, id", kb.entity_index, ids),
        ("`entity_index`, name", kb.entity_index, names),
        ("`search`, name, `exact=True`", search_exact, names, ids),
        ("`search`, name", search_fuzzy, names, ids),
        ("`search`, one typo", search_fuzzy, one_typo_names, ids),
        ("`search`, two typos", search_fuzzy, two_typo_names, ids),
        ("`search`, words reversed", search_fuzzy, reversed_names, ids),
        ("`search`, a common word", search_fuzzy, frequent_words),
        ("`search`, one letter", search_fuzzy, list(string.ascii_lowercase)),
        (f"`search`, {MAX_CHARACTERS} characters of common words", search_fuzzy, long_queries),
        ("RapidFuzz over every name, one typo", scan_all_names, one_typo_names, ids),
    ]
    print_table(_measure_queries(*case) for case in cases)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--queries", type=int, default=300, help="the number of each type")
    parser.add_argument("--data", type=Path, help="a graph to use instead of the generated one")
    parser.add_argument("--names", type=Path, help="names to use instead of the generated ones")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["KG_PIPELINE_CACHE"] = temp_directory
        kb = kg.load(arguments.data or generate_triples(arguments.scale, arguments.seed))
        kb = kg.load(kb, names=arguments.names or generate_names(kb.entities["id"], arguments.seed))
        # No search can distinguish two entities with one name, or correct a typo in a name of three characters.
        is_unique = normalize_text(kb.entities["name"]).is_unique()
        candidates = kb.entities.filter(is_unique, pl.col("name").str.len_chars() > 3)
        sample = candidates.sample(arguments.queries, seed=arguments.seed)
        _print_first_call_times(kb, sample["name"][0])
        print()
        _print_query_times(kb, sample, arguments.seed)


if __name__ == "__main__":
    main()
