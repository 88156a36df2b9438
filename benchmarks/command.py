"""Time the whole `kg-pipeline train` command, and report its test metrics and peak_gb memory.

Each run has empty cache_variables, so it parses the text and compiles the kernels.
Unknown options are passed to `train`.
"""

import argparse
import tempfile

from harness import DATA_HELP, measure_command, print_table


def _measure_training(data: str, model: str, options: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as temp_directory:
        cache_variables = {"KG_PIPELINE_CACHE": temp_directory, "NUMBA_CACHE_DIR": temp_directory}
        command = ["train", data, "--model", model, *options, "--out", f"{temp_directory}/run"]
        result, seconds, peak_gb = measure_command(command, cache_variables)
    metrics = result["metrics"]
    intervals = result["intervals"]
    return {
        "Model": model,
        "Test MRR": f"{metrics['mrr']:.3f}" + (" ({:.3f} to {:.3f})".format(*intervals["mrr"]) if intervals else ""),
        "Hits@10": f"{metrics['hits_at_10']:.3f}",
        "Triples ranked": f"{result['ranked']:,}",
        "Epochs": str(result["epochs"]),
        "Triples/s": f"{result['triples_per_second']:,.0f}",
        "Seconds": f"{seconds:.0f}",
        "Peak GB": f"{peak_gb:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--models", default="transe,transh,transr")
    arguments, options = parser.parse_known_args()
    print_table([_measure_training(arguments.data, model, options) for model in arguments.models.split(",")])


if __name__ == "__main__":
    main()
