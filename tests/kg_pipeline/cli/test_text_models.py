from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def qa_training(run_json_command, tmp_path_factory):
    output_directory = str(tmp_path_factory.mktemp("qa") / "run")
    return run_json_command("qa", "train", "--epochs", "6", "--out", output_directory)


def test_qa_train_and_evaluate_agree(run_command, run_json_command, qa_training):
    evaluated = run_json_command("qa", "evaluate", qa_training["run"], "--predictions", "p.jsonl")
    assert set(qa_training["metrics"]) == {"path_accuracy", "hits_at_1", "f1"}
    assert qa_training["metrics"]["hits_at_1"] > 0.9
    assert evaluated == {key: qa_training[key] for key in evaluated}
    assert len(Path("p.jsonl").read_text().splitlines()) == evaluated["questions"] == 98
    assert "Trained reader on 463" in run_command("qa", "train", "--out", qa_training["run"], "--resume").stdout


def test_qa_evaluate_takes_other_questions(run_command, qa_training):
    Path("more.csv").write_text("question,answers\nWhat is the capital of Poland?,Warsaw\nAnd of Atlantis?,Nowhere\n")
    lines = [line.split() for line in run_command("qa", "evaluate", qa_training["run"], "more.csv").stdout.splitlines()]
    assert ["more", "2", "0.500", "0.500"] in lines
    assert ["linking", "1"] in lines


def test_qa_ask_gives_the_answer_and_its_path(run_command, run_json_command, qa_training):
    question = "What is the capital of Colombia?"
    answer = run_json_command("qa", "ask", qa_training["run"], question)
    assert (answer["topic"], answer["path"]) == ("Colombia", ["capital"])
    assert [(entity["id"], entity["name"]) for entity in answer["answers"]] == [("Bogota", "Bogotá")]
    assert (
        "Colombia -[capital]-> Bogotá"
        in run_command("qa", "ask", qa_training["run"], question, "--out", "a.svg").stdout
    )
    assert "Bogotá" in Path("a.svg").read_text("utf-8")


def test_qa_ask_reports_a_question_without_a_topic_entity(run_command, run_json_command, qa_training):
    assert "names no entity" in run_command("qa", "ask", qa_training["run"], "What is the capital of Atlantis?").stdout
    assert run_json_command("qa", "ask", qa_training["run"], "Why?")["answers"] == []


def test_qa_commands_reject_invalid_input(run_command, qa_training):
    assert "is a QA run. Give an embedding run." in run_command("evaluate", qa_training["run"], exit_code=2).stderr
    assert ".jsonl" in run_command("qa", "evaluate", qa_training["run"], "--predictions", "p.xls", exit_code=2).stderr
    assert "kb is not a setting" in run_command("qa", "train", "--set", "kb=umls", exit_code=2).stderr
    assert "no file" in run_command("qa", "train", "nothing.csv", exit_code=2).stderr


def test_qg_trains_evaluates_and_generates(run_command, run_json_command):
    trained = run_json_command("qg", "train", "--model", "template", "--out", "run")
    evaluated = run_json_command("qg", "evaluate", "run", "--predictions", "p.txt", "--sheet", "s.csv")
    assert evaluated == {key: trained[key] for key in evaluated}
    assert 0.3 < trained["metrics"]["bleu_4"] < trained["metrics"]["rouge_l"] < 1
    assert len(Path("p.txt").read_text("utf-8").splitlines()) == 98
    assert "BLEU-4" in run_command("qg", "evaluate", "run", "--score", "p.txt").stdout
    assert "already exists" in run_command("qg", "evaluate", "run", "--predictions", "p.txt", exit_code=2).stderr

    report = run_json_command(
        "qg", "generate", "run", "sample", "--num", "2", "--relation", "capital", "--out", "q.jsonl"
    )
    assert len(Path("q.jsonl").read_text("utf-8").splitlines()) == report["questions"] == 2 * 2 * 39
    assert "Bogotá" in run_command("qg", "generate", "run", "--topic", "Colombia").stdout


def test_qg_needs_no_example_questions(run_command, run_json_command):
    Path("triples.csv").write_text("Jaws,directed_by,Steven Spielberg\n")
    assert "no test questions" in run_command("qg", "train", "--kb", "triples.csv").stdout
    first = run_json_command("qg", "generate", "runs/words-qg")["results"][0]
    assert (first["question"], first["answers"]) == ("Who was Jaws directed by?", ["Steven Spielberg"])
