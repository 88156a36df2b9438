"""Text as Windows and Excel encode it is decoded exactly, or rejected with a message that names --encoding."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline import read_questions
from kg_pipeline.io import text_files
from kg_pipeline.kb import load

WESTERN_LABELS = [
    "Zürich",
    "São Paulo",
    "François",
    "Malmö",
    "Ærø",
    "Molière",
    "Straße",
    "Besançon",
    "Zoë",
    "Niño",
    "café",
]


@pytest.mark.parametrize("label", WESTERN_LABELS)
def test_load_detects_windows_1252_from_one_accent(write_file, get_labeled_triples, caplog, label):
    path = write_file(f"head;relation;tail\r\nEinstein;lived_in;{label}\r\n".encode("cp1252"))
    assert get_labeled_triples(load(path)) == {("Einstein", "lived_in", label)}
    assert caplog.text.count(f"read as Windows-1252, as in 'Einstein;lived_in;{label}'") == 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-8-sig"])
def test_graphs_names_and_questions_are_decoded(write_file, encoding):
    graph = write_file(
        gzip.compress(json.dumps([["Zoë", "lives in", "Zürich"]], ensure_ascii=False).encode(encoding)), "g.gz"
    )
    kb = load(graph, names=write_file("Zoë,Zoë Müller\r\n".encode(encoding), "names.csv"))
    assert kb.entities.select("id", "name").rows() == [("Zoë", "Zoë Müller"), ("Zürich", None)]
    questions = read_questions(write_file("Where does Zoë live?,Zürich\r\n".encode(encoding), "q.csv"))
    assert questions["train"][0][:2] == ("Where does Zoë live?", ("Zürich",))


def test_load_unquotes_excel_unicode_text(write_file, get_labeled_triples):
    rows = [("上海", "r", "Havana, Cuba"), ('The "Earl"', "r", "上海")]
    text = io.StringIO()
    csv.writer(text, "excel-tab").writerows(rows)
    assert get_labeled_triples(load(write_file(text.getvalue().encode("utf-16")))) == set(rows)


@settings(max_examples=60)
@given(st.text(st.characters(categories=("L", "N", "S")), min_size=1, max_size=8), st.sampled_from(["utf-8", "utf-16"]))
def test_load_decodes_any_unicode_label(tmp_path_factory, label, encoding):
    path = tmp_path_factory.getbasetemp() / "unicode.tsv"
    path.write_text(f"head\trelation\ttail\na\tr\t{label}\n", encoding)
    assert load(path).fingerprint == load([("a", "r", label)]).fingerprint


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("Wrocław i Łódź", "cp1250"), ("Москва", "cp1251"), ("北京", "gbk"), ("おおさか", "cp932"), ("Rome", "utf-16-le")],
)
def test_load_requires_encoding_for_other_code_pages(write_file, get_labeled_triples, label, encoding):
    path = write_file(f"a,r,{label}\n".encode(encoding))
    with pytest.raises(InputError, match=r"line 1: not UTF-8 text.* --encoding"):
        load(path)
    assert get_labeled_triples(load(path, encoding=encoding)) == {("a", "r", label)}


def test_load_rejects_mixed_utf8_and_windows_1252(write_file):
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        load(write_file("a,r,Zürich\n".encode() + "a,r,Malmö\n".encode("cp1252")))


def test_encoding_option_does_not_apply_to_unicode_files(write_file):
    kb = load(write_file("北京,r,b\n".encode("gbk")), names=write_file("北京,首都\n", "names.csv"), encoding="gbk")
    assert kb.entities.select("id", "name").rows() == [("b", None), ("北京", "首都")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_load_detects_encoding_after_ascii_sample(write_file, get_labeled_triples, monkeypatch, caplog, encoding):
    monkeypatch.setattr(text_files, "SAMPLE_BYTES", 64)
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 256)
    ascii_rows = [(f"a{number}", "r", "b") for number in range(100)]
    rows = [*ascii_rows, ("Zoë", "r", "Zürich"), *ascii_rows, ("José", "r", "Málaga")]
    text = "".join(",".join(row) + "\r\n" for row in rows)
    assert get_labeled_triples(load(write_file(text.encode(encoding)))) == set(rows)
    assert caplog.text.count("read as Windows-1252") == (encoding == "cp1252")


def test_load_unquotes_excel_tab_delimited_text(write_file, get_labeled_triples):
    path = write_file('Zoë\tr\t"Paris, France"\r\n"The ""Earl"""\tr\tZoë\r\n'.encode("cp1252"))
    assert get_labeled_triples(load(path)) == {("Zoë", "r", "Paris, France"), ('The "Earl"', "r", "Zoë")}


def test_load_does_not_read_mac_roman_as_windows_1252(write_file, get_labeled_triples):
    encoding = "mac-roman"
    rows = [("José", "born_in", "Málaga"), ("Zoë", "born_in", "Köln"), ("François", "born_in", "Orléans")]
    path = write_file("".join(",".join(row) + "\r\n" for row in rows).encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        load(path)
    assert get_labeled_triples(load(path, encoding=encoding)) == set(rows)
