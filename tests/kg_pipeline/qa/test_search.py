import random
from collections import Counter, defaultdict

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_pipeline.qa.data.examples import build_qa_examples
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import decode_relation_path

TREE = ["a r b", "b s c", "b t d", "c u e"]
TRIPLE_SETS = st.sets(st.tuples(st.sampled_from("abcde"), st.sampled_from("rst"), st.sampled_from("abcde")), min_size=1)


def predict_from_topic(pipeline, topic="a", **overrides):
    examples = build_qa_examples([Question("?", topic=topic)], pipeline.kb, pipeline.relations)
    (prediction,) = pipeline.predict_examples(examples, QASettings(**{"beam": 1, "return_to_topic": True} | overrides))
    return "|".join(decode_relation_path(pipeline.relations, prediction.hypothesis.path)), prediction


def predict_path(pipeline, **overrides):
    path, _ = predict_from_topic(pipeline, **overrides)
    return path


def test_search_stops_when_the_last_relation_outscores_all_candidates(build_stub_pipeline):
    assert predict_path(build_stub_pipeline(TREE, {"r": 2, "r|s": 1.9, "r|t": 1})) == "r"


def test_search_continues_if_one_candidate_outscores_the_last_relation(build_stub_pipeline):
    assert predict_path(build_stub_pipeline(TREE, {"r": 2, "r|s": 2.1, "r|t": -50})) == "r|s"


def test_search_takes_the_first_hop_at_any_score(build_stub_pipeline):
    assert predict_path(build_stub_pipeline(TREE, {"r": -5})) == "r"


def test_search_can_repeat_a_relation(build_stub_pipeline):
    assert predict_path(build_stub_pipeline(["a r a"], {"r": 1, "r|r": 2, "r|r|r": 3})) == "r|r|r"


def test_search_truncates_a_cycle_at_max_hops(build_stub_pipeline):
    pipeline = build_stub_pipeline(["a r b", "b r a"], lambda path: -9 if "^" in path else len(path))
    path, prediction = predict_from_topic(pipeline, max_hops=40)
    assert path == "|".join("r" * 40)
    assert prediction.hypothesis.is_truncated


def test_search_that_stops_at_max_hops_is_not_truncated(build_stub_pipeline):
    path, prediction = predict_from_topic(build_stub_pipeline(TREE, {"r": 1, "r|s": 2}), max_hops=2)
    assert (path, prediction.hypothesis.is_truncated) == ("r|s", False)


def test_search_stops_at_a_frontier_without_relations(build_stub_pipeline):
    path, prediction = predict_from_topic(build_stub_pipeline(["a r b"], len), return_to_topic=False)
    assert (path, prediction.hypothesis.is_truncated) == ("r", False)


def test_search_returns_an_empty_path_for_a_topic_without_relations(build_stub_pipeline):
    assert predict_path(build_stub_pipeline(["a r a"], len), return_to_topic=False) == ""


@pytest.mark.parametrize("scores", [{"r": 1, "r|s": 1}, {"r": 1, "r|s": 2, "r|t": 2}])
def test_search_detects_ties(build_stub_pipeline, scores):
    _, tied_prediction = predict_from_topic(build_stub_pipeline(TREE, scores))
    _, untied_prediction = predict_from_topic(build_stub_pipeline(TREE, scores | {"r|s": 3}))
    assert tied_prediction.hypothesis.is_tied
    assert not untied_prediction.hypothesis.is_tied


def test_beam_search_finds_a_more_probable_path_than_greedy_search(build_stub_pipeline):
    triples = ["a r b", "a s c", "b t d", "b u d", "c t e"]
    pipeline = build_stub_pipeline(triples, {"r": 1.1, "s": 1, "r|t": 1.2, "r|u": 1.15, "s|t": 9})
    assert predict_path(pipeline) == "r|t"
    assert predict_path(pipeline, beam=2) == "s|t"


def test_both_searches_count_scored_candidates(build_stub_pipeline):
    pipeline = build_stub_pipeline(TREE, {"r": 1, "r|s": 2})
    path, prediction = predict_from_topic(pipeline)
    assert (path, prediction.candidate_count) == ("r|s", 1 + 3 + 2)
    path, prediction = predict_from_topic(pipeline, search="all-paths", path_hops=3)
    assert (path, prediction.candidate_count) == ("r|s", 1 + 3 + (1 + 2 + 1))


def run_reference_search(graph, topic, score_path, return_to_topic):
    """Run the paper's greedy algorithm on a NetworkX graph, and return the path and each answer's path count."""
    path_counts = Counter([topic])
    path = []
    stop_score = -1
    while True:
        edges = [(head, relation, tail) for head, tail, relation in graph.out_edges(path_counts, keys=True)]
        edges += [(tail, f"^{relation}", head) for head, tail, relation in graph.in_edges(path_counts, keys=True)]
        successors = defaultdict(Counter)
        for source, label, target in edges:
            if return_to_topic or target != topic:
                successors[label][target] += path_counts[source]
        score, label = max(((score_path("|".join([*path, label])), label) for label in successors), default=(-1, None))
        if score <= stop_score:
            return "|".join(path), path_counts
        path_counts = successors[label]
        path.append(label)
        stop_score = score


@given(TRIPLE_SETS, st.integers(0, 1000), st.booleans())
def test_greedy_search_matches_the_reference_algorithm(build_stub_pipeline, triples, seed, return_to_topic):
    def score_path(path):
        return random.Random(f"{seed}{path}").randrange(1 << 20)

    graph = nx.MultiDiGraph((head, tail, relation, {}) for head, relation, tail in triples)
    topic = min(triples)[0]
    expected_path, expected_counts = run_reference_search(graph, topic, score_path, return_to_topic)

    pipeline = build_stub_pipeline(map(" ".join, triples), score_path)
    path, prediction = predict_from_topic(pipeline, topic, return_to_topic=return_to_topic)
    entities, path_counts = prediction.hypothesis.search_state.rank_entities()
    ranked_answers = list(zip(pipeline.kb.get_display_names(entities), path_counts, strict=True))
    assert path == expected_path
    assert ranked_answers == sorted(expected_counts.items(), key=lambda item: (-item[1], item[0]))
