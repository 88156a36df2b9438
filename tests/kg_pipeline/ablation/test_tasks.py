"""The training and evaluation jobs of the built-in tasks, and their clusters of test items."""

import pytest
from sacrebleu.metrics import BLEU

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.job import Job
from kg_pipeline.ablation.tasks.questions.clusters import cluster_questions
from kg_pipeline.ablation.tasks.questions.round_trip import build_round_trip_job
from kg_pipeline.qg.evaluation.tokenization import tokenize_question
from kg_pipeline.questions.question import Question

BIRTHPLACES = {"Ada Lovelace": "London", "Curie": "Warsaw"}
TRIPLES = [(person, "born_in", city) for person, city in BIRTHPLACES.items()]
TRIPLES += [(person, "died_in", "Paris") for person in BIRTHPLACES]


def load_row_and_run(study, **column_values):
    row = study.results.filter(**column_values).row(0, named=True)
    return row, kg.load_run(study.path / row["run"])


def test_embedding_job_matches_direct_training(study, tmp_path):
    row, run = load_row_and_run(study, task="link", seed=1)
    direct_run = kg.train(kg.load("sample").split(0), dim=16, epochs=10, seed=1, threads=1, out=tmp_path)
    assert (direct_run.entity_vectors == run.entity_vectors).all()
    assert {name: row[name] for name in direct_run.metrics} == pytest.approx(direct_run.metrics)
    assert row["parameters"] == 16 * (295 + 2 * 16)
    _, other_seed_run = load_row_and_run(study, task="link", seed=0)
    assert other_seed_run.kb.fingerprint == run.kb.fingerprint


@pytest.mark.parametrize(
    ("model", "expected_seed_and_epochs"), [("transe", (1, 10)), ("random", (1, 0)), ("none", None)]
)
def test_qa_run_uses_its_variants_embeddings_and_no_test_question(study, model, expected_seed_and_epochs):
    row, run = load_row_and_run(study, task="qa", variant=f"{model} beam=2", seed=1)
    assert run.results["test"]["questions"] == 0
    assert run.settings.seed == 1
    assert run.evaluate(kg.read_questions("sample")["test"], beam=2).metrics["hits_at_1"] == row["hits_at_1"]
    seed_and_epochs = None
    if (run.path / "embeddings").exists():
        embedding_run = kg.load_run(run.path / "embeddings")
        seed_and_epochs = (embedding_run.settings.seed, embedding_run.results["epochs"])
    assert seed_and_epochs == expected_seed_and_epochs


def test_qg_reports_corpus_bleu_and_pseudo_values_approximate_it(study):
    result = study.group_by_variant("qg")["transe"][0]
    items = result.load_items("given", "expected", "bleu_4")
    hypotheses = [" ".join(tokenize_question(text, "latin")) for text in items["given"]]
    references = [" ".join(tokenize_question(text, "latin")) for text in items["expected"]]
    expected_bleu = BLEU(tokenize="none", smooth_method="none").corpus_score(hypotheses, [references]).score / 100
    assert 0 < expected_bleu == pytest.approx(result.values["bleu_4"])
    assert items["bleu_4"].mean() == pytest.approx(expected_bleu, abs=0.02)


@pytest.mark.parametrize(("task", "metric"), [("link", "mrr"), ("qa", "hits_at_1")])
@pytest.mark.parametrize("grouping", ["category", "degree"])
def test_group_scores_aggregate_to_overall_score(study, task, metric, grouping):
    first_variant_results = next(iter(study.group_by_variant(task).values()))
    evaluation = first_variant_results[0].job_results["score"]
    groups = [group for group in evaluation["groups"] if group["by"] == grouping]
    assert len(groups) > 1
    assert sum(group["items"] for group in groups) == evaluation["items"]
    score_sum = sum(group["items"] * group["metrics"][metric] for group in groups)
    assert score_sum == pytest.approx(evaluation["items"] * evaluation["metrics"][metric])


def test_relation_clusters_match_relations_of_test_items(study):
    link_items = study.group_by_variant("link")["transe"][0].load_items("asked")
    paths = [question.paths[0] for question in kg.read_questions("sample")["test"]]
    expected_keys = {
        "link": [query.split(" → ")[1] for query in link_items["asked"]],
        "qg": [paths[item] for item in study.get_clusters("qg")["item"]],
        "qa": paths,
    }
    for task, keys in expected_keys.items():
        cluster_ids = study.get_clusters(task)["relation"].to_list()
        assert 1 < len(set(keys)) == len(set(cluster_ids)) == len(set(zip(keys, cluster_ids, strict=True))) < len(keys)


@pytest.mark.parametrize("topic_format", ["column", "brackets", "plain"])
def test_cluster_questions_finds_templates_and_relations_for_any_topic_format(topic_format):
    questions = []
    for person, city in BIRTHPLACES.items():
        mention = f"[{person}]" if topic_format == "brackets" else person
        topic = person if topic_format == "column" else None
        questions += [
            Question(f"Where was {mention} born?", (city,), topic),
            Question(f"{mention} is a native of which city", (city,), topic),
            Question(f"Where did {mention} die?", ("Paris",), topic),
            Question(f"Who taught {mention}?", ("Nobody",), topic),
        ]
    clusters = cluster_questions(kg.load(TRIPLES), questions)
    assert clusters["template"].to_list() == [0, 1, 2, 3] * 2
    assert clusters["relation"].to_list() == [0, 0, 1, 2] * 2


def test_round_trip_distinguishes_matching_from_mismatched_questions(study, tmp_path):
    qa_job = Job("qa", {})
    qg_evaluation_job = Job("qg-test", {})
    kg.train_qa(dim=32, epochs=4, learning_rate=0.02, out=qa_job.get_run_directory(tmp_path))
    items = study.group_by_variant("qg")["none"][0].load_items("expected", "topic", "step")
    qg_evaluation_job.get_directory(tmp_path).mkdir()

    def compute_round_trip(questions):
        items.with_columns(given=questions).write_parquet(qg_evaluation_job.get_directory(tmp_path) / "items.parquet")
        return build_round_trip_job(qa_job, qg_evaluation_job, "").execute(tmp_path)["metrics"]["round_trip"]

    assert compute_round_trip(items["expected"]) > 0.8
    assert compute_round_trip(items["expected"].reverse()) < 0.4
