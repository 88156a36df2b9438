import json
from itertools import chain

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kg_pipeline as kg
from kg_pipeline.questions.loading import find_bundled_graph, read_question_list

RECORDS = [
    {"question": "Who, then, wrote Dune?", "answers": ["Frank Herbert", "NA"], "topic": "007", "path": ["^wrote"]},
    {"question": "When?", "answers": [1965], "topic": None, "path": None},
]
EXPECTED_FIELDS = [
    ("Who, then, wrote Dune?", ("Frank Herbert", "NA"), "007", (("^wrote",),)),
    ("When?", ("1965",), None, ()),
]
FILE_CONTENTS = {
    "q.tsv": "question\tanswers\ttopic\tpath\nWho, then, wrote Dune?\tFrank Herbert|NA\t007\t^wrote\nWhen?\t1965\t\t\n",
    "short.tsv": "question\tanswers\ttopic\tpath\nWho, then, wrote Dune?\tFrank Herbert|NA\t007\t^wrote\nWhen?\t1965\n",
    "q.csv": 'id,Path,Topic,Answer,Question\n1,^wrote,007,Frank Herbert | NA,"Who, then, wrote Dune?"\n2,,,1965,When?',
    "excel.csv": "\ufeffMy quiz;;;\r\n;;;\r\nQUESTION;ANSWERS;TOPIC;PATH\r\n"
    "Who, then, wrote Dune? ;Frank Herbert|NA|;007;^wrote\r\n\r\nWhen?;1965;;\r\n",
    "q.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "q.json": json.dumps(RECORDS, indent=2),
    "one-line.json": json.dumps(RECORDS),
}


def list_lines(splits):
    return [question.line for question in chain(*splits.values())]


def list_split_sizes(splits):
    return [len(questions) for questions in splits.values()]


def count_distinct_texts(questions):
    return len({question.text for question in questions})


@pytest.fixture
def read_fields(tmp_path):
    def write_and_read(text, name="q.txt"):
        (tmp_path / name).write_text(text, "utf-8", newline="")
        return [question[:4] for question in read_question_list(tmp_path / name)]

    return write_and_read


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_table_and_json_dialects_give_the_same_questions(read_fields, name):
    assert read_fields(FILE_CONTENTS[name], name) == EXPECTED_FIELDS


def test_frames_dictionaries_and_parquet_give_the_same_questions(tmp_path):
    frame = pl.DataFrame(RECORDS, strict=False)
    frame.write_parquet(tmp_path / "q.parquet")
    for source in (RECORDS, frame, pd.DataFrame(RECORDS), tmp_path / "q.parquet"):
        assert [question[:4] for question in read_question_list(source)] == EXPECTED_FIELDS


def test_pandas_frame_with_duplicate_answer_columns_is_rejected():
    frame = pd.DataFrame([["Who?", "a", "b"]], columns=["question", "answers", "answers"])
    with pytest.raises(kg.InputError, match="more than one column is named 'answers'"):
        read_question_list(frame)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[Dune] was by whom\tA, B|C", ("[Dune] was by whom", ("A, B", "C"), None, ())),
        ("a 's r 's s ?\tc(c/d/)\ta#r#b#s#c#<end>#c", ("a 's r 's s ?", ("c", "d"), "a", (("r", "s"),))),
        (" a 's r ?\tB_(x)(C_(y)/B_(x)/)\ta#r#B_(x)", ("a 's r ?", ("C_(y)", "B_(x)"), "a", (("r",),))),
        ("1_2\tne_s\t0_2", ("ne s", ("0_2",), "1_2", (("ne", "s"),))),
        (
            'www.freebase.com/m/01\twww.freebase.com/a/b/c\twww.freebase.com/m/02\t"who is it',
            ('"who is it', ("www.freebase.com/m/02",), "www.freebase.com/m/01", (("www.freebase.com/a/b/c",),)),
        ),
    ],
)
def test_published_line_formats_are_detected(read_fields, line, expected):
    assert read_fields(f"{line}\n{line}\n") == [expected] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("question,answers\n", "holds no questions"),
        ("Who?\nWhen?\n", "line 1: found 1 column"),
        ("question,answers\nWho, then?,me\n", "line 2: expected 2 columns"),
        ('{"question": "a", "answers": "b"}\n{"question": \n', "line 2: not JSON"),
        ('{"question": "a", "answers": "b"}\n{"q": "a"}\n', "line 2: .* keys question, answers"),
        ('{"question": "a", "answers": [{"id": "b"}]}', "line 1: answers is .* plain text"),
        ("1_2\tn\t1_1\n1_2\tn\t1_1\n1_2\tn\n", "line 3: .* unlike the other lines"),
        ("1\t2 3\twho is <e>\n", "list of relations"),
        (f"question\tanswers\n{'x' * 1001}\ta\n", "line 2: .* limit of 1,000"),
    ],
)
def test_malformed_file_is_rejected_with_its_line(read_fields, text, message):
    with pytest.raises(kg.InputError, match=message):
        read_fields(text)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=200))
