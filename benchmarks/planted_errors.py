"""Add false triples to a graph, train on it, and measure the precision of error detection."""

import argparse
import tempfile

import numpy as np
import polars as pl
from harness import print_table

import kg_pipeline as kg
from kg_pipeline.kb.frames import build_label_frame

TOP_K = 20
FIRST_SEED = 11  # the anomaly scores were tuned with lower seeds
COLUMNS = (f"First {TOP_K} suspects", "First n", f"Lowest {TOP_K} scores", "Lowest n")


def _corrupt_triples(kb: kg.KnowledgeBase, count: int, rng: np.random.Generator) -> np.ndarray:
    """Replace a head or a tail, alternately by any entity and by one from the relation's domain or range."""
    true_triples = set(map(tuple, kb.triples.tolist()))
    false_triples = set()
    while len(false_triples) < count:
        triple = rng.choice(kb.triples).copy()
        column = rng.choice([0, 2])
        if len(false_triples) % 2:
            triple[column] = rng.choice(np.unique(kb.train[kb.train[:, 1] == triple[1], column]))
        else:
            triple[column] = rng.choice(kb.num_entities)
        if triple[0] != triple[2] and tuple(triple.tolist()) not in true_triples:
            false_triples.add(tuple(triple.tolist()))
    return np.array(sorted(false_triples), np.int32)


def _get_label_triples(frame: pl.DataFrame) -> list[tuple[str, ...]]:
    return frame.select("head", "relation", "tail").rows()


def _measure_precisions(kb: kg.KnowledgeBase, error_count: int, model: str, seed: int) -> list[float]:
    """Return the values of `COLUMNS`."""
    errors = _get_label_triples(build_label_frame(kb, _corrupt_triples(kb, error_count, np.random.default_rng(seed))))
    triples = _get_label_triples(build_label_frame(kb, kb.triples)) + sorted(errors)
    with tempfile.TemporaryDirectory() as output_directory:
        run = kg.train(triples, model, seed=seed, out=output_directory)
        lowest_indices = np.argsort(run.score_rows(run.kb.triples))[:error_count]
        rankings = [run.suspects(error_count), build_label_frame(run.kb, run.kb.triples[lowest_indices])]
    error_set = set(errors)
    precisions = []
    for ranking in rankings:
        is_error = [triple in error_set for triple in _get_label_triples(ranking)]
        precisions += [np.mean(is_error[:TOP_K]), np.mean(is_error)]
    return precisions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="transe")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    rows = []
    for data in arguments.data:
        kb = kg.load(data).unsplit()
        error_count = max(TOP_K, len(kb.triples) // 100)
        precisions = np.mean([_measure_precisions(kb, error_count, arguments.model, seed) for seed in seeds], axis=0)
        cells = {column: f"{precision:.0%}" for column, precision in zip(COLUMNS, precisions, strict=True)}
        rows.append({"Graph": kb.name, "Planted, n": f"{error_count:,}"} | cells)
    print_table(rows)


if __name__ == "__main__":
    main()
