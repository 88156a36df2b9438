import math

import numpy as np
import pytest

from kg_pipeline.qa.data.examples import build_qa_examples
from kg_pipeline.qa.data.weak_supervision import PathLabeler
from kg_pipeline.qa.losses import compute_all_paths_loss, compute_uhop_loss
from kg_pipeline.qa.search.states import EMPTY_IDS
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import Question

TRIPLES = ["a r b", "a s x", "a t x", "b u c", "b v d", "c w e", "c y e"]
SCORES = {"r": 0.5, "s": 0.8, "t": -2, "r|u": 0.9, "r|v": 0.7, "r|u|w": 0.4, "r|u|y": 1.2, "r|u|^u": -3}


@pytest.fixture
def pipeline(build_stub_pipeline):
    return build_stub_pipeline(TRIPLES, SCORES)


def build_batch(pipeline, gold_path_lists):
    questions = []
    for gold_paths in gold_path_lists:
        questions.append(Question("?!x", topic="a", paths=tuple(tuple(path.split("|")) for path in gold_paths)))
    labeler = PathLabeler(pipeline.kb, return_to_topic=False, max_hops=2, include_candidate_paths=True)
    batch, _ = labeler.label_examples(build_qa_examples(questions, pipeline.kb, pipeline.relations))
    return batch


def compute_loss(pipeline, *gold_path_lists, **settings):
    batch = build_batch(pipeline, gold_path_lists)
    return compute_uhop_loss(pipeline.scorer, batch, EMPTY_IDS, QASettings(**settings), np.random.default_rng(0)).item()


def compute_cross_entropy(gold_logit, *negative_logits):
    return -math.log(math.exp(gold_logit) / sum(map(math.exp, [gold_logit, *negative_logits])))


def test_uhop_margin_loss_sums_three_hinge_losses_over_hops(pipeline):
    selection_loss = (1.3 + 0) / 2 + 0.8
    continuation_loss = 0.6
    stopping_loss = (0.5 + 1.3 + 0) / 3
    loss = compute_loss(pipeline, ["r|u"], loss="margin", margin=1)
    assert loss / 4 == pytest.approx(selection_loss + continuation_loss + stopping_loss)


def test_uhop_softmax_loss_sums_cross_entropies_over_hops(pipeline):
    expected = compute_cross_entropy(0.5, 0.8, -2)
    expected += compute_cross_entropy(0.9, 0.7, 0.5)
    expected += compute_cross_entropy(0.9, 0.4, 1.2, -3)
    assert compute_loss(pipeline, ["r|u"]) == pytest.approx(expected)


@pytest.mark.parametrize("loss_name", ["margin", "softmax"])
def test_uhop_loss_of_mixed_path_lengths_is_the_mean_over_questions(pipeline, loss_name):
    gold_path_lists = [["s"], ["r|u|w"], ["r|v"], ["r"]]
    question_losses = [compute_loss(pipeline, gold_paths, loss=loss_name) for gold_paths in gold_path_lists]
    assert compute_loss(pipeline, *gold_path_lists, loss=loss_name) == pytest.approx(np.mean(question_losses))


def test_uhop_loss_marginalizes_over_gold_paths(pipeline):
    likelihood = math.exp(-compute_loss(pipeline, ["r|u"])) + math.exp(-compute_loss(pipeline, ["s"]))
    assert compute_loss(pipeline, ["r|u", "s"]) == pytest.approx(-math.log(likelihood))


def test_all_paths_loss_ranks_whole_paths(pipeline):
    batch = build_batch(pipeline, [["r|u"]])
    loss = compute_all_paths_loss(pipeline.scorer, batch, QASettings(path_hops=2), np.random.default_rng(0))
    assert loss.item() == pytest.approx(compute_cross_entropy(0.9, 0.5, 0.8, -2, 0.7))
