"""Runs, answers and evaluations cross process boundaries, before and after use."""

import multiprocessing
import pickle
import shutil
from operator import methodcaller
from pathlib import Path

import pytest

import kg_pipeline as kg

RELEASE_DIRECTORY = Path(__file__).parents[1] / "stored" / "release-0.2.0"
QUESTION = "where is the home of the boss of p1"
QUERIES = {
    "embeddings/transr": lambda run: run.predict("p1", "boss").rows(),
    "qa/reader": lambda run: run.ask(QUESTION).to_dict(),
    "qa/transformer": lambda run: run.ask(QUESTION).to_dict(),
    "qg/gt-consensus": lambda run: run.generate(topics="p1").rows(),
    "qg/gt-t5": lambda run: run.generate(topics="p1").rows(),
    "qg/words": lambda run: run.generate(topics="p1").rows(),
}


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


def describe_answer(answer):
    return answer.to_dict(), answer.reasoning, repr(answer)


@pytest.mark.parametrize("name", QUERIES)
def test_run_pickles_without_its_weights_before_and_after_use(name):
    run = kg.load_run(RELEASE_DIRECTORY / name)
    unused_pickle = pickle.dumps(run)
    expected = QUERIES[name](run)
    evaluation = run.evaluate()
    assert len(run.kb.graph) == 15
    used_pickle = pickle.dumps(run)
    for content in (unused_pickle, used_pickle):
        assert b"ndarray" not in content
        assert b"_rebuild_tensor" not in content
        assert QUERIES[name](pickle.loads(content)) == expected
    assert copy_by_pickle(evaluation)._repr_html_() == evaluation._repr_html_()


def test_study_pickles_before_and_after_use():
    study = kg.load_run(RELEASE_DIRECTORY / "study")
    unused_copy = copy_by_pickle(study)
    assert unused_copy.summary.equals(study.summary)
    assert copy_by_pickle(study).results.equals(study.results)


def test_pickled_run_keeps_replacement_graph():
    run = kg.load_run(RELEASE_DIRECTORY / "qa/reader").with_graph([("ann", "boss", "bob"), ("bob", "home", "rome")])
    assert len(run.kb.graph) == 3
    answer = run.ask("who is the boss of ann")
    assert copy_by_pickle(run).ask(answer.question).reasoning == answer.reasoning != ""
    assert copy_by_pickle(answer).kb.entities.equals(run.kb.entities)


def test_unpickled_run_is_independent_of_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(RELEASE_DIRECTORY)
    run = kg.load_run("embeddings/transe")
    assert copy_by_pickle(run).path == run.path
    monkeypatch.chdir(tmp_path)
    assert copy_by_pickle(run).similar("p1").equals(run.similar("p1"))


def test_unpickled_run_rejects_replaced_directory_at_first_use(tmp_path):
    settings = {"dim": 4, "epochs": 1, "out": tmp_path / "run"}
    content = pickle.dumps(kg.train(RELEASE_DIRECTORY / "inputs/graph", seed=0, **settings))
    shutil.rmtree(tmp_path / "run")
    kg.train(RELEASE_DIRECTORY / "inputs/graph", seed=1, **settings)
    run = pickle.loads(content)
    with pytest.raises(kg.InputError, match=r"weights\.safetensors is corrupt"):
        run.predict("p1", "boss")


@pytest.mark.parametrize("question", [QUESTION, "who is the boss of nobody"])
def test_unpickled_answer_needs_no_run_directory(question, tmp_path):
    answer = kg.load_run(shutil.copytree(RELEASE_DIRECTORY / "qa/reader", tmp_path / "run")).ask(question)
    content = pickle.dumps(answer)
    expected = describe_answer(answer)
    shutil.rmtree(tmp_path / "run")
    assert describe_answer(copy_by_pickle(pickle.loads(content))) == expected


def test_unpickled_answer_draws_known_and_predicted_triples():
    run = kg.load_run(RELEASE_DIRECTORY / "qa/reader")
    run.results["doubt"] = 0.0  # no penalty for a missing triple, so that this tiny scorer asks for one
    answers = run.ask_many([QUESTION, "where is the home of the boss of p11"])  # the graph has no home for p0
    assert [answer.predicted for answer in answers] == [False, True]
    for answer in answers:
        subgraph = copy_by_pickle(answer).subgraph()
        assert subgraph.triples.tolist() == answer.subgraph().triples.tolist()
        assert subgraph.predictions == answer.subgraph().predictions


def test_runs_work_in_spawned_pool():
    embedding_run = kg.load_run(RELEASE_DIRECTORY / "embeddings/transe")
    qa_run = kg.load_run(RELEASE_DIRECTORY / "qa/reader")
    qg_run = kg.load_run(RELEASE_DIRECTORY / "qg/template")
    calls = [
        (methodcaller("predict", "p1", "boss"), embedding_run),
        (methodcaller("generate", topics="p1"), qg_run),
        (methodcaller("compare", "qa"), kg.load_run(RELEASE_DIRECTORY / "study")),
    ]
    expected_answer = describe_answer(qa_run.ask(QUESTION))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for function, run in calls:
            assert function(run).equals(pool.apply_async(function, [run]).get(timeout=120))
        answer = pool.apply_async(qa_run.ask, [QUESTION]).get(timeout=120)
    assert describe_answer(answer) == expected_answer
