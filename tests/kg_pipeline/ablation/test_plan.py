import shutil
from itertools import chain
from pathlib import Path

import pytest

import kg_pipeline as kg
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.planning.plan import StudyPlan
from kg_pipeline.qg.settings import QGSettings

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


def build_plan(**overrides):
    return StudyPlan(StudyConfig.from_layers({"graph": "sample", "seeds": 2} | overrides))


def get_jobs(plan, stage):
    return [job for job in plan.jobs if job.stage == stage]


def get_job_names(plan, stage):
    return {job.name for job in get_jobs(plan, stage)}


def test_ablate_rejects_output_directory_with_other_files(tmp_path):
    (tmp_path / "report.html").write_text("user content")
    with pytest.raises(kg.InputError, match="already exists"):
        kg.ablate("sample", out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]


def test_tasks_share_embeddings_and_search_settings_share_models():
    plan = build_plan(qa={"questions": "sample", "beam": [1, 4]}, qg={"questions": "sample", "round_trip": False})
    assert get_job_names(plan, "embeddings") == get_job_names(build_plan(), "embeddings")
    job_counts = {stage: len(get_job_names(plan, stage)) for stage in ("embeddings", "random", "qg", "qa", "qa-test")}
    assert job_counts == {"embeddings": 6, "random": 2, "qg": 10, "qa": 10, "qa-test": 20}
    baselines = {task_name: comparison["baseline"] for task_name, comparison in plan.comparisons.items()}
    assert baselines == {"link": "transe", "qg": "none", "qa": "none beam=1"}


def test_job_name_depends_only_on_what_determines_result():
    def get_embedding_job_names(**overrides):
        return get_job_names(build_plan(**overrides), "embeddings")

    default_names = get_embedding_job_names()
    equivalent_settings = {"preset": "DEFAULT", "temperature": 1}
    assert get_embedding_job_names(title="x", level=0.01, embeddings=equivalent_settings) == default_names
    larger_grid = {"seeds": 3, "models": "transr,transh,transe", "embeddings": {"negatives": [64, 128]}}
    assert get_embedding_job_names(**larger_grid) > default_names
    for overrides in ({"threads": 2}, {"keep_facts": 0.9}, {"seeds": [2, 3]}, {"embeddings": {"negatives": 64}}):
        assert get_embedding_job_names(**overrides).isdisjoint(default_names)


def test_job_names_are_stable_for_stages_without_stored_studies():
    plan = build_plan(
        models="transe",
        controls="random",
        seeds=1,
        embeddings={"trials": 2},
        qg={"questions": "sample", "model": "enc-dec", "trials": 2},
        qa={"questions": "sample", "training": "both", "trials": 2},
    )
    last_names_by_stage = {job.stage: job.name for job in plan.jobs}
    assert set(last_names_by_stage.values()) == {
        "embeddings-tuning-b9ad365cfdd05481",
        "embeddings-65198964a3f8ec62",
        "link-test-3ec5c566acd89eca",
        "random-2ff42824253b0a90",
        "qg-tuning-1ebc73ceca32603d",
        "qg-cb8d310e59bfdea2",
        "qg-test-e4304fed7d99cc55",
        "qa-f605ad7d7176001f",
        "round-trip-4c274057ee558477",
        "generate-0223b10f880a105f",
        "qa-tuning-6ee33a9e03365576",
        "qa-test-99f973d72263ee36",
    }


def test_stored_format_1_study_has_no_job_left():
    study_directory = STORED_DIRECTORY / "study-1"
    (graph_directory,) = study_directory.glob("cells/graph-*/graph")
    kb = kg.KnowledgeBase.open(graph_directory)
    jobs = kg.ablate(
        kb, models="transe", seeds=2, embeddings={"dim": [2, 4], "epochs": 20}, dry_run=True, out=study_directory
    )
    assert jobs["done"].to_list() == [True] * 8


def test_changing_test_questions_retrains_nothing():
    splits = kg.read_questions("sample")
    first_plan = build_plan(qa={"questions": splits | {"test": splits["test"][:9]}})
    second_plan = build_plan(qa={"questions": splits | {"test": splits["test"][:10]}})
    assert get_job_names(first_plan, "qa") == get_job_names(second_plan, "qa")
    assert get_job_names(first_plan, "qa-test").isdisjoint(get_job_names(second_plan, "qa-test"))


