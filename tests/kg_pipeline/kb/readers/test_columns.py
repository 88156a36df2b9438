"""Column roles in other programs' exports, in tables without a header, and by the user's selection."""

import random
from pathlib import Path

import networkx as nx
import pandas as pd
import polars as pl
import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load

CASES_DIRECTORY = Path(__file__).with_name("cases")
TRIPLES = {("a", "r", "b"), ("b", "q", "c")}
EDGES = {("a", "related_to", "b"), ("b", "related_to", "c")}


def format_rows(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def generate_triples(head="e{}", relation="r{}", tail="e{}"):
    rng = random.Random(0)
    return [
        (head.format(rng.randrange(40)), relation.format(rng.randrange(4)), tail.format(rng.randrange(40)))
        for _ in range(300)
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gephi_edges.csv", {("Ada", "born_in", "London"), ("Ada", "died_in", "London")}),
        ("label_column.csv", {("Paris", "capital_of", "France")}),
        ("no_break_space.csv", {("Marie Curie", "born_in", "Warsaw"), ("Marie Curie", "spouse", "Pierre Curie")}),
        ("float_ids.csv", {("1", "a", "2"), ("2", "a", "3"), ("3", "a", "1")}),
        ("neo4j", {("1", "BORN_IN", "2"), ("2", "LOCATED_IN", "3")}),
    ],
)
def test_load_reads_exports_of_other_programs(get_labeled_triples, name, expected):
    assert get_labeled_triples(load(CASES_DIRECTORY / name)) == expected


def test_load_reads_names_from_neo4j_nodes():
    explicit = load(CASES_DIRECTORY / "neo4j/relationships.csv", names=CASES_DIRECTORY / "neo4j/nodes.csv")
    for kb in (load(CASES_DIRECTORY / "neo4j"), explicit):
        assert kb.entities["name"].to_list() == ["Marie", "Warsaw", "Poland"]


def test_load_does_not_read_neo4j_label_as_name(write_file):
    names = write_file("personId:ID(Person),:LABEL,title:string\na,Person,Ada\n", "nodes.csv")
    assert load(TRIPLES, names=names).entities["name"].to_list() == ["Ada", None, None]


def test_two_column_edge_list_equals_networkx_graph():
    frame = pd.read_csv(CASES_DIRECTORY / "source_target.csv")
    expected = load(nx.from_pandas_edgelist(frame, create_using=nx.DiGraph)).fingerprint
    assert load(CASES_DIRECTORY / "source_target.csv").fingerprint == load(frame).fingerprint == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,from,to\n0,a,b\n1,b,c\n", EDGES),
        ("Source,Target,Type,Id,Label,Weight\na,b,Directed,0,,1\nb,c,Directed,1,,1\n", EDGES),
        ("Source,Target,Type,Weight\na,b,Directed,1\nb,c,Directed,2\n", EDGES),
        ("Source,Target,Type,Kind\na,b,Undirected,r\nb,c,Directed,q\n", {*TRIPLES, ("b", "r", "a")}),
        ("source,type,target\na,directed,b\n", {("a", "directed", "b")}),
        ("h,r,t,y\nx,p,z,-1\na,p,z,+1\n", {("a", "p", "z")}),
        ("source,target,type,Is True\na,b,r,TRUE\na,c,r,FALSE\nb,c,q,True\n", TRIPLES),
        ("head,relation,tail,label\na,r,b,0\nb,q,c,2\n", TRIPLES),
        ("a   r  b \n  b q c\n", TRIPLES),
        (
            'head relation tail\n"New York" in U.S.,_the\nb q c\nb q d\n',
            {("New York", "in", "U.S.,_the"), ("b", "q", "c"), ("b", "q", "d")},
        ),
    ],
)
def test_load_reads_edge_lists(write_file, get_labeled_triples, text, expected):
    assert get_labeled_triples(load(write_file(text))) == expected


def test_space_separated_file_equals_json_lines(get_labeled_triples):
    expected = set()
    for row in get_labeled_triples(load(CASES_DIRECTORY / "objects.jsonl")):
        expected.add(tuple(cell.replace(" ", "_") for cell in row))
    assert len(expected) == 6
    assert get_labeled_triples(load(CASES_DIRECTORY / "space_separated.txt")) == expected


