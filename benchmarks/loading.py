"""Time loading a generated FB2M-shaped graph, beside PyKEEN's loader. Each runs in a new process."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from generate import build_parser, generate_triples, write_triples
from harness import get_peak_megabytes, print_table, run_in_subprocess


def _write_graph(grouped_path: Path, flat_path: Path, scale: float, seed: int) -> None:
    triples = generate_triples(scale, seed)
    write_triples(triples, grouped_path)
    write_triples(triples, flat_path, grouped=False)


def _measure_loading(load_and_count: Callable[[], int]) -> tuple[int, float, float, float]:
    """Return the triple count, seconds, CPU seconds and peak MB. Imports count towards memory, but not time."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    triple_count = load_and_count()
    return triple_count, time.perf_counter() - start, time.process_time() - cpu_start, get_peak_megabytes()


def _measure_pykeen(path: Path) -> tuple[int, float, float, float]:
    from pykeen.triples import TriplesFactory

    return _measure_loading(lambda: TriplesFactory.from_path(path).num_triples)


def _measure_kg_pipeline(path: Path) -> tuple[int, float, float, float]:
    from kg_pipeline import load

    return _measure_loading(lambda: len(load(path).triples))


def main() -> None:
    parser = build_parser(__doc__)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        grouped_path = Path(temp_directory, "grouped.txt")
        flat_path = Path(temp_directory, "flat.tsv")
        os.environ["KG_PIPELINE_CACHE"] = temp_directory
        # A child inherits its parent's peak memory, so this process stays small.
        run_in_subprocess(_write_graph, grouped_path, flat_path, arguments.scale, arguments.seed)
        results = {
            "PyKEEN, one triple a line": run_in_subprocess(_measure_pykeen, flat_path),
            "kg-pipeline, one triple a line": run_in_subprocess(_measure_kg_pipeline, flat_path),
            "kg-pipeline, grouped": run_in_subprocess(_measure_kg_pipeline, grouped_path),
            "kg-pipeline, from cache": run_in_subprocess(_measure_kg_pipeline, grouped_path),
        }
    baseline_seconds = results["PyKEEN, one triple a line"][1]
    print_table(
        [
            {
                "Loader": name,
                "Triples": f"{triple_count:,}",
                "Seconds": f"{seconds:.2f}",
                "CPU seconds": f"{cpu_seconds:.2f}",
                "Peak MB": f"{peak_megabytes:,.0f}",
                "Speed-up": f"{baseline_seconds / seconds:.1f}x",
            }
            for name, (triple_count, seconds, cpu_seconds, peak_megabytes) in results.items()
        ]
    )


if __name__ == "__main__":
    main()
