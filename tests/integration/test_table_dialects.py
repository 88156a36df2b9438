"""Graphs, names and questions give the same result in every table dialect, or an error that names the cause."""

import csv
import gzip
import io
import json
from itertools import chain
from operator import itemgetter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.io import text_files
from kg_pipeline.io.spreadsheets import encode_table
from kg_pipeline.kb import load
from kg_pipeline.questions.loading import read_question_list

TRIPLES = [
    ("Long Jing", "grown in", "西湖"),
    ("Sencha", "grown in", "Uji, Kyōto"),
    ('The "Earl"', "tastes like", "Sencha"),
    ("007", "tastes like", "Long Jing"),
]
NAMES = [("Sencha", "Thé vert; steamed"), ("007", 'Blend "7", smoked'), ("西湖", "West Lake"), ("Long Jing", "龙井")]
QUESTIONS = [
    ("Where, then, is Sencha grown?", "Uji, Kyōto"),
    ('What tastes like "thé vert"?', "007"),
    ("龙井产自哪里?", "西湖"),
    ("Which tea; if any?", "Long Jing"),
]
SIMPLE_QUESTIONS = [
    (f"www.freebase.com/m/0{index}", "www.freebase.com/a/b/c", "www.freebase.com/m/0z", text)
    for index, (text, _) in enumerate(QUESTIONS)
]
PATH_QUESTIONS = [(text, "c(c/d/)", "a#r#b#s#c") for text, _ in QUESTIONS]


def read_fingerprint(path):
    return load(path).fingerprint


def read_entities(path):
    return load(TRIPLES, names=path).entities.rows()


def read_question_fields(path):
    return [question[:4] for question in read_question_list(path)]


READER_INPUTS = {
    read_fingerprint: (
        TRIPLES,
        [("head", "relation", "tail"), ("Sujet", "Prédicat", "Objet"), ("头实体", "关系", "尾实体")],
    ),
    read_entities: (NAMES, [("id", "name"), ("Entity ID", "Label"), ("编号", "名称")]),
    read_question_fields: (QUESTIONS, [("question", "answers"), ("Frage", "Antwort"), ("问题", "答案")]),
}


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    def write_content(content, name="mes thés 茶.txt"):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


def format_rows(rows, delimiter="\t", quoting=csv.QUOTE_MINIMAL):
    if delimiter in "\t|":
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def insert_line_breaks(cell):
    return cell if "," in cell or ";" in cell else cell.replace(" ", "\n")


@st.composite
def draw_dialect(draw, rows, headers):
    def draw_boolean():
        return draw(st.booleans())

    delimiter = draw(st.sampled_from("\t,;|"))
    if delimiter in ",;" and draw_boolean():
        rows = [list(map(insert_line_breaks, row)) for row in rows]
    if draw_boolean():
        change_case = draw(st.sampled_from([str, str.upper, str.title]))
        header = list(map(change_case, draw(st.sampled_from(headers))))
        order = draw(st.permutations(range(len(header))))
        rows = list(map(itemgetter(*order), [header, *rows]))
        if draw_boolean():
            rows = [[str(index - 1) if index else "", *row] for index, row in enumerate(rows)]  # pandas' index
    if draw_boolean():
        rows = [list(map(" {}\u00a0".format, row)) for row in rows]
    if draw_boolean():
        rows = [["Teas of 2026", *[""] * draw(st.sampled_from([0, len(rows[0]) - 1]))], *rows]
    if draw_boolean():
        rows = list(chain.from_iterable((row, [""] * len(row), []) for row in rows))
    text = format_rows(rows, delimiter, draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])))
    text = draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from(["", f"sep={delimiter}\n"])) + text
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@pytest.mark.parametrize("read", READER_INPUTS)
def test_readers_give_same_result_in_any_dialect(write_file, read):
    rows, headers = READER_INPUTS[read]
    expected = read(write_file(format_rows([headers[0], *rows])))

    @settings(max_examples=10)
    @given(draw_dialect(rows, headers))
    def check_dialect(text):
        assert read(write_file(text)) == expected

    check_dialect()


