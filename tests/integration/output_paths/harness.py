"""One contract for every writer, in Python and through the command line: no file of the user's is lost."""

import shlex
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import kg_pipeline as kg
from kg_pipeline.cli import main
from kg_pipeline.visualization.plots.plot import Plot

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
RELEASED_OUTPUTS_DIRECTORY = Path(__file__).parent / "outputs-0.2.0"
QUESTION = "what is the capital of France"
USER_CONTENT = b"question,answers\nuser data,yes\n"


@dataclass(frozen=True)
class Writer:
    """A function of (path, overwrite), its usual output path, and the files that it reads or writes beside it."""

    write: Callable[..., object]
    path: str
    replaces_earlier_output: bool = False
    input_paths: tuple[str, ...] = ()
    side_paths: tuple[str, ...] = ()


def run_command(command):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    if result.exit_code == 2:
        raise kg.InputError(result.stderr)
    assert result.exit_code == 0


def build_command_writer(command):
    return lambda path, overwrite: run_command(f"{command} {path} {'--overwrite' if overwrite else ''}")


def build_method_writer(build_object, method="save", **options):
    return lambda path, overwrite: getattr(build_object(), method)(path, overwrite=overwrite, **options)


def build_plot():
    return Plot(Figure(figsize=(1, 1)), pl.DataFrame(), "empty")


def build_subgraph():
    return kg.load("triples.csv").subgraph("France")


def evaluate_qa():
    return kg.QARun("qa").evaluate("q.csv")


def evaluate_qg():
    return kg.QGRun("qg").evaluate("q.csv", score="scored.txt")


GRAPH_INPUTS = ("graph/train.graphml", "graph/names.csv")
QA_INPUTS = ("q.csv", "qa/curve.csv")
QG_INPUTS = ("q.csv", "scored.txt", "qg/curve.csv")
EXPORT_INPUTS = ("vectors/weights.safetensors", "vectors/graph/entities.parquet")
STREAM_SIDE_FILES = ("out.csv.partial", "out.csv.progress")
QG_EVALUATE = "qg evaluate qg q.csv --score scored.txt"
WRITERS = {
    "subgraph --out": Writer(
        build_command_writer("subgraph graph France --out"),
        "out.graphml",
        replaces_earlier_output=True,
        input_paths=GRAPH_INPUTS,
    ),
    "qa ask --out": Writer(
        build_command_writer(f"qa ask qa '{QUESTION}' --kb triples.csv --names names.csv --out"),
        "out.svg",
        replaces_earlier_output=True,
        input_paths=("triples.csv", "names.csv"),
    ),
    "qa evaluate --predictions": Writer(
        build_command_writer("qa evaluate qa q.csv --kb graph --predictions"),
        "out.csv",
        replaces_earlier_output=True,
        input_paths=QA_INPUTS + GRAPH_INPUTS,
    ),
    "qg evaluate --predictions": Writer(
        build_command_writer(f"{QG_EVALUATE} --predictions"), "out.txt", input_paths=QG_INPUTS
    ),
    "qg evaluate --sheet": Writer(
        build_command_writer(f"{QG_EVALUATE} --sheet"), "out.csv", input_paths=QG_INPUTS, side_paths=("out.key.csv",)
    ),
    "qg generate --out": Writer(
        build_command_writer("qg generate qg graph --out"),
        "out.csv",
        input_paths=GRAPH_INPUTS,
        side_paths=STREAM_SIDE_FILES,
    ),
    "export --out": Writer(
        build_command_writer("export vectors --out"), "out.npy", input_paths=EXPORT_INPUTS, side_paths=("out.ids.json",)
    ),
    "QAEvaluation.save csv": Writer(
        build_method_writer(evaluate_qa), "out.csv", replaces_earlier_output=True, input_paths=QA_INPUTS
    ),
    "QAEvaluation.save tsv": Writer(build_method_writer(evaluate_qa), "out.tsv", replaces_earlier_output=True),
    "QAEvaluation.save jsonl": Writer(build_method_writer(evaluate_qa), "out.jsonl", replaces_earlier_output=True),
    "QGEvaluation.save": Writer(build_method_writer(evaluate_qg), "out.csv", input_paths=QG_INPUTS),
    "QGEvaluation.save_sheet": Writer(
        build_method_writer(evaluate_qg, "save_sheet"), "out.csv", input_paths=QG_INPUTS, side_paths=("out.key.csv",)
    ),
    "QGRun.generate_to": Writer(
        build_method_writer(lambda: kg.QGRun("qg"), "generate_to", graph="triples.csv", names="names.csv"),
        "out.csv",
        input_paths=("triples.csv", "names.csv"),
        side_paths=STREAM_SIDE_FILES,
    ),
}
for suffix in ("svg", "png", "html", "graphml"):
    WRITERS[f"Subgraph.save {suffix}"] = Writer(
        build_method_writer(build_subgraph), f"out.{suffix}", replaces_earlier_output=True
    )
for suffix in ("svg", "png", "pdf"):
    WRITERS[f"Plot.save {suffix}"] = Writer(
        build_method_writer(build_plot), f"out.{suffix}", replaces_earlier_output=True
    )
for suffix in ("parquet", "txt"):
    export_vectors = build_method_writer(lambda: kg.EmbeddingRun("vectors"), "export")
    WRITERS[f"EmbeddingRun.export {suffix}"] = Writer(export_vectors, f"out.{suffix}", input_paths=EXPORT_INPUTS)

parametrize_writers = pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)


def load_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def expect_refusal(message):
    """Assert that the block raises `InputError` and changes no file."""
    expected_files = load_files()
    with pytest.raises(kg.InputError, match=message):
        yield
    assert load_files() == expected_files
