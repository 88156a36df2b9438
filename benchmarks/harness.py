"""Measurement, process isolation, argument parsing and output for the benchmarks. It imports no heavy library."""

import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

DATA_HELP = "a graph, as for `kg-pipeline train`"
DATA_DIRECTORY_HELP = "the directory that data/README.md describes"

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class CommandMeasurement(NamedTuple):
    """A command's JSON output, wall-clock time and peak resident memory."""

    output: Any
    seconds: float
    peak_gb: float


def run_in_subprocess(function: Callable[..., Any], *arguments: object) -> Any:
    """Call the module-level `function` with `arguments` in a new interpreter, which inherits this one's peak RSS."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def get_peak_megabytes() -> float:
    """Return this process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_RSS_UNIT / 1e6


def measure_seconds(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    """Return the wall-clock time of calling `function` with `arguments` and `options`."""
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_command(arguments: list[str], environment: dict[str, str] | None = None) -> CommandMeasurement:
    """Run `kg-pipeline` with `arguments` and `--json`, and with the additional variables in `environment`."""
    command = [sys.executable, "-m", "kg_pipeline", *arguments, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | (environment or {})) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return CommandMeasurement(json.loads(stdout), seconds, usage.ru_maxrss * _BYTES_PER_RSS_UNIT / 1e9)


def parse_settings(text: str) -> dict[str, Any]:
    """Parse `text`, the content of an inline TOML table such as `model="gt-t5", epochs=2`."""
    return tomllib.loads(f"settings = {{{text}}}")["settings"]


def parse_hardware(name: str) -> dict[str, object]:
    """Return the settings for `name`: a thread count such as "16", or a device such as "cuda"."""
    return {"threads": int(name)} if name.isdigit() else {"device": name}


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    """Print `rows` as a Markdown table, each as soon as it is measured."""
    for index, row in enumerate(rows):
        if index == 0:
            _print_row(row.keys())
            _print_row(["---"] * len(row))
        _print_row(row.values())


def _print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
