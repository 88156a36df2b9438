"""Every command that reads a file takes the options that its error messages name."""

from pathlib import Path

import pytest

import kg_pipeline as kg

GRAPH_OPTIONS = ("--columns", "head=甲,relation=丙,tail=乙", "--encoding", "gbk")
NAME_OPTIONS = ("--names", "names.csv", "--name-columns", "2,1")
QUESTION_OPTIONS = ("--question-columns", "answers=A,question=Q")


@pytest.fixture(autouse=True)
def _write_inputs():
    for part in range(2):
        rows = "".join(f"人{index},城{index % 3},住在\n" for index in range(part, 24, 2))
        Path(f"part{part}.csv").write_text("甲,乙,丙\n" + rows, "gbk")
    Path("names.csv").write_text("张三,人0\n李四,人1\n", "gbk")
    rows = "".join(f"城{index % 3},where does [人{index}] live?\n" for index in range(24))
    Path("questions.csv").write_text("A,Q\n" + rows, "gbk")


@pytest.mark.parametrize("data", [("part0.csv", "part1.csv"), ("part*.csv",)])
def test_several_files_load_as_one_graph(run_json_command, data):
    stats = run_json_command("stats", *data, *GRAPH_OPTIONS, *NAME_OPTIONS)
    assert (stats["triples"], stats["relations"], stats["named_entities"]) == (24, 1, 2)
    assert run_json_command("search", *data, "李四", *GRAPH_OPTIONS, *NAME_OPTIONS)["results"][0]["id"] == "人1"
    assert run_json_command("facts", *data, "人4", *GRAPH_OPTIONS)["results"][0]["tail"] == "城1"
    assert len(run_json_command("paths", *data, "人0", "人3", *GRAPH_OPTIONS)["results"]) == 1


def test_subgraph_takes_a_pattern(run_json_command):
    assert len(run_json_command("subgraph", "part*.csv", "城0", *GRAPH_OPTIONS)["facts"]) == 8


def test_train_applies_reading_options(run_json_command):
    run_json_command("train", "part0.csv", "part1.csv", *GRAPH_OPTIONS, "--epochs", "1", "--all-facts", "--out", "run")
    assert kg.load("run").relations["id"].to_list() == ["住在"]


def test_question_commands_apply_reading_options(run_json_command):
    graph = ("--kb", "part0.csv", "--kb", "part1.csv", *GRAPH_OPTIONS)
    trained = run_json_command(
        "qg", "train", "questions.csv", *graph, *QUESTION_OPTIONS, "--model", "template", "--out", "qg"
    )
    assert (trained["trained_on"], trained["skipped"]) == (19, {})
    evaluated = run_json_command("qg", "evaluate", "qg", "questions.csv", *QUESTION_OPTIONS, "--encoding", "gbk")
    assert evaluated["questions"] == 24
    generated = run_json_command("qg", "generate", "qg", "part0.csv", *GRAPH_OPTIONS, "--topic", "人4", "--num", "1")
    assert generated["results"][0]["answers"] == ["城1"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("ablate", "part*.csv", "--qa", "questions.csv"),
        ("ablate", "study.toml"),
        ("loop", "part0.csv", "part1.csv", "--test", "questions.csv", "--scorer", "reader"),
    ],
)
def test_study_commands_apply_reading_options(run_json_command, arguments):
    Path("study.toml").write_text('graph = ["part0.csv", "part1.csv"]\n[qa]\nquestions = "questions.csv"\n')
    jobs = run_json_command(*arguments, *GRAPH_OPTIONS, *QUESTION_OPTIONS, "--seeds", "1", "--dry-run")["cells"]
    assert "qa-test" in {job["stage"] for job in jobs}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("stats", "part0.csv"), "--encoding"),
        (("stats", "part0.csv", "--encoding", "klingon"), "Unknown text encoding 'klingon'"),
        (("stats", "part0.csv", "--encoding", "gbk", "--columns", "a,b,c"), "Correct --columns"),
        (("stats", "part0.csv", "absent.csv"), "or known graph 'absent.csv'"),
        (("stats", "part0.csv", "--name-columns", "1,2"), "--name-columns needs --names"),
        (("qa", "train", "questions.csv", "--columns", "Q,A"), "--question-columns for questions"),
    ],
)
def test_errors_name_the_option(run_command, arguments, message):
    assert message in run_command(*arguments, "--json", exit_code=2).output
