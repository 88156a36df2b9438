import json

import numpy as np
import polars as pl
import pytest

import kg_pipeline as kg
from kg_pipeline.qa.data.examples import build_qa_examples
from kg_pipeline.qa.evaluation import build_summary_notes, evaluate_examples
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import Question

TRIPLES = ["a r b", "b s c", "b s d", "c t e", "a u f"]


@pytest.fixture
def pipeline(build_stub_pipeline):
    """A pipeline that answers every question about `a` with c and d."""
    return build_stub_pipeline(TRIPLES, {"r": 1, "r|s": 2})


def evaluate_questions(pipeline, *questions, ignore_topic_labels=False):
    examples = build_qa_examples(questions, pipeline.kb, pipeline.relations)
    return evaluate_examples(pipeline, examples, QASettings(return_to_topic=False), "test", ignore_topic_labels)


def test_unknown_topic_counts_as_a_linking_error(pipeline):
    question = Question("about a", ("c", "d"), "a", (("r", "s"),))
    evaluation = evaluate_questions(pipeline, question, question._replace(topic="zzz"))
    assert evaluation.metrics == {"path_accuracy": 0.5, "hits_at_1": 0.5, "f1": 0.5}
    assert evaluation.errors["linking"] == 1


def test_f1_counts_answers_that_the_graph_lacks(pipeline):
    evaluation = evaluate_questions(pipeline, Question("about a", ("d", "e", "zzz"), "a"))
    assert evaluation.metrics == {"hits_at_1": 0, "f1": pytest.approx(2 / (2 + 3))}


@pytest.mark.parametrize("has_gold_path", [True, False])
@pytest.mark.parametrize(
    ("path", "answer", "expected_error"),
    [("r", "b", "late_stop"), ("rst", "e", "early_stop"), ("u", "f", "wrong_relation"), ("t", "z", "not_in_graph")],
)
def test_errors_are_classified_with_or_without_a_gold_path(pipeline, path, answer, expected_error, has_gold_path):
    gold_paths = (tuple(path),) if has_gold_path else ()
    evaluation = evaluate_questions(pipeline, Question("about a", (answer,), "a", gold_paths))
    assert {name: count for name, count in evaluation.errors.items() if count} == {expected_error: 1}


def test_recall_counts_homonyms_as_one_answer():
    kb = kg.load([("a", "r", "p1"), ("a", "r", "p2"), ("a", "r", "Rome")], names={"p1": "Paris", "p2": "Paris"})
    (example,) = build_qa_examples([Question("?", ("Paris", "Rome"))], kb, ["r"])
    entities = np.array([kb.entity_index("p1"), kb.entity_index("p2")])
    assert example.compute_f1_and_recall(entities) == pytest.approx((2 / 3, 1 / 2))


def test_summary_reports_the_support_of_each_metric(pipeline):
    questions = [Question("about a", ("c",), "a", (("r", "s"),)), Question("about a", ("zzz",), "a")]
    summary = evaluate_questions(pipeline, *questions).summary()
    assert summary["out_of"] == {"path_accuracy": 1, "hits_at_1": 2, "f1": 2}
    assert build_summary_notes(summary)[1].startswith("path_accuracy is out of 1")
    assert summary["unknown_answers"] == 1


def test_gold_path_through_the_excluded_topic_counts_as_in_the_graph(pipeline):
    assert not evaluate_questions(pipeline, Question("a", ("a",), "a", (("r", "^r"),))).errors["not_in_graph"]


def test_path_accuracy_counts_a_tie_as_wrong(build_stub_pipeline):
    question = Question("about a", ("b",), "a", (("r",),))
    assert evaluate_questions(build_stub_pipeline(TRIPLES, {"r": 1, "u": 1}), question).metrics["path_accuracy"] == 0
    assert evaluate_questions(build_stub_pipeline(TRIPLES, {"r": 1, "u": 0}), question).metrics["path_accuracy"] == 1


def test_evaluate_examples_can_ignore_topic_labels(pipeline):
    question = Question("about b", ("c", "d"), "a", (("r", "s"),))
    assert evaluate_questions(pipeline, question).metrics["path_accuracy"] == 1
    assert evaluate_questions(pipeline, question, ignore_topic_labels=True).errors["linking"] == 1


def test_evaluate_reproduces_stored_metrics_and_links_the_sample(sample_run):
    assert sample_run.evaluate().metrics == sample_run.metrics
    assert sample_run.evaluate(link=True).metrics["path_accuracy"] > 0.95


def test_save_writes_predictions_and_escapes_formulas(sample_run):
    question = '=HYPERLINK("x") What is the capital of Poland?'
    evaluation = sample_run.evaluate([{"question": question, "topic": "Poland", "answers": ["Warsaw", "Krakow"]}])
    assert json.loads(evaluation.save("p.jsonl").read_text())["question"] == question
    row = pl.read_csv(evaluation.save("p.csv")).row(0, named=True)
    assert (row["question"], row["right_answers"]) == (f"'{question}", "Warsaw|Krakow")
    with pytest.raises(kg.InputError, match=r"\.jsonl"):
        evaluation.save("p.xlsx")


def test_evaluation_renders_html_tables(sample_run):
    assert "<table>" in sample_run.evaluate()._repr_html_()
