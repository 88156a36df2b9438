"""An existing file is replaced only on request, or if it is an earlier output of the same writer."""

import inspect
import io
import shutil
from itertools import permutations
from pathlib import Path

import click
import networkx as nx
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

import kg_pipeline as kg
from kg_pipeline.cli import main
from tests.integration.output_paths.harness import (
    QG_EVALUATE,
    RELEASED_OUTPUTS_DIRECTORY,
    USER_CONTENT,
    WRITERS,
    build_plot,
    build_subgraph,
    evaluate_qa,
    expect_refusal,
    load_files,
    parametrize_writers,
    run_command,
)


def test_writer_table_covers_public_api_and_commands():
    def list_output_options(command, prefix):
        if isinstance(command, click.Group):
            for name, subcommand in command.commands.items():
                yield from list_output_options(subcommand, f"{prefix}{name} ")
        for parameter in command.params:
            if parameter.name in ("out", "predictions", "sheet") and parameter.metavar not in ("RUN", "DIR"):
                yield prefix + parameter.opts[0]

    expected = set(list_output_options(main, ""))
    for name in kg.__all__:
        for method, _ in inspect.getmembers(getattr(kg, name), inspect.isfunction):
            if method.startswith(("save", "export", "generate_to")):
                expected.add(f"{name}.{method}")
    covered = {*WRITERS, *(name.split()[0] for name in WRITERS)}
    # `KnowledgeBase.save` writes a directory, and is tested in test_output_directories.py.
    assert expected - covered == {"KnowledgeBase.save"}


@parametrize_writers
def test_writer_replaces_only_earlier_output_without_overwrite(writer):
    for path in map(Path, (*writer.side_paths, writer.path)):
        path.write_bytes(USER_CONTENT)
        with expect_refusal(f"{path} already exists.*--overwrite"):
            writer.write(writer.path, overwrite=False)
        path.unlink()
    for path in map(Path, (*writer.side_paths, writer.path)):
        path.write_bytes(USER_CONTENT)
    writer.write(writer.path, overwrite=True)
    assert USER_CONTENT not in load_files().values()
    if writer.replaces_earlier_output:
        inode = Path(writer.path).stat().st_ino
        writer.write(writer.path, overwrite=False)
        assert Path(writer.path).stat().st_ino != inode
    else:
        with expect_refusal("already exists"):
            writer.write(writer.path, overwrite=False)


def test_empty_file_is_replaced_without_overwrite():
    Path("empty.svg").touch()
    assert build_subgraph().save("empty.svg").stat().st_size


@pytest.mark.parametrize("released_path", sorted(RELEASED_OUTPUTS_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_outputs_of_released_version_are_recognized(released_path):
    builders = {"subgraph": build_subgraph, "predictions": evaluate_qa}
    path = Path(shutil.copy(released_path, "."))
    assert builders[path.stem]().save(path).read_bytes() != released_path.read_bytes()


def test_annotated_or_empty_subgraph_is_recognized():
    run = kg.EmbeddingRun("vectors")
    subgraphs = [run.annotate(run.kb.subgraph("France")), run.kb.subgraph("France", hops=0)]
    for subgraph in subgraphs * 2:
        assert nx.read_graphml(subgraph.save("out.graphml")).number_of_edges() == len(subgraph.triples)


@pytest.mark.parametrize("suffix", ["png", "svg"])
def test_plot_and_subgraph_do_not_replace_each_other(suffix):
    for first, second in permutations([build_plot(), build_subgraph()]):
        path = first.save(f"out.{suffix}", overwrite=True)
        with expect_refusal("already exists"):
            second.save(path)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_foreign_figure_with_same_size_and_colors_is_kept(suffix):
    figure = Figure(figsize=(8.4, 5.8))
    figure.subplots().bar([1, 2, 3], 1, color=["#1f2937", "#64748b", "#d1d5db"])
    figure.savefig(f"user.{suffix}", dpi=200)
    with expect_refusal("already exists"):
        build_plot().save(f"user.{suffix}")


def test_foreign_graphs_and_images_are_kept():
    nx.write_graphml(build_subgraph().to_networkx(), "user.graphml", named_key_ids=True)
    Image.new("RGBA", (90, 90), "#2563eb").save("user.png")
    Path("user.html").write_text("<!doctype html>\n<title>User</title>")
    Path("user.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"><title>User</title></svg>')
    for path in ("user.graphml", "user.png", "user.html", "user.svg"):
        with expect_refusal("already exists"):
            build_subgraph().save(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: content + b"checked by Ann\n",
        lambda content: (
            pl.read_csv(io.BytesIO(content)).with_columns(verdict=True).write_csv(include_bom=True).encode()
        ),
    ],
    ids=["saved by a spreadsheet", "with a note", "with another column"],
)
def test_edited_predictions_are_kept(edit):
    evaluation = evaluate_qa()
    path = evaluation.save("out.csv")
    path.write_bytes(edit(path.read_bytes()))
    with expect_refusal("already exists"):
        evaluation.save(path)


def test_side_file_is_not_written_through_symlink():
    Path("user.txt").write_bytes(USER_CONTENT)
    Path("out.csv.partial").symlink_to("user.txt")
    WRITERS["QGRun.generate_to"].write("out.csv", overwrite=True)
    assert Path("user.txt").read_bytes() == USER_CONTENT


@pytest.mark.parametrize("name", [name for name in WRITERS if "--" in name])
def test_command_validates_output_path_before_reading_inputs(name):
    for path in ("triples.csv", "q.csv", "graph/train.graphml"):
        Path(path).write_bytes(b"")  # reading any of them would raise another error
    with expect_refusal("names.csv is not a directory"):
        WRITERS[name].write(f"names.csv/{WRITERS[name].path}", overwrite=True)


@pytest.mark.parametrize("predictions", ["s.csv", "absent/../s.csv", "s.key.csv", "s.csv/p.txt"])
def test_command_rejects_colliding_outputs(predictions):
    with expect_refusal("would replace each other"):
        run_command(f"{QG_EVALUATE} --sheet s.csv --predictions {predictions} --overwrite")