@pytest.mark.parametrize(
    ("header", "rows"), [("s r o question", SIMPLE_QUESTIONS), ("question answer path", PATH_QUESTIONS)]
)
def test_published_questions_are_read_from_spreadsheet_exports(write_file, header, rows):
    preamble = [("My set", "", ""), header.split()]
    padded = [list(map(" {} ".format, (*row, ""))) for row in rows]
    expected = read_question_fields(write_file(format_rows(rows)))
    assert read_question_fields(write_file(format_rows([*preamble, *padded], ";"))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Well, who?;a|b\nSo, when?;c|d\n",
        '"Well, who?",a|b\n"So, when?",c|d\n',
        """,0,1\n0,"Well, who?","['a', 'b']"\n1,"So, when?",['c' 'd']\n""",
        "\n".join(
            json.dumps({" Question": question, "ANSWER ": answers})
            for question, answers in [("Well, who?", "a|b"), ("So, when?", "c|d")]
        ),
    ],
)
def test_questions_may_have_commas_and_several_answers(write_file, text):
    assert [question[:2] for question in read_question_fields(write_file(text))] == [
        ("Well, who?", ("a", "b")),
        ("So, when?", ("c", "d")),
    ]


def test_header_takes_precedence_over_published_format(write_file):
    assert read_question_fields(write_file("id\tanswer\tquestion\n1\t7\tWho?\n2\t8\tWhen?\n"))[0] == (
        "Who?",
        ("7",),
        None,
        (),
    )


def test_load_does_not_read_header_row_as_triple(write_file):
    assert read_fingerprint(
        [("Object", "Predicate", "Subject"), *(triple[::-1] for triple in TRIPLES)]
    ) == read_fingerprint(TRIPLES)
    assert read_fingerprint(write_file(format_rows([("Column1", "Column2", "Column3"), *TRIPLES]))) == read_fingerprint(
        TRIPLES
    )
    assert len(load(write_file("0,1,2\n2,1,0\n")).triples) == 2


@pytest.mark.parametrize(
    "triples",
    [
        [("1", "2", "3"), ("4", "5", "-6")],
        [("Ana", "relación", "Luis"), ("Luis", "relación", "Eva")],
        [('{"id": 1}', "links", "b")],
        [("Who?, Me?", "directed_by", "Bob")],
    ],
)
def test_load_keeps_triples_that_resemble_headers_json_or_questions(write_file, triples):
    delimiter = "|" if "?" in triples[0][0] else "\t"
    assert {*load(write_file(format_rows(triples, delimiter))).graph.edges(keys=True)} == {
        (head, tail, relation) for head, relation, tail in triples
    }


def test_load_keeps_first_row_of_named_frames_and_mappings(write_file):
    frame = pl.DataFrame([("end", "label", "start"), ("a", "r", "b")], ["head", "relation", "tail"], orient="row")
    assert {*load(frame).graph.edges} == {("end", "start", "label"), ("a", "b", "r")}
    assert load([("key", "r", "b")], names={"key": "Title"}).entities["name"].to_list() == [None, "Title"]


@pytest.mark.parametrize("first_question", ["请问姚明的妻子叫什么名字", "Name a French city.", "opposite of question"])
def test_first_question_needs_no_question_mark(write_file, first_question):
    assert (
        read_question_fields(write_file(f"{first_question}\tanswer\nWho is it?\ta\nWhen was it?\tb\n"))[0][0]
        == first_question
    )


@pytest.mark.parametrize(
    ("read", "text"), [(read_entities, 'Sencha\t"Blend"\n'), (read_question_fields, '"Who?"\ta\n')]
)
def test_readers_warn_about_retained_quotes(write_file, caplog, read, text):
    read(write_file(text))
    assert "is in quotes" in caplog.text


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_written_questions_round_trip(write_file, suffix):
    rows = [('Who blends "Earl"?', ('"=1"', 'The "7"')), ("-1, or not?", ())]
    table = pl.DataFrame([(text, list(answers)) for text, answers in rows], ["question", "answers"], orient="row")
    assert [question[:2] for question in read_question_fields(write_file(encode_table(table, suffix)))] == rows


