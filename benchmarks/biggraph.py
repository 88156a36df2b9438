"""Time to a validation MRR, and speed of exact ranking, beside PyTorch-BigGraph (which must be importable).

Each program trains from scratch for an increasing number of epochs, until it reaches the MRR. Only the last training is
reported, as the wall-clock time of the whole call. For kg-pipeline that includes ranking the test split and
saving the run.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import attr
import polars as pl
from harness import DATA_HELP, print_table
from torchbiggraph.config import parse_config
from torchbiggraph.converters.importers import TSVEdgelistReader, convert_input_data
from torchbiggraph.eval import do_eval_and_report_stats
from torchbiggraph.filtered_eval import FilteredRankingEvaluator
from torchbiggraph.train import train

import kg_pipeline as kg
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kge.evaluation import get_evaluable_triples


class TrialResult(NamedTuple):
    """The outcome of training for some number of epochs."""

    training_seconds: float
    valid_mrr: float
    ranking_seconds: float


TrialFunction = Callable[[int], TrialResult]


def _prepare_biggraph(kb: kg.KnowledgeBase, directory: Path, arguments: argparse.Namespace) -> TrialFunction:
    config = parse_config(
        {
            "entity_path": str(directory / "entities"),
            "edge_paths": [str(directory / split) for split in SPLITS],
            "checkpoint_path": str(directory / "model"),
            "entities": {"all": {"num_partitions": 1}},
            "relations": [{"name": "all", "lhs": "all", "rhs": "all", "operator": "translation"}],
            "dynamic_relations": True,
            "dimension": arguments.dim,
            "global_emb": False,
            "comparator": arguments.comparator,
            "loss_fn": "softmax",
            "num_uniform_negs": arguments.peer_negatives,
            "lr": 0.1,
            "eval_fraction": 0,
            "workers": arguments.threads,
        }
    )
    files = [directory / f"{split}.tsv" for split in SPLITS]
    for split, file in zip(SPLITS, files, strict=True):
        pl.DataFrame(get_evaluable_triples(kb, split)).write_csv(file, separator="\t", include_header=False)
    reader = TSVEdgelistReader(lhs_col=0, rhs_col=2, rel_col=1)
    convert_input_data(
        config.entities, config.relations, config.entity_path, config.edge_paths, files, reader, dynamic_relations=True
    )
    full_ranking_relations = [attr.evolve(relation, all_negs=True) for relation in config.relations]
    ranking_config = attr.evolve(
        config, edge_paths=config.edge_paths[1:2], relations=full_ranking_relations, num_uniform_negs=0
    )
    evaluator = FilteredRankingEvaluator(ranking_config, config.edge_paths)  # slow to build, and not timed

    def run_trial(epochs: int) -> TrialResult:
        checkpoint_path = str(directory / f"model-{epochs}")
        start = time.perf_counter()
        train(attr.evolve(config, edge_paths=config.edge_paths[:1], num_epochs=epochs, checkpoint_path=checkpoint_path))
        training_end = time.perf_counter()
        checkpoint_config = attr.evolve(ranking_config, checkpoint_path=checkpoint_path)
        *_, (_, _, stats) = do_eval_and_report_stats(checkpoint_config, evaluator=evaluator)
        return TrialResult(training_end - start, stats.metrics["mrr"], time.perf_counter() - training_end)

    return run_trial


def _prepare_kg_pipeline(kb: kg.KnowledgeBase, directory: Path, arguments: argparse.Namespace) -> TrialFunction:
    def run_trial(epochs: int) -> TrialResult:
        settings = {"dim": arguments.dim, "threads": arguments.threads, "validations": 1}
        start = time.perf_counter()
        run = kg.train(kb, epochs=epochs, out=directory / f"run-{epochs}", **settings)
        training_end = time.perf_counter()
        mrr = run.evaluate("valid", threads=arguments.threads).metrics["mrr"]
        return TrialResult(training_end - start, mrr, time.perf_counter() - training_end)

    return run_trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--mrr", type=float, default=0.298)
    parser.add_argument("--epochs", type=int, nargs="+", default=[4, 5, 6, 8, 10, 12, 14, 16, 20, 30])
    parser.add_argument("--dim", type=int, default=256)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--comparator", default="l2", help="the peer's")
    parser.add_argument("--peer-negatives", type=int, default=200)
    arguments = parser.parse_args()
    kb = kg.load(arguments.data).split()
    rows = []
    with tempfile.TemporaryDirectory() as temp_directory:
        for name, prepare_trials in {
            "PyTorch-BigGraph": _prepare_biggraph,
            "kg-pipeline": _prepare_kg_pipeline,
        }.items():
            run_trial = prepare_trials(kb, Path(temp_directory), arguments)
            for epochs in arguments.epochs:
                training_seconds, mrr, ranking_seconds = run_trial(epochs)
                print(f"{name}: {epochs} epochs, {training_seconds:.1f} s, MRR {mrr:.4f}", flush=True)
                if mrr >= arguments.mrr:
                    break
            rows.append(
                {
                    "Program": name,
                    "Epochs": str(epochs),
                    "Seconds training": f"{training_seconds:.1f}",
                    "Valid MRR": f"{mrr:.3f}" + ("" if mrr >= arguments.mrr else " (not reached)"),
                    "Ranking, triples/s": f"{len(get_evaluable_triples(kb, 'valid')) / ranking_seconds:,.0f}",
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()
