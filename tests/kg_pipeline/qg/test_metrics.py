import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.rouge.rouge import Rouge
from sacrebleu.metrics import BLEU

from kg_pipeline.qg.evaluation import metrics
from kg_pipeline.qg.evaluation.meteor import compute_meteor
from kg_pipeline.qg.evaluation.tokenization import tokenize_question

SENTENCES = st.lists(st.sampled_from(["Who", "who", "is", "it's", "é,", "x?"]), max_size=8).map(" ".join)


def normalize_texts(texts):
    return [" ".join(tokenize_question(text, "latin")) for text in texts]


def to_coco_format(texts):
    return {index: [text] for index, text in enumerate(normalize_texts(texts))}


def test_tokenize_question_normalizes_case_and_punctuation():
    assert normalize_texts(["What is Perú's capital?", "what is perú 's capital"]) == ["what is perú s capital ?"] * 2


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6))
def test_compute_scores_matches_sacrebleu_and_coco_caption(pairs):
    hypotheses, references = zip(*pairs, strict=True)
    scores = metrics.compute_scores(metrics.compute_sufficient_statistics(hypotheses, references).sum(0))
    for order in range(1, 5):
        bleu = BLEU(tokenize="none", smooth_method="none", max_ngram_order=order)
        expected = bleu.corpus_score(normalize_texts(hypotheses), [normalize_texts(references)])
        assert 100 * scores[f"bleu_{order}"] == pytest.approx(expected.score, abs=1e-6)
        assert 100 * scores[f"individual_{order}"] == pytest.approx(expected.bp * expected.precisions[-1])
    expected_rouge, _ = Rouge().compute_score(to_coco_format(references), to_coco_format(hypotheses))
    assert scores["rouge_l"] == pytest.approx(expected_rouge)


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_compute_meteor_matches_coco_caption():
    references = ["who wrote dune", "where was the author born", "name a film ||| by\nher", "qué es"]
    hypotheses = ["Who wrote Dune?", "where is the writer from", "what films did she make", ""]
    (scores,) = compute_meteor([hypotheses], references)
    # The result of pycocoevalcap's Meteor().compute_score for `to_coco_format` of these texts. It is recorded because
    # a second Java process would double the test's duration.
    assert scores[0] == pytest.approx(0.3028652)
    assert scores[1:].min() < scores[0] < scores[1:].max()


def test_confidence_interval_of_mean_matches_standard_error():
    sample_size = 2_000
    values = np.random.default_rng(1).random((sample_size, 1))
    lower, upper = metrics.compute_confidence_interval(metrics.compute_bootstrap_sums(values)[:, 0] / sample_size)
    assert upper - lower == pytest.approx(2 * 1.96 * values.std() / sample_size**0.5, rel=0.1)