def test_plan_skips_invalid_combinations():
    qa_section = {"questions": "sample", "scorer": ["reader", "hr-bilstm"], "dynamic": [False, True]}
    qg_section = {"questions": "sample", "graph_encoder": [True, False]}
    baseline = {"qa": {"dynamic": True}}
    plan = build_plan(models="transe", controls="none", seeds=1, qa=qa_section, qg=qg_section, baseline=baseline)
    qg_variants = [list(result.factors.values()) for result in plan.planned_results["qg"]]
    assert qg_variants == [["transe", True], ["none", True], ["none", False]]
    qa_variants = {(result.factors["qa.scorer"], result.factors["qa.dynamic"]) for result in plan.planned_results["qa"]}
    assert qa_variants == {("reader", False), ("hr-bilstm", False), ("hr-bilstm", True)}
    assert plan.comparisons["qa"]["baseline"] == "none scorer=hr-bilstm dynamic=true"


def test_per_model_table_overrides_embeddings_section():
    plan = build_plan(seeds=1, embeddings={"dim": 8, "transr": {"dim": [4, 6]}})
    models_and_dims = [(job.settings["model"], job.settings["dim"]) for job in get_jobs(plan, "embeddings")]
    assert models_and_dims == [("transe", 8), ("transh", 8), ("transr", 4), ("transr", 6)]


def test_link_prediction_uses_sample_size_of_most_expensive_model(monkeypatch):
    def get_sample_sizes(models):
        results = chain.from_iterable(build_plan(graph="umls", models=models).planned_results.values())
        return {result.evaluation_job.settings["facts"] for result in results}

    monkeypatch.setattr("kg_pipeline.kge.evaluation._DEFAULT_MULTIPLY_ADD_BUDGET", 1e8)
    (shared_sample_size,) = get_sample_sizes("transe,transr")
    assert shared_sample_size < min(get_sample_sizes("transe"))


def test_training_on_generated_questions_reads_no_real_question():
    plan = build_plan(models=[], controls="none", seeds=1, qa={"questions": "sample", "training": "generated"})
    (training_job,) = (job for job in get_jobs(plan, "qa") if "generated" in job.dependencies)
    assert training_job.dependencies.keys() == {"graph", "generated"}
    generator_job = training_job.dependencies["generated"].dependencies["model"]
    assert generator_job.dependencies.keys() == {"graph"}


def test_random_control_matches_model_dim_and_ambiguous_factor_keeps_prefix():
    plan = build_plan(
        models="transr", seeds=1, qa={"questions": "sample", "dim": [16, 32]}, baseline="Random qa.dim=32"
    )
    assert [job.settings["dim"] for job in get_jobs(plan, "random")] == [128]
    assert plan.comparisons["qa"]["baseline"] == "random qa.dim=32"


def test_qg_evaluation_keeps_explicit_search_despite_beam():
    qg_section = {"questions": "sample", "search": ["beam", "consensus"], "beam": 4}
    plan = build_plan(models=[], controls="none", seeds=1, qg=qg_section)
    evaluated_searches = []
    for job in get_jobs(plan, "qg-test"):
        training_settings = QGSettings.resolve({"search": job.dependencies["model"].settings["search"]})
        search_overrides = {name: value for name, value in job.settings.items() if name != "device"}
        evaluated_searches.append(training_settings.with_search_overrides(search_overrides).search)
    assert evaluated_searches == qg_section["search"]


def test_pretrained_directory_is_hashed_by_content(tiny_bert_path, tmp_path):
    def get_qa_job_names(encoder_directory):
        return get_job_names(build_plan(models=[], qa={"questions": "sample", "encoder": str(encoder_directory)}), "qa")

    copied_directory = shutil.copytree(tiny_bert_path, tmp_path / "copy")
    assert get_qa_job_names(copied_directory) == get_qa_job_names(tiny_bert_path)
    (copied_directory / "config.json").write_text("{}")
    assert get_qa_job_names(copied_directory).isdisjoint(get_qa_job_names(tiny_bert_path))


def test_only_non_latin_tokenization_is_hashed_into_qg_evaluation():
    def get_tokenizations(question):
        rows = [{"question": f"{question} {index}", "topic": "Peru", "answers": "Lima"} for index in range(10)]
        plan = build_plan(models=[], controls=["none"], qg={"questions": rows, "model": "template"})
        return {job.settings.get("tokenization") for job in get_jobs(plan, "qg-test")}

    assert get_tokenizations("What is the capital of Peru") == {None}
    assert get_tokenizations("Peru 的首都是哪里") == {"multilingual"}
