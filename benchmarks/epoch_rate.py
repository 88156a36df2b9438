"""Time training epochs and exact ranking of the default recipe, on several thread counts and devices in one run.

Compilation is excluded. The validation MRR shows whether the speed costs quality.
"""

import argparse
import time

import numpy as np
from harness import DATA_HELP, parse_hardware, print_table

import kg_pipeline as kg
from embeddings import ranking
from embeddings.backends.registry import build_ranker
from embeddings.presets import resolve_settings
from embeddings.training import TrainingState, train_embeddings
from embeddings.triple_index import TripleIndex
from kg_pipeline.kge.evaluation import get_evaluable_triples


def _measure_rates(
    train_index: TripleIndex, filter_index: TripleIndex, valid_triples: np.ndarray, overrides: dict[str, object]
) -> tuple[float, float, float]:
    """Return training triples per second, ranked triples per second, and the validation MRR."""
    settings = resolve_settings(
        len(train_index.triples), train_index.num_relations, "default", overrides | {"validations": 1}
    )
    *_, state = train_embeddings(settings, train_index, valid_triples[:0], TrainingState())
    seconds = [record.seconds for record in state.history[settings.pretrain_epochs :]]
    ranker = build_ranker(settings, state.weights, settings.device, settings.threads)
    ranking.compute_filtered_ranks(ranker, valid_triples[:64], filter_index)  # warm-up, with compilation
    start = time.perf_counter()
    ranks = ranking.compute_filtered_ranks(ranker, valid_triples, filter_index)
    ranking_rate = len(valid_triples) / (time.perf_counter() - start)
    return (
        len(seconds) * len(train_index.triples) / sum(seconds),
        ranking_rate,
        ranking.compute_rank_metrics(ranks)["mrr"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--models", default="transe")
    parser.add_argument("--on", default="2,cuda", help="thread counts and devices; ratios are to the first")
    parser.add_argument("--epochs", type=int, help="by default, the preset's")
    parser.add_argument("--ranked", type=int, default=20_000, help="the maximum number of validation triples")
    arguments = parser.parse_args()
    kb = kg.load(arguments.data).split()
    train_index = TripleIndex(kb.train, kb.num_train_entities, kb.num_train_relations)
    valid_triples = get_evaluable_triples(kb, "valid")
    filter_index = TripleIndex(
        np.concatenate([kb.train, valid_triples]), train_index.num_entities, train_index.num_relations
    )
    valid_triples = ranking.sample_triples(valid_triples, arguments.ranked, seed=0)
    schedule = {"epochs": arguments.epochs} if arguments.epochs else {}

    def iter_rows():
        for model in arguments.models.split(","):
            baseline_rate = None
            for hardware in arguments.on.split(","):
                overrides = {"model": model} | schedule | parse_hardware(hardware)
                training_rate, ranking_rate, mrr = _measure_rates(train_index, filter_index, valid_triples, overrides)
                baseline_rate = baseline_rate or training_rate
                yield {
                    "Model": model,
                    "On": hardware,
                    "Triples/s": f"{training_rate:,.0f}",
                    "Ratio": f"{training_rate / baseline_rate:.1f}x",
                    "Ranked/s": f"{ranking_rate:,.0f}",
                    "Valid MRR": f"{mrr:.4f}",
                }

    print_table(iter_rows())


if __name__ == "__main__":
    main()