def test_load_warns_about_ignored_columns_and_false_rows(write_file, caplog):
    load(write_file("head,relation,tail,label,year,note\na,r,b,1,1999,x\na,r,c,0,2000,y\n"))
    assert "ignoring the columns 'year', 'note'" in caplog.text
    assert "labeled false is not a triple; 1 dropped" in caplog.text


@pytest.mark.parametrize(
    ("name", "order", "relation_count"),
    [("head_tail_relation.tsv", "head,tail,relation", 3), ("source_target_weight.tsv", "head,tail", 1)],
)
def test_column_order_error_suggests_working_selection(name, order, relation_count):
    with pytest.raises(InputError, match=f"If so, give --columns {order} "):
        load(CASES_DIRECTORY / name)
    kb = load(CASES_DIRECTORY / name, columns=order)
    assert (kb.num_entities, kb.num_relations) == (30, relation_count)
    assert load(CASES_DIRECTORY / name, columns="head,relation,tail").num_relations == 30


@pytest.mark.parametrize("label_formats", [{}, {"head": "{}", "relation": "{}", "tail": "{}"}, {"tail": "other{}"}])
def test_load_rejects_only_swapped_column_order(write_file, label_formats):
    triples = generate_triples(**label_formats)
    expected = load(triples).fingerprint
    assert load(write_file(format_rows(triples))).fingerprint == expected
    swapped = [(head, tail, relation) for head, relation, tail in triples]
    for source in (write_file(format_rows(swapped)), pd.DataFrame(swapped)):
        with pytest.raises(InputError, match="give --columns head,tail,relation"):
            load(source)
        assert load(source, columns="head,tail,relation").fingerprint == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            format_rows((relation, head, tail) for head, relation, tail in generate_triples()),
            "--columns relation,head,tail",
        ),
        (format_rows(generate_triples(relation="0.{}5")), "--columns head,-,tail"),
        ("source,target,label\na,b,1\na,c,0\n", "'label' could be the relation, or say whether each edge is true"),
        ("h,r,t,label\n" + "a,p,b,1\n" * 100 + "a,p,c,maybe\n", "line 102: the truth column has 'maybe'"),
        ("(a, r, b)\n(b, q, c)\n", "line 1: every row is in brackets"),
        ("Ada Lovelace,New York\nAlan Turing,Maida Vale\n", "expected 3 columns separated by commas, found 2"),
        ("a r b\nb q c\nNew York in USA\n", "line 3: expected 3 columns separated by spaces, found 4"),
    ],
    ids=lambda value: value[:24],
)
def test_load_rejects_ambiguous_tables(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load(write_file(text))


def test_load_accepts_numeric_tails(write_file):
    assert load(write_file(format_rows(generate_triples(tail="{}.5")))).num_relations == 4


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("My data\nYear;Cause;Effect;Verb\n1;a;b;r\n2;b;c;q\n", "head=cause, relation=Verb, tail=EFFECT"),
        ("year,cause,effect,verb\n1,a,b,r\n2,b,c,q\n", ["cause", "verb", "effect"]),
        ("year,cause,effect,verb\n1,a,b,r\n2,b,c,q\n", {"head": "cause", "relation": 4, "tail": 3}),
        ("1\ta\tb\tr\tx\n2\tb\tc\tq\ty\n", "2,4,3"),
        ("1|a|b|r\n2|b|c|q\n", "-,head,tail,relation"),
        ("head,relation,tail\nb,r,a\nc,q,b\n", (3, 2, 1)),
        ("a,r,b,1\na,r,c,-1\nb,q,c,1\n", "head,relation,tail,truth"),
        ("head,relation,tail,label\na,r,b,1\nb,q,c,0\n", "head=head,relation=relation,tail=tail"),
        ('{"x": "a", "y": "b", "z": "r"}\n{"z": "q", "x": "b", "y": "c"}\n', "x,z,y"),
        ('[["a", "b", "r", 1], ["b", "c", "q", 2]]', "head,tail,relation"),
    ],
)
def test_load_reads_selected_columns_of_files(write_file, get_labeled_triples, text, columns):
    assert get_labeled_triples(load(write_file(text), columns=columns)) == TRIPLES