def test_quoted_cell_may_span_blocks(write_file, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 30)
    questions = read_question_list(write_file("question,answers\n" + '"Who\n\nis\nit?",a\n' * 9))
    assert [(question.text, question.line) for question in questions] == [
        ("Who is it?", 2 + 4 * index) for index in range(9)
    ]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_fingerprint, "Teas\n" + format_rows([("Tee", "Bezug", "Ort"), *TRIPLES]), "line 2: this may be a header"),
        (read_fingerprint, '{"head":"a","relation":"r"}\n', r"has the columns \['head', 'relation'\].* --columns"),
        (read_entities, "id,name\n007," + "x" * 100_001, "line 2: the name is longer than the limit"),
        (read_question_fields, format_rows([("Anliegen", "Ergebnis"), *QUESTIONS]), "line 1: this may be a header"),
        (read_question_fields, "题目,结果\n龙井产自哪里,西湖\n", "line 1: this may be a header"),
        (read_question_fields, "Well, who is it?\nSo, when?\n", "line 1: the second column, .* hold the questions"),
        (read_question_fields, "Uji\twhere is [Sencha] grown\n", "line 1: the second column"),
        (read_fingerprint, "2\n0\t1\t0\n1\t2\t0\n", "line 1: expected 3 columns"),
        (
            read_fingerprint,
            'head,relation,tail\ntv,size,"55\nradio,size,7\nphone,6"\n',
            "line 2: a quote is not closed",
        ),
        (read_question_fields, "question,topic\nWho?,a\n", "line 1: .* no column is the answers"),
        (read_question_fields, "question,answer,answer\nWho?,a,b\n", "line 1: more than one column is named 'answer'"),
        (read_question_fields, 'question,answers\n"Who?,a\nWhen?,b\n', "line 2: a quote is not closed"),
        (
            read_question_fields,
            format_rows([("object", "relation", "subject", "question"), *SIMPLE_QUESTIONS]),
            "line 1: .* unlike the other",
        ),
        (read_question_fields, 'Quiz\n{"question":"Who?","answers":"a"}\n', "line 1: not JSON"),
        (
            read_question_fields,
            json.dumps({"question": "Who?", "answers": "x" * 100_001}),
            "line 1: the answer is longer",
        ),
        (read_question_fields, '{"question": "\\ud800?", "answers": "a"}', "line 1: .* half of a Unicode character"),
    ],
    ids=lambda value: getattr(value, "__name__", ascii(value)[:30]),
)
def test_readers_reject_ambiguous_and_oversized_input(write_file, read, content, message):
    with pytest.raises(InputError, match=message):
        read(write_file(content))


def test_expansion_limit_applies_to_archives_and_parquet(write_file, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_EXPANSION_RATIO", 1)
    table = io.BytesIO()
    pl.DataFrame({"question": ["Who?"] * 50_000, "answers": "a"}).write_parquet(table)
    for path in (
        write_file(gzip.compress(b"Who?\ta\n" * 50_000), "many.gz"),
        write_file(table.getvalue(), "many.parquet"),
    ):
        for read in (read_entities, read_question_fields):
            with pytest.raises(InputError, match="expands to over"):
                read(path)


def test_load_rejects_deeply_nested_rdf(write_file):
    deep = "<a> <r> " + "<<( <a> <r> " * 100_000 + "<b>" + " )>>" * 100_000 + " .\n"
    with pytest.raises(InputError, match="line 2: triples are nested over 1,000 deep"):
        load(write_file("<a> <r> <b> .\n" + deep, "deep.ttl"))
    assert len(load(write_file('<a> <r> "1 <<( 2" . # <<(\n' * 1_001, "flat.ttl")).triples) == 1
