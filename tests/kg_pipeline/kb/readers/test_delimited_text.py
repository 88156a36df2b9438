"""Every dialect of a delimited file gives the same triples, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from operator import itemgetter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.io import text_files
from kg_pipeline.kb import KnowledgeBase, load

TRIPLES = {("Zoë", "lives in", "北京"), ("Bob", "knows", "Zoë"), ("007", "knows", "Bob")}
TAB_TEXT = "Zoë\tlives in\t北京\nBob\tknows\tZoë\n007\tknows\tBob\n"
COMMA_TEXT = TAB_TEXT.replace("\t", ",")
DIALECTS = {
    "tabs": TAB_TEXT,
    "commas": COMMA_TEXT,
    "semicolons": TAB_TEXT.replace("\t", ";"),
    "pipes": TAB_TEXT.replace("\t", "|"),
    "crlf": TAB_TEXT.replace("\n", "\r\n"),
    "cr": TAB_TEXT.replace("\n", "\r"),
    "no last newline": TAB_TEXT.strip(),
    "byte-order mark": "\ufeff" + TAB_TEXT,
    "header": "\ufeffhead,relation,tail\n" + COMMA_TEXT,
    "header in letters": "s\tp\to\n" + TAB_TEXT,
    "header in Chinese": "头实体,关系,尾实体\n" + COMMA_TEXT,
    "header of a domain": "person,relation,other\n" + COMMA_TEXT,
    "header with one unknown word": "source,interaction,target\n" + COMMA_TEXT,
    "another order": "OBJECT;Subject;Predicate\n北京;Zoë;lives in\nZoë;Bob;knows\nBob;007;knows\n",
    "more columns": ",source,subject,p,o\n0,a,Zoë,lives in,北京\n1,,Bob,knows,Zoë\n2,b,007,knows,Bob",
    "title": "My graph, final,,\n,,\nHead,Relation,Tail\n" + COMMA_TEXT,
    "joined files": "head,relation,tail\n" + COMMA_TEXT + "\ufeffhead,relation,tail\n" + COMMA_TEXT,
    "blank rows": "\n \n" + COMMA_TEXT.replace("\n", "\n\n,,\n"),
    "padding": TAB_TEXT.replace("\t", " \t\u00a0").replace("\n", " \t\n"),
    "tabs after commas": COMMA_TEXT.replace(",", ",\t"),
    "empty first column": "".join(f",{line}\n" for line in COMMA_TEXT.splitlines()),
    "quotes": '"Zoë", "lives in" , "北京"\n"Bob","knows","Zoë"\n007,knows,Bob\n',
    "tabs and quotes": '"Zoë"\t"lives in"\t"北京"\n"Bob"\t"knows"\t"Zoë"\n007\t"knows"\t"Bob"\n',
    "markdown": "| h | r | t |\n|---|:-:|---|\n|Zoë|lives in|北京|\n|Bob|knows|Zoë|\n|007|knows|Bob|",
}


def build_zip(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(members):
            archive.writestr(f"directory/{number}.txt", content)
        archive.writestr("__MACOSX/._0.txt", "")
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": text_files.zstd.compress,
    "zip": build_zip,
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_load_reads_same_triples_in_every_dialect(write_file, get_labeled_triples, dialect):
    assert get_labeled_triples(load(write_file(DIALECTS[dialect], "my triples [1].csv"))) == TRIPLES


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_load_reads_compressed_files_and_rejects_truncated_ones(write_file, get_labeled_triples, suffix):
    content = COMPRESSORS[suffix](TAB_TEXT.encode())
    kb = load(write_file(content, f"triples.tsv.{suffix}"))
    assert (kb.name, get_labeled_triples(kb)) == ("triples", TRIPLES)
    with pytest.raises(InputError, match="cannot be read"):
        load(write_file(content[:-9], f"truncated.tsv.{suffix}"))


def test_save_preserves_labels_that_resemble_nulls_and_numbers(write_file, tmp_path):
    load(write_file("NA\tr\tnull\n007\tr\t7\n")).save(tmp_path / "saved")
    assert KnowledgeBase.open(tmp_path / "saved").entities["id"].to_list() == ["007", "7", "NA", "null"]


@pytest.mark.parametrize(
    ("text", "triples"),
    [
        ('a\tr\t"x\nb\tr\tc\nd\tr\t12"\n', {("a", "r", '"x'), ("b", "r", "c"), ("d", "r", '12"')}),
        ('a|r|"x, y"\n', {("a", "r", '"x, y"')}),
        ('a,r,"x, ""y"""\nb,r,12"\n', {("a", "r", 'x, "y"'), ("b", "r", '12"')}),
        ("New York\tr\tLos Angeles\n", {("New York", "r", "Los Angeles")}),
        ("b\tf_inverse\tc\n", {("b", "f_inverse", "c")}),
        ("a,b\tr\tc,d\n", {("a,b", "r", "c,d")}),
        ("#1\tr\tb\n", {("#1", "r", "b")}),
        ("head\tpart_of\tbody\n", {("head", "part_of", "body")}),
        ("a\tr\tb\nh\tr\tt\n", {("a", "r", "b"), ("h", "r", "t")}),
        ("head,relation,tail\nhead,faces,tail\n", {("head", "faces", "tail")}),
    ],
)
def test_load_preserves_labels_verbatim(write_file, get_labeled_triples, text, triples):
    assert get_labeled_triples(load(write_file(text))) == triples


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\ta\tr\tb\n", r"triples.txt, line 1: expected 3 columns separated by tabs, found 4"),
        ("a\tr\tb\n\nc\tr\n", r"line 3: expected 3 columns separated by tabs, found 2"),
        ("a\tr\nb\tr\tc\n", r"line 1: expected 3 columns"),
        ("a,r,b\nc,r,Paris, France\n", r"line 2: .* Put quotes around"),
        ("a,r,b\nc,,d\n", r"line 2: the relation is empty"),
        ('a,r,"x\nb,r,c\nd,r,12"\n', r"line 1: a quote is not closed"),
        ("a b\nc\n", r"line 1: found 1 column"),
        ("a,b;c,d;e\n", r"line 1: either commas or semicolons"),
        ("h\tr\tt\na\tr\tb\n", r"line 1: this could be a header or data"),
        ("Al\trelation\tBo\nCy\trelation\tDi\n", r"line 1: this could be a header or data"),
        ("a,r,b\nsubject,predicate,object\nc,r,d\n", r"line 1: this could be data or a title"),
        (
            "Kopf,Bezug,Ziel\n" + "".join(f"{index},r,{index + 1}\n" for index in range(30)),
            r"line 1: this may be a header",
        ),
        ("x,y,z\n" + "".join(f"m.0{index},r,m.0a\n" for index in range(30)), r"line 1: this may be a header"),
        ("a\tr\tb\0\n", r"line 1: .* has a NUL character"),
        ("", r"triples.txt is empty"),
        ("\ufeff\n \n", r"triples.txt is empty"),
        ("head,relation,tail\n", r"there are no triples"),
        ("a\tr\tb\nМосква\tr\tb\n".encode("cp1251"), r"line 2: not UTF-8"),  # noqa: RUF001
        ("Zoë\0\tr\tb\n".encode("utf-16"), "line 1: not UTF-16"),
        ("a\tr\tb\n".encode("utf-16-le"), r"line 1: not UTF-8"),
        ("a\tr\tb\nc\tr\t" + "x" * 100_001, r"line 2: the tail is longer than the limit of 100,000 bytes"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_load_rejects_invalid_tables(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file(content))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Kopf,Bezug,Ziel\na,r,b\nb,r,c\n", "line 1: this may be a header"),
        ("Notes\nhead,relation,tail\na,r,b\n", "skipped the title"),
        ('a\t"r"\tb\n', "every relation is in quotes"),
    ],
)
def test_load_warns_about_uncertain_tables(write_file, caplog, text, warning):
    load(write_file(text))
    assert warning in caplog.text


