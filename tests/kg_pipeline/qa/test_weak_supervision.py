import logging

import polars as pl
import pytest

import kg_pipeline as kg
from kg_pipeline.qa.data.dataset import QADataset
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import decode_relation_path

FAST_SETTINGS = {"epochs": 12, "batch_size": 8, "learning_rate": 0.01, "dim": 32, "threads": 1}


def build_dataset(graph, train, valid=(), **settings):
    return QADataset(kg.load(graph), {"train": train, "valid": list(valid), "test": []}, QASettings(**settings))


def get_first_example_paths(dataset):
    return [decode_relation_path(dataset.relations, gold.path) for gold in dataset.training_examples[0].weighted_paths]


def test_train_qa_learns_gold_paths_from_answers_only(people_dataset):
    kb, questions = people_dataset
    unlabeled = pl.DataFrame(questions).select("question", "answers")
    run = kg.train_qa(unlabeled[:90], kb, valid=unlabeled[90:100], test=questions[100:], **FAST_SETTINGS)
    assert run.metrics["path_accuracy"] == 1


def test_train_qa_rejects_a_spurious_path_without_shared_templates():
    # Most people work where they live, so the shorter path reaches their answer too.
    triples = [(f"p{index}", "employer", f"firm{index}") for index in range(40)]
    triples += [(f"firm{index}", "seat", f"t{index}") for index in range(40)]
    triples += [(f"p{index}", "home", f"t{index}" if index % 4 else "elsewhere") for index in range(40)]
    questions = [{"question": f"q{index}: where does p{index} work", "answers": f"t{index}"} for index in range(40)]
    run = kg.train_qa(questions[1:], triples, valid=questions[1:2], test=questions[:1], **FAST_SETTINGS)
    assert run.ask("where does p0 work").path == ["employer", "seat"]


def test_labeler_prunes_a_path_that_is_rare_for_its_template():
    triples = [(f"p{index}", "born", f"t{index}") for index in range(9)] + [("p0", "died", "t0")]
    questions = [Question(f"where was p{index} born", (f"t{index}",)) for index in range(9)]
    assert get_first_example_paths(build_dataset(triples, questions, path_hops=1)) == [("born",)]


def test_labeler_ignores_a_homonym_that_reaches_the_answer_by_chance():
    triples = [("uk", "label", "Island"), ("us", "label", "Geffen"), ("us", "genre", "rock"), ("U2", "genre", "rock")]
    kb = kg.load([*triples, ("U2", "label", "Island")], names={"uk": "Nirvana", "us": "Nirvana"})
    dataset = build_dataset(kb, [Question("who signed Nirvana", ("Island",))])
    assert get_first_example_paths(dataset)[0] == ("label",)


def test_labeler_keeps_the_forward_direction_of_a_symmetric_relation():
    triples = [("a", "spouse", "b"), ("b", "spouse", "a")]
    dataset = build_dataset(triples, [Question("who married a", ("b",))], path_hops=1)
    assert get_first_example_paths(dataset) == [("spouse",)]


@pytest.mark.parametrize("paths", [(), (("in", "^in"),)])
@pytest.mark.parametrize(
    ("train_answers", "valid_answers", "expected"), [(("a", "b"), ("b",), False), (("b",), ("a", "b"), True)]
)
def test_validation_set_selects_return_to_topic(paths, train_answers, valid_answers, expected):
    triples = [("a", "in", "film"), ("b", "in", "film")]
    train = [Question("who acted with a", train_answers, "a", paths)]
    valid = [Question("who acted with a", valid_answers, "a", paths)]
    assert build_dataset(triples, train, valid, path_hops=2).settings.return_to_topic is expected


def test_train_qa_reports_skipped_questions_with_their_lines(tmp_path, caplog):
    rows = ["question,answers,topic,path", "who likes a,b,,", "who likes z,b,z,", "who likes nobody,b,,"]
    rows += ["who loves a,z,,", "who knows a,d,,", "who likes a,b,a,hates", "who likes b,a,b,likes", "?,b,a,"]
    (tmp_path / "q.csv").write_text("\n".join(rows))
    with caplog.at_level(logging.WARNING):
        run = kg.train_qa("q.csv", [("a", "likes", "b"), ("c", "likes", "d")], epochs=1)
    assert pl.read_csv(run.path / "skipped.csv").select("line", "reason").rows() == [
        (3, "the topic is not in the graph"),
        (4, "the question names no entity of the graph"),
        (5, "no answer is in the graph; several are joined by |"),
        (6, "no path within path_hops reaches half of the answers"),
        (7, "the path has an unknown relation"),
        (8, "the path cannot be walked from the topic"),
        (9, "the question has no words"),
    ]
    assert "skipped 1 because the topic is not in the graph (q.csv, line 3)" in caplog.text
    assert (run.results["trained_on"], sum(run.results["skipped"].values()), run.metrics) == (1, 7, {})


def test_train_qa_rejects_questions_for_another_graph_before_creating_a_directory(tmp_path):
    with pytest.raises(kg.InputError, match=r"No question can be trained on.*train\.tsv, lines 2, 3"):
        kg.train_qa("sample", "nations")
    assert not any(tmp_path.iterdir())