def test_load_reads_selected_columns_of_objects(get_labeled_triples):
    rows = [("b", 1, "a", "r"), ("c", 2, "b", "q")]
    frame = pl.DataFrame(rows, ["w", "x", "y", "z"], orient="row")
    assert (
        get_labeled_triples(load(frame, columns="y,z,w")) == get_labeled_triples(load(rows, columns="3,4,1")) == TRIPLES
    )
    assert load(TRIPLES, names=frame, name_columns="y,z").entities["name"].to_list() == ["r", "q", None]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("head=1", "needs a distinct column for each of head, tail"),
        ("1,1,2", "needs a distinct column"),
        ("head=1,verb=2,tail=3", "the roles are head, relation, tail, truth, direction"),
        (7, "is not a valid selection"),
        ("0,1,2", "Column numbers start at 1"),
        ("1,2,9", r"line 1 has the columns \['x', 'y', 'z'\], which do not include all of \[1, 2, 9\]"),
        ("x,y,w", "Correct --columns"),
    ],
)
def test_load_rejects_invalid_selections(write_file, columns, message):
    with pytest.raises(InputError, match=message):
        load(write_file("x,y,z\na,r,b\n"), columns=columns)


@pytest.mark.parametrize("variant", ["Zoe\u0308 B", "Zoë\u202fB", "\u200bZoë B", "Zo\u00adë B"])
def test_load_merges_unicode_variants_of_label(write_file, variant):
    kb = load([("Zoë B", "r", "x"), (variant, "r", "y")], names={variant: "Z"})
    assert kb.entities.select("id", "name").rows() == [("Zoë B", "Z"), ("x", None), ("y", None)]


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("007,a,7.0\n7,a,8.0\n", ["007", "7", "8"]),
        ("2,is,film\nApp,version,2.0\n", ["2", "2.0", "App", "film"]),
        ("App,version,1.0\nApp,version,2.0\n", ["1.0", "2.0", "App"]),
    ],
)
def test_load_merges_floats_only_in_id_columns(write_file, text, entities):
    assert load(write_file(text)).entities["id"].to_list() == entities


def test_float_ids_of_names_match_integer_ids(write_file):
    assert load([(1, "r", 2)], names=write_file("id,name\n1.0,Al\n")).entities["name"].to_list() == ["Al", None]


def test_openke_ids_with_same_label_stay_distinct():
    kb = load(CASES_DIRECTORY / "openke_duplicate_label")
    assert kb.num_entities == 30
    assert kb.entities["name"].drop_nulls().to_list() == ["P3", "P3"]


@pytest.fixture(params=["pandas", "csv", "json"])
def convert_frame(request, write_file):
    """Return a function that converts a pandas frame to each kind of source that can repeat a column name."""
    return {
        "pandas": lambda frame: frame,
        "csv": lambda frame: write_file(frame.to_csv(index=False)),
        "json": lambda frame: write_file(frame.to_json(orient="split"), "table.json"),
    }[request.param]


def test_load_rejects_duplicate_name_of_column_that_is_read(convert_frame):
    triples = convert_frame(pd.DataFrame([["a", "r", "b", "c"]], columns=["head", "relation", "tail", "tail"]))
    for columns in (None, "head=head,tail=tail"):
        with pytest.raises(InputError, match=r"more than one column is named 'tail'\. Rename one"):
            load(triples, columns=columns)
    names = convert_frame(pd.DataFrame([["a", "Ada", "Al"]], columns=["id", "name", "name"]))
    with pytest.raises(InputError, match="more than one column is named 'name'"):
        load(TRIPLES, names=names)


def test_load_accepts_duplicate_names_of_ignored_or_numbered_columns(convert_frame, get_labeled_triples):
    frame = pd.DataFrame([["x", "y", "a", "r", "b"]], columns=["note", "note", "head", "relation", "tail"])
    assert get_labeled_triples(load(convert_frame(frame))) == {("a", "r", "b")}
    frame = pd.DataFrame([["a", "r", "b", "c"]], columns=["head", "relation", "tail", "tail"])
    assert get_labeled_triples(load(convert_frame(frame), columns="1,2,3")) == {("a", "r", "b")}
    assert get_labeled_triples(load(convert_frame(frame), columns="1,2,4")) == {("a", "r", "c")}