def test_block_size_changes_neither_triples_nor_line_numbers(write_file, monkeypatch):
    text = "head,relation,tail\r\n" + "".join(f'"é{index}",r{index % 3},é{index + 1}\r\n\r\n' for index in range(40))
    expected = load(write_file(text))
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 50)
    assert load(write_file(text)).fingerprint == expected.fingerprint
    with pytest.raises(InputError, match="line 82: expected 3"):
        load(write_file(text + "a,r"))
    with pytest.raises(InputError, match="line 82: not UTF-8"):
        load(write_file(text.encode() + b"\xff"))


def test_load_enforces_archive_and_line_limits(write_file, monkeypatch):
    with pytest.raises(InputError, match="holds 2 files"):
        load(write_file(build_zip(TAB_TEXT, TAB_TEXT), "two.zip"))
    with pytest.raises(InputError, match="expands to over 500 times"):
        load(write_file(bz2.compress((b" " * 99_999 + b"\n") * 10) * 110, "bomb.bz2"))
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(InputError, match="line 2: longer than the limit of 1,000"):
        load(write_file("a\tr\tb\n" + "x" * 2000))


label_strategy = st.text("ab7 ,;\"'é北#\\", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(max_examples=60)
@given(
    triples=st.lists(st.tuples(label_strategy, label_strategy, label_strategy), min_size=1, max_size=8),
    delimiter=st.sampled_from("\t,;|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    order=st.permutations(range(3)),
)
def test_load_round_trips_any_labels(tmp_path_factory, get_labeled_triples, triples, delimiter, newline, order):
    rows = map(itemgetter(*order), [("Head", "Relation", "Tail"), *triples])
    path = tmp_path_factory.getbasetemp() / "any.txt"
    with path.open("w", encoding="utf-8", newline="") as file:
        if delimiter in ",;":
            csv.writer(file, delimiter=delimiter, lineterminator=newline).writerows(rows)
        else:
            file.writelines(delimiter.join(row) + newline for row in rows)
    assert get_labeled_triples(load(path)) == set(triples)


def test_load_accepts_rare_first_relation_that_shares_words_with_others(write_file):
    body = "".join(f"p{index}\t__people__person__languages\tl{index % 3}\n" for index in range(40))
    assert len(load(write_file("Khanty\t__people__ethnicity__languages\tKhanty_Language\n" + body)).triples) == 41


def test_load_rejects_weight_column_as_relation(write_file):
    with pytest.raises(InputError, match="line 1: no column is the relation, and 'Weight' seems to be numeric"):
        load(write_file("Source,Target,Weight\na,b,0.5\n"))
