"""Train a QA model on published data sets, and report its test scores as means over seeds."""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl
from harness import DATA_DIRECTORY_HELP, parse_settings, print_table
from question_datasets import DATASET_LOADERS

import kg_pipeline as kg

BEAM_WIDTH = 4


def _measure_accuracy(train_arguments: dict[str, Any], link: bool) -> dict[str, float]:
    """Measure path accuracy if there are gold paths, and Hits@1 otherwise."""
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        run = kg.train_qa(**train_arguments, out=output_directory)
        seconds = time.perf_counter() - start
        metric = "path_accuracy" if "path_accuracy" in run.metrics else "hits_at_1"
        result = run.results["test"]
        greedy_result = result if run.settings.beam == 1 else run.evaluate(beam=1).summary()
        beam_result = result if run.settings.beam > 1 else run.evaluate(beam=BEAM_WIDTH).summary()
        row = {"Greedy": 100 * greedy_result["metrics"][metric], "Beam": 100 * beam_result["metrics"][metric]}
        invalid_path_count = result["errors"]["not_in_graph"]
        if metric == "path_accuracy" and invalid_path_count:
            valid_fraction = 1 - invalid_path_count / result["questions"]
            row["On valid paths"] = 100 * result["metrics"][metric] / valid_fraction
            row["Invalid paths"] = invalid_path_count
        if link:
            row["Linked"] = 100 * run.evaluate(link=True).metrics[metric]
    return row | {
        "Validation": 100 * run.results["valid_score"],
        "Candidates": greedy_result["candidates_per_question"],
        "Questions": result["questions"],
        "Seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=DATA_DIRECTORY_HELP)
    parser.add_argument("datasets", help=f"any of {', '.join(DATASET_LOADERS)}, joined by commas")
    parser.add_argument("--settings", default="", help="""as in a TOML table: 'scorer="abwim", dynamic=true'""")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--link", action="store_true", help="also evaluate with entity linking")
    arguments = parser.parse_args()
    logging.getLogger("kg_pipeline").setLevel(logging.ERROR)
    for name in arguments.datasets.split(","):
        train_arguments = DATASET_LOADERS[name](arguments.data) | parse_settings(arguments.settings)
        seeds = range(arguments.seeds)
        runs = pl.DataFrame([_measure_accuracy(train_arguments | {"seed": seed}, arguments.link) for seed in seeds])
        means = {column.name: f"{fmean(column):.2f}".removesuffix(".00") for column in runs}
        greedy_scores = ", ".join(f"{score:.2f}" for score in runs["Greedy"])
        print_table([{"Data set": name, **means, "Greedy by seed": greedy_scores}])


if __name__ == "__main__":
    main()
