"""Time a study through the command, and then its unchanged rerun. Without a study file, time the default study."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import DATA_DIRECTORY_HELP, print_table, run_in_subprocess

GENERATED_STUDY = "fb2m-shaped"
QUESTION_COUNT = 25_000
SAMPLING_INTERVAL_SECONDS = 0.2


def _write_generated_inputs(directory: Path) -> None:
    """Write the FB2M-shaped graph with generated names, and rule-based questions about it."""
    from generate_names import write_named_graph

    import kg_pipeline as kg

    triples_path, names_path = write_named_graph(directory)
    generator = kg.train_qg(kb=triples_path, names=names_path, out=directory / "generator")
    generator.generate_to(directory / "questions.jsonl", limit=QUESTION_COUNT, num=1, max_answers=100)


def _measure_study(arguments: list[str], working_directory: Path) -> dict[str, str]:
    """Run the command, and sample the total resident memory of its processes."""
    start = time.perf_counter()
    peak_bytes = 0
    command = psutil.Popen([sys.executable, "-m", "kg_pipeline", "ablate", *arguments], cwd=working_directory)
    status = None
    while status is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            processes = [command, *command.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        with contextlib.suppress(psutil.TimeoutExpired):
            status = command.wait(SAMPLING_INTERVAL_SECONDS)
    if status:
        raise subprocess.CalledProcessError(status, arguments)
    return {"Seconds": f"{time.perf_counter() - start:,.1f}", "Peak GB": f"{peak_bytes / 1e9:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", type=Path, help="a file of benchmarks/studies")
    parser.add_argument("--data", type=Path, default=Path(), help=DATA_DIRECTORY_HELP)
    parser.add_argument("--out", type=Path, help="a new directory to keep the study in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["KG_PIPELINE_CACHE"] = os.environ["NUMBA_CACHE_DIR"] = f"{temp_directory}/cache"
        if arguments.study and arguments.study.stem == GENERATED_STUDY:
            arguments.data = Path(temp_directory)
            run_in_subprocess(_write_generated_inputs, arguments.data)
        output_directory = arguments.out or Path(temp_directory, "study")
        command_arguments = [str(arguments.study.resolve())] if arguments.study else []
        command_arguments += ["--out", str(output_directory.resolve())]
        rows = [{"Run": name} | _measure_study(command_arguments, arguments.data) for name in ("First", "Unchanged")]
    print_table(rows)


if __name__ == "__main__":
    main()
