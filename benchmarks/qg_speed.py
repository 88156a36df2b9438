"""Time `qg generate` through the command and the API, and show that its memory does not grow with its output."""

import argparse
import logging
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import measure_command, print_table, run_in_subprocess

GENERATED_GRAPH = "fb2m-shaped"


def _write_generated_graph(directory: Path) -> dict[str, object]:
    """Return the `data` and `names` options of the FB2M-shaped graph."""
    from generate_names import write_named_graph

    triples_path, names_path = write_named_graph(directory)
    return {"data": triples_path, "names": names_path}


def _measure_api_rate(run: str, data: object = None, names: object = None, **options: object) -> float:
    """Return the questions per second, after the run and the graph are loaded."""
    import kg_pipeline as kg

    logging.getLogger("kg_pipeline").setLevel(logging.ERROR)
    generator = kg.load_run(run)
    graph = kg.load(data, names=names) if data else None
    generator.generate(graph, **options | {"limit": 50})
    start = time.perf_counter()
    questions = generator.generate(graph, **options)
    return len(questions) / (time.perf_counter() - start)


def _measure_command_row(run: str, data: object = None, **options: object) -> dict[str, str]:
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    with tempfile.TemporaryDirectory() as temp_directory:
        command = ["qg", "generate", run, *filter(None, [data]), *flags, "--out", f"{temp_directory}/q.jsonl"]
        report, seconds, peak_gb = measure_command(command)
    return {
        "Triples": f"{report['facts']:,}",
        "Questions": f"{report['questions']:,}",
        "Command, seconds": f"{seconds:.1f}",
        "Peak GB": f"{peak_gb:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data", nargs="?", help=f"a graph, or {GENERATED_GRAPH}; by default the run's graph")
    parser.add_argument("--limits", default="5000,50000")
    parser.add_argument("--num", type=int, default=1)
    parser.add_argument("--beam", type=int)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--ask", default="object")
    options = vars(parser.parse_args())
    limits = [int(limit) for limit in options.pop("limits").split(",")]
    with tempfile.TemporaryDirectory() as temp_directory:
        if options["data"] == GENERATED_GRAPH:
            os.environ["KG_PIPELINE_CACHE"] = temp_directory
            options |= run_in_subprocess(_write_generated_graph, Path(temp_directory))
        print_table([_measure_command_row(**options, limit=limit) for limit in limits])
        rate = run_in_subprocess(partial(_measure_api_rate, **options, limit=limits[0]))
    print(f"API: {rate:,.0f} questions a second")


if __name__ == "__main__":
    main()
