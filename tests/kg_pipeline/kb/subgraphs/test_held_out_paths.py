"""Paths mark the edges that are held out of train."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.cli import main

EXPECTED_TEXT = "a <-[r]-> b -[r|s (valid)]-> c -[r]-> <-[r (test)]- d"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("graph")
    for split, triples in {"train": ["arb", "bra", "brc", "crd", "dse"], "valid": ["bsc"], "test": ["drc"]}.items():
        (directory / f"{split}.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return kg.train(directory, dim=4, epochs=1, out=tmp_path_factory.mktemp("run"))


def test_path_has_the_split_of_each_triple(run):
    [path] = run.kb.paths("a", "d")
    assert repr(path) == path.text == EXPECTED_TEXT
    splits = dict(zip(map("".join, path.facts), path.splits, strict=True))
    assert splits == {"arb": "train", "bra": "train", "brc": "train", "bsc": "valid", "crd": "train", "drc": "test"}
    assert run.kb.unsplit().paths("a", "d")[0].text == "a <-[r]-> b -[r|s]-> c <-[r]-> d"


def test_paths_command_prints_the_splits(run):
    arguments = ["paths", str(run.path), "a", "d"]
    assert CliRunner().invoke(main, arguments).stdout == EXPECTED_TEXT + "\n"
    [result] = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["results"]
    assert result["splits"] == list(run.kb.paths("a", "d")[0].splits)


def test_diagram_marks_the_held_out_edges_of_a_highlighted_path(run, tmp_path):
    subgraph = run.kb.subgraph("a").highlight(run.kb.paths("a", "d"))
    texts = set(ElementTree.parse(subgraph.save(tmp_path / "diagram.svg")).getroot().itertext())
    assert {"r", "s (valid)", "r (test)"} <= texts
