import logging
import pickle
import shutil
from itertools import product

import numpy as np
import pytest

import kg_pipeline as kg
from embeddings.relation_ids import invert_relation, to_directed_relation
from kg_pipeline.qa.search.missing_relations import MissingRelationCandidates
from kg_pipeline.qa.search.states import Frontier

# All members of a team live in one town, so embeddings can predict the missing home of p0.
TRIPLES = [(f"p{index}", "team", f"team{index % 4}") for index in range(48)]
TRIPLES += [(f"p{index}", "home", f"t{index % 4}") for index in range(1, 48)]
TRIPLES += [(f"t{index}", "land", f"land{index}") for index in range(4)]
ANSWER_PREFIXES = {"where does {} live": "t", "what team is {} in": "team", "what land is {} from": "land"}
QUESTIONS = [
    {"question": template.format(f"p{index}"), "answers": f"{ANSWER_PREFIXES[template]}{index % 4}"}
    for index, template in product(range(1, 48), ANSWER_PREFIXES)
]
SETTINGS = {"epochs": 25, "batch_size": 8, "dim": 32}


@pytest.fixture(scope="module")
def embedding_run(tmp_path_factory):
    return kg.train(TRIPLES, all_facts=True, dim=16, out=tmp_path_factory.mktemp("embeddings") / "run")


@pytest.fixture(scope="module")
def moved_run(embedding_run, tmp_path_factory):
    """A run that was moved, and whose source of embeddings was deleted."""
    directory = tmp_path_factory.mktemp("qa")
    embeddings_copy = shutil.copytree(embedding_run.path, directory / "embeddings")
    run = kg.train_qa(QUESTIONS, embeddings=embeddings_copy, out=directory / "run", **SETTINGS)
    shutil.rmtree(embeddings_copy)
    return kg.load_run(run.path.rename(directory / "moved"))


def test_find_missing_relations_respects_equal_names_and_mentioned_rare_relations():
    relations = ["/album/genre", "/film/genre", "/game/play_style", "born"]
    album_genre, film_genre, play_style, born = map(to_directed_relation, range(4))
    candidates = MissingRelationCandidates(relations, np.array([film_genre, born]))

    def find_missing_relations(directed_relation, *tokens):
        return candidates.find_missing_relations(np.array([directed_relation]), (*tokens, "of", "<e>")).tolist()

    assert find_missing_relations(play_style, "style") == [film_genre, born]
    assert find_missing_relations(album_genre) == [born]
    assert find_missing_relations(play_style, "play", "style") == []


def test_predicted_triple_is_marked_in_every_output(moved_run):
    answer = moved_run.ask("where does p0 live")
    assert answer.answers.select("id", "predicted").rows() == [("t0", True)]
    assert answer.to_dict()["predicted"]
    assert "Predicted" in repr(answer)
    subgraph = answer.subgraph()
    assert subgraph.to_frame().is_empty()
    assert subgraph.predicted.select("head", "relation", "tail").rows() == [("p0", "home", "t0")]
    assert "Dashed edges are predictions" in answer._repr_mimebundle_()["image/svg+xml"]
    assert moved_run.evaluate([{"question": "where does p0 live", "answers": "t0"}]).summary()["predicted"] == 1


def test_answer_after_a_predicted_hop_is_marked_as_predicted(moved_run):
    answer = moved_run.ask("what land is p0 from")
    assert (answer.path, answer.answers.select("id", "predicted").rows()) == (["home", "land"], [("land0", True)])


def test_unpickled_answer_keeps_its_predicted_triple(moved_run):
    answer = pickle.loads(pickle.dumps(moved_run.ask("what land is p0 from")))
    subgraph = answer.subgraph()
    assert answer.predicted
    assert subgraph.predicted.select("head", "relation", "tail").rows() == [("p0", "home", "t0")]
    assert subgraph.to_frame().select("head", "relation", "tail").rows() == [("t0", "land", "land0")]


def test_known_triples_are_not_marked_and_prediction_can_be_disabled(moved_run):
    assert moved_run.evaluate().summary()["predicted"] == 0
    assert moved_run.metrics["hits_at_1"] == 1
    assert not moved_run.ask("where does p0 live", predict_missing=False).predicted


def test_nothing_is_predicted_outside_the_relation_domain(moved_run):
    assert moved_run.ask("what team is land0 in").notes == ["The graph has no team triple for land0."]


def test_nothing_is_predicted_for_an_edge_to_the_excluded_topic(moved_run):
    kb = moved_run.kb
    topic_frontier = Frontier.from_topic(kb.adjacency, kb.entity_index("land0"), return_to_topic=False)
    start = moved_run._pipeline.missing_relation_policy.wrap_frontier(topic_frontier, ())
    land = to_directed_relation(kb.relation_index("land"))
    assert not len(start.follow_relation(invert_relation(land)).follow_relation(land).entities)


def test_penalty_tuning_does_not_degrade_a_scorer_without_shared_negatives(embedding_run):
    run = kg.train_qa(QUESTIONS, embeddings=embedding_run, scorer="irn", **SETTINGS)
    assert run.evaluate("valid").metrics["f1"] >= run.results["valid_score"]


def test_train_qa_rejects_disjoint_embeddings_and_warns_about_partial_ones(embedding_run, caplog):
    with pytest.raises(kg.InputError, match=r"none of these \d+ relations"):
        kg.train_qa("sample", "sample", embeddings=embedding_run)
    with caplog.at_level(logging.WARNING):
        run = kg.train_qa(QUESTIONS, [*TRIPLES, ("new", "likes", "p1")], embeddings=embedding_run, epochs=1)
    assert "no vector for 1 of 4 relations, such as 'likes'" in caplog.text
    assert run.ask("where does new live").topic == "new"


def test_link_prediction_supports_complex_embeddings():
    embedding_run = kg.train(TRIPLES, "rotate", all_facts=True, dim=4, epochs=1)
    run = kg.train_qa(QUESTIONS, embeddings=embedding_run, **SETTINGS)
    assert run.ask("where does p0 live").predicted


def test_run_on_generated_questions_has_missing_relations_only_for_seen_templates():
    generated_questions = [question | {"made_by": "words"} for question in QUESTIONS]
    run = kg.train_qa(generated_questions, TRIPLES, **SETTINGS)
    assert run.ask("where does p0 live").notes == ["The graph has no home triple for p0."]
    assert run.ask("where does p0 live and play").path[0] == "team"
