from pathlib import Path

import pytest

import kg_pipeline as kg

FAST_OPTIONS = ("--dim", "16", "--epochs", "5")


def test_search_facts_and_paths_query_the_graph(run_command, run_json_command):
    assert run_json_command("search", "sample", "einstien", "--top", "1")["results"][0]["id"] == "Albert_Einstein"
    assert "No entity matches" in run_command("search", "sample", "qqqqq").stderr
    (triple,) = run_json_command("facts", "sample", "Peking", "--direction", "IN", "--relation", "capital")["results"]
    assert (triple["head"], triple["tail"]) == ("China", "Beijing")
    assert run_command("paths", "sample", "Warsaw", "Europe", "--top", "1", "--direction", "out").stdout == (
        "Warsaw -[located_in]-> Poland -[located_in]-> Europe\n"
    )
    assert run_json_command("paths", "sample", "Warsaw", "Europe", "--max-hops", "1") == {"results": []}


@pytest.mark.parametrize(
    ("suffix", "expected_prefix"),
    [("svg", b"<svg"), ("PNG", b"\x89PNG"), ("html", b"<!doctype"), ("graphml", b"<graphml")],
)
def test_subgraph_writes_each_format(run_json_command, suffix, expected_prefix):
    result = run_json_command(
        "subgraph", "sample", "marie curie", "--hops", "2", "--out", f"a directory/curie.{suffix}"
    )
    assert Path(result["file"]).read_bytes().startswith(expected_prefix)
    assert result["facts"] == kg.load("sample").subgraph("Marie_Curie", 2).to_frame().to_dicts()
    assert result["capped"]


def test_subgraph_highlights_a_path_and_annotates_with_a_run(run_command, run_json_command):
    run_command("train", "sample", *FAST_OPTIONS, "--out", "run")
    result = run_json_command("subgraph", "sample", "Warsaw", "--hops", "0", "--path-to", "Paris", "--run", "run")
    assert {"Warsaw", "Paris"} < {entity["id"] for entity in result["entities"]}
    assert [0 <= triple["plausibility"] <= 1 for triple in result["facts"]] == [True, True]


def test_subgraph_accepts_an_abbreviated_relation(run_json_command):
    Path("triples.tsv").write_text("/m/01\t/people/person/born_in\t/m/02\n/m/01\t/people/person/spouse\t/m/03\n")
    triples = run_json_command("subgraph", "triples.tsv", "m.01", "--relation", "born_in")["facts"]
    assert [triple["tail"] for triple in triples] == ["/m/02"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sample", "Detriot"], "Did you mean Detroit"),
        (["sample", "Cambridge"], "Cambridge_Massachusetts"),
        (["sample", "Paris", "--out", "paris.pdf"], "ends in .svg, .png, .html, .graphml"),
        (["sample", "Paris", "--max-nodes", "many"], "neither a number nor all"),
        (["sample", "Paris", "--path-to", "Euro", "--relation", "capital"], "Try it without --relation"),
        (["umls", "virus", "--hops", "2", "--max-nodes", "all", "--out", "all.svg"], "Lower max_facts (--max-facts)"),
    ],
)
def test_subgraph_rejects_invalid_input_and_writes_nothing(run_command, arguments, message):
    assert message in run_command("subgraph", *arguments, exit_code=2).stderr
    assert not any(Path().iterdir())


@pytest.mark.parametrize("data", ["graph", "graph/../graph/train.graphml"])
def test_subgraph_never_replaces_its_source(run_command, data):
    run_command("subgraph", "sample", "Paris", "--out", "graph/train.graphml")
    original_content = Path("graph/train.graphml").read_bytes()
    assert "is an input" in run_command("subgraph", data, "France", "--out", "graph/train.graphml", exit_code=2).stderr
    assert Path("graph/train.graphml").read_bytes() == original_content