def test_holdout_keeps_every_row_and_groups_duplicates(numbers):
    splits = kg.read_questions([{"question": f"q{number}", "answers": "a"} for number in numbers])
    assert sorted(list_lines(splits)) == list(range(1, len(numbers) + 1))
    assert sum(map(count_distinct_texts, splits.values())) == len(set(numbers))
    assert all(splits.values()) == (len(set(numbers)) >= 10)


def test_directory_provides_splits_and_a_bundled_graph(tmp_path):
    for name, count in {"train.csv": 20, "qa_dev.txt": 3}.items():
        (tmp_path / name).write_text("".join(f"{name} {index}?\ta\n" for index in range(count)))
    assert find_bundled_graph(tmp_path) is None
    (tmp_path / "kb.txt").touch()
    assert find_bundled_graph(tmp_path) == tmp_path / "kb.txt"
    assert list_split_sizes(kg.read_questions(tmp_path)) == [18, 3, 2]


@pytest.mark.parametrize(
    ("file", "sizes"),
    [
        ("PQ-2H", [1526, 191, 191]),
        ("PQ-3H", [4158, 520, 520]),
        ("PQL-2H", [1275, 159, 160]),
        ("PQL-3H_more", [1649, 206, 207]),
    ],
)
def test_pathquestion_is_split_as_in_the_paper(shared_data_directory, file, sizes):
    splits = kg.read_questions(shared_data_directory / "pathquestion" / f"{file}.txt")
    assert list_split_sizes(splits) == sizes
    assert list_lines(splits) == list(range(1, sum(sizes) + 1))


@pytest.mark.parametrize(
    ("file", "row_count"),
    [
        ("gridworld/problem_16_10_8/dev.txt", 2667),
        ("metaqa/1-hop/qa_dev.txt", 9992),
        ("simplequestions/annotated_fb_data_valid.txt", 10845),
        ("simplequestions/relation-detection/valid.replace_ne.withpool", 10309),
        ("webqsp/WebQSP.test.json", 1639),
        ("webqsp/relation-detection/WebQSP.RE.train.with_boundary.withpool.dlnlp.txt", 3116),
    ],
)
def test_every_row_of_published_sets_is_read(shared_data_directory, file, row_count):
    questions = read_question_list(shared_data_directory / file)
    assert len(questions) == row_count
    for question in questions:
        if question.candidate_paths:
            assert set(question.paths) <= set(question.candidate_paths)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "question,answer\nWhich ones?,France\nWho is it?,Al\nWhich ones?,Poland\n"),
        ("q.tsv", "Which ones?\tFrance\nWho is it?\tAl\nWhich\u00a0ones?\tPoland\nWhich ones?\tFrance\n"),
        ("q.json", '{"question": ["Which ones?", "Who is it?", "Which ones?"], "answer": ["France", "Al", "Poland"]}'),
    ],
)
def test_one_answer_per_row_gives_one_question(read_fields, name, text):
    assert [row[:2] for row in read_fields(text, name)] == [
        ("Which ones?", ("France", "Poland")),
        ("Who is it?", ("Al",)),
    ]


def test_equal_questions_with_different_topics_are_not_merged(read_fields):
    rows = read_fields("question,answer,topic\nWhere is Paris?,France,Q90\nWhere is Paris?,Texas,Q830149\n")
    assert [row[1] for row in rows] == [("France",), ("Texas",)]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("n;Gold;Item;About\n1;北京;Where?;Q1\n", "question=Item,answers=Gold,topic=About"),
        ("北京\tQ1\tWhere?\n", "answers,topic,question"),
        ('{"g": ["北京"], "i": "Where?", "a": "Q1"}', {"question": "i", "answers": "g", "topic": "a"}),
        ('[["Where?", ["北京"], "Q1"]]', "1,2,3"),
    ],
)
def test_read_questions_applies_columns_and_encoding(tmp_path, text, columns):
    (tmp_path / "q.txt").write_text(text, "gbk")
    (question,) = kg.read_questions(tmp_path / "q.txt", columns=columns, encoding="gbk")["train"]
    assert question[:3] == ("Where?", ("北京",), "Q1")


def test_several_files_keep_their_splits(tmp_path):
    for name, count in {"train.csv": 2, "extra.tsv": 3, "dev.csv": 4, "test.csv": 1}.items():
        (tmp_path / name).write_text("".join(f"{name} {index}?\ta\n" for index in range(count)))
    assert list_split_sizes(kg.read_questions(tmp_path / "*.?sv")) == [5, 4, 1]
