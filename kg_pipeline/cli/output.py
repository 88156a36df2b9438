"""Printing of the results of commands."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from kg_pipeline.utils.formatting import Rows, escape_control_characters, render_table


def print_lines(*lines: str, to_stderr: bool = False) -> None:
    """Print `lines` with their control characters escaped, to stdout or, if `to_stderr`, to stderr."""
    for line in lines:
        click.echo(escape_control_characters(line), err=to_stderr)


def print_json(result: Mapping[str, Any]) -> None:
    """Print `result` as one JSON object."""
    click.echo(json.dumps(result, indent=2, allow_nan=False))


def print_table(rows: Rows) -> None:
    """Print `rows` as aligned columns, or nothing if there are none."""
    if rows:
        click.echo(render_table(rows, "text"))


def print_training_json(run_path: Path, results: Mapping[str, Any]) -> None:
    """Print `run_path` and the run's `results` as one JSON object, with the keys of `test` at its top level."""
    training_results = {key: value for key, value in results.items() if key != "test"}
    print_json({"run": str(run_path)} | results["test"] | training_results)
