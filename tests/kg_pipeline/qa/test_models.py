"""Contract tests that every relation scorer must pass."""

from itertools import product

import numpy as np
import pytest
import torch
from polars.testing import assert_frame_equal

import kg_pipeline as kg
from embeddings.relation_ids import count_directed_relations
from kg_pipeline.qa.models import ScorerVocabulary, build_scorer
from kg_pipeline.qa.search.beam_search import score_paths
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.text_models.seeding import fork_seeded_rng

VARIANTS = {
    "reader": {},
    "transformer": {"encoder_rate": 0.003},
    "irn": {},
    "hr-bilstm": {},
    "hr-bilstm dynamic": {"dynamic": True},
    "hr-bilstm all-paths": {"search": "all-paths", "path_hops": 2},
    "abwim": {},
    "abwim dynamic": {"dynamic": True},
    "bicnn": {},
}
FAST_SETTINGS = {"epochs": 12, "batch_size": 8, "learning_rate": 0.01, "dropout": 0.0, "threads": 1}
RELATIONS = ["boss", "/people/person/place_of_birth", "http://example.org/ontology#homeTown"]
SHORT_QUESTION = ("boss", "of", "<e>")
LONG_QUESTION = ("where", "is", "the", "home", "of", "an", "unheardof", "friend", "of", "<e>")


@pytest.fixture(params=VARIANTS)
def scorer_settings(request, tiny_bert_path):
    scorer = request.param.split()[0]
    encoder = tiny_bert_path if scorer == "transformer" else None
    return {"scorer": scorer, "dim": 32, "encoder": encoder, **VARIANTS[request.param]}


def compute_untrained_scores(scorer_settings, questions, paths, relation_vectors=None):
    vocabulary = ScorerVocabulary(sorted(SHORT_QUESTION), RELATIONS, relation_vectors)
    with fork_seeded_rng(np.random.default_rng(0)), torch.no_grad():
        scorer = build_scorer(QASettings.resolve(scorer_settings), vocabulary).eval()
        relation_table = scorer.encode_relations(torch.arange(count_directed_relations(len(RELATIONS))))
        return score_paths(scorer, relation_table, scorer.encode_questions(questions), paths)


def test_score_is_independent_of_the_batch(scorer_settings):
    single_score = compute_untrained_scores(scorer_settings, [SHORT_QUESTION], [(0, (0, 1))])
    paths = [(0, (2, 3)), (1, (0, 1)), (1, (4, 2))]
    batch_scores = compute_untrained_scores(scorer_settings, [LONG_QUESTION, SHORT_QUESTION], paths)
    assert batch_scores[1].item() == pytest.approx(single_score.item(), abs=1e-4)


def test_score_depends_on_question_prefix_and_direction(scorer_settings):
    paths = [(0, (0, 2)), (1, (0, 2)), (0, (4, 2)), (0, (0, 3))]
    scores = compute_untrained_scores(scorer_settings, [SHORT_QUESTION, LONG_QUESTION], paths)
    assert len(set(scores.tolist())) == 4


def test_score_depends_on_relation_vectors(scorer_settings):
    vectors = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    score = compute_untrained_scores(scorer_settings, [SHORT_QUESTION], [(0, (0,))], vectors)
    permuted_score = compute_untrained_scores(scorer_settings, [SHORT_QUESTION], [(0, (0,))], vectors[::-1].copy())
    assert score != permuted_score


def test_scorer_learns_and_reloads(scorer_settings, people_dataset):
    kb, questions = people_dataset
    run = kg.train_qa(questions, kb, **FAST_SETTINGS, **scorer_settings)
    assert run.metrics == {"path_accuracy": 1, "hits_at_1": 1, "f1": 1}
    assert kg.load_run(run.path).ask("where is the home of the boss of p3").path == ["boss", "home"]


def test_coverage_scorer_generalizes_to_unseen_orders_and_lengths():
    offsets = {"left": -1, "right": 1, "jump": 3}
    triples = [(f"c{cell}", move, f"c{(cell + offsets[move]) % 11}") for cell, move in product(range(11), offsets)]
    rng = np.random.default_rng(0)

    def sample_questions(count, min_hops, max_hops):
        paths = [rng.choice(list(offsets), rng.integers(min_hops, max_hops + 1)).tolist() for _ in range(count)]
        return [{"question": " ".join(path), "topic": "c0", "path": path, "answers": []} for path in paths]

    train = sample_questions(150, 1, 5)
    valid = sample_questions(20, 1, 5)
    test = sample_questions(50, 7, 9)
    run = kg.train_qa(train, triples, valid=valid, test=test, epochs=15, batch_size=16)
    assert run.metrics["path_accuracy"] > 0.9


def test_train_qa_rejects_an_unloadable_encoder(tmp_path, people_dataset):
    kb, questions = people_dataset
    with pytest.raises(kg.InputError, match="cannot be loaded"):
        kg.train_qa(questions, kb, encoder=str(tmp_path), out="run")
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("use_embeddings_and_mixed_precision", [False, True])
def test_cuda_training_resumes_and_matches_cpu_inference(
    scorer_settings, use_embeddings_and_mixed_precision, people_dataset, monkeypatch
):
    kb, questions = people_dataset
    arguments = scorer_settings | FAST_SETTINGS | {"device": "cuda"}
    if use_embeddings_and_mixed_precision:
        arguments |= {"embeddings": kg.train(kb, dim=8, epochs=2, all_facts=True, threads=1), "mixed_precision": True}
    save_checkpoint = RunDirectory.save_checkpoint

    def save_and_interrupt(*args, **kwargs):
        save_checkpoint(*args, **kwargs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunDirectory, "save_checkpoint", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            kg.train_qa(questions, kb, out="run", **arguments)
    gpu_run = kg.train_qa(out="run", resume=True)
    cpu_run = kg.QARun("run")
    assert gpu_run.metrics["path_accuracy"] > 0.8
    assert gpu_run.ask("who is the boss of p3").reasoning == "p3 -[boss]-> p4"
    for beam in (1, 4):
        gpu_predictions = gpu_run.evaluate(beam=beam).predictions.drop("candidates")
        cpu_predictions = cpu_run.evaluate(beam=beam).predictions.drop("candidates")
        assert_frame_equal(gpu_predictions, cpu_predictions, abs_tol=0.01)
