"""The task extension point, exercised by a task that only this module defines."""

import json
import os
import time
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.inputs import load_graph
from kg_pipeline.ablation.jobs.job import Job
from kg_pipeline.ablation.tasks import item_scores, registry
from kg_pipeline.ablation.tasks.base import AblationTask, PlannedResult
from kg_pipeline.ablation.variants.grid import Grid
from kg_pipeline.ablation.variants.section_schema import SectionSchema
from kg_pipeline.cli import main

HIGH_DEGREE = 5
TRAIN_ROWS = slice(0, None, 2)
TEST_ROWS = slice(1, None, 2)


class DegreeProbeTask(AblationTask):
    """Classifies entities as high or low in degree, by ridge regression on their embeddings."""

    name = "probe"
    title = "Degree <probe>"
    metrics: ClassVar = {"accuracy": "Accuracy"}
    section_schema = SectionSchema(settings=("ridge",))
    item_noun = "entities"

    def __init__(self, config):
        super().__init__(config)
        grid = Grid.from_section({"ridge": 1} | self.section, self.section_schema)
        self.points = grid.build_points(dict, len(config.seeds))

    def plan_results(self, context):
        variants = [variant for variant in (*context.trained_variants, *context.control_variants) if variant.jobs]
        for point in self.points:
            probe_factors = {f"probe.{name}": value for name, value in point.factors.items()}
            for variant in variants:
                for seed, embedding_job in variant.jobs.items():
                    inputs = {"graph": context.graph_job, "embeddings": embedding_job}
                    training_job = Job("probe", point.settings, inputs, train_probe)
                    evaluation_job = Job("probe-test", {}, {"model": training_job}, evaluate_probe)
                    yield PlannedResult(variant.factors | probe_factors, seed, evaluation_job)


def load_dataset(training_job, study_directory):
    """Return the embeddings of the training split's entities, and their labels in {-1, 1}."""
    kb = load_graph(training_job, study_directory)
    embedding_run = kg.load_run(training_job.dependencies["embeddings"].get_run_directory(study_directory))
    degrees = np.bincount(kb.train[:, [0, 2]].ravel())
    return embedding_run.entity_vectors[: len(degrees)], np.where(degrees >= HIGH_DEGREE, 1, -1)


def train_probe(job, study_directory):
    start_time = time.perf_counter()
    features, labels = (array[TRAIN_ROWS] for array in load_dataset(job, study_directory))
    penalty = job.settings["ridge"] * np.eye(features.shape[1])
    weights = np.linalg.solve(features.T @ features + penalty, features.T @ labels)
    run_directory = job.get_run_directory(study_directory)
    run_directory.mkdir()
    np.save(run_directory / "weights.npy", weights)
    loss = np.mean((features @ weights - labels) ** 2)
    pl.DataFrame({"epoch": [1], "loss": [loss], "valid": [None]}).write_csv(run_directory / "curve.csv")
    return {"parameters": weights.size, "train_seconds": time.perf_counter() - start_time, "pid": os.getpid()}


def evaluate_probe(job, study_directory):
    training_job = job.dependencies["model"]
    features, labels = (array[TEST_ROWS] for array in load_dataset(training_job, study_directory))
    predictions = np.sign(features @ np.load(training_job.get_run_directory(study_directory) / "weights.npy"))
    accuracies = (predictions == labels).astype(float)
    items = pl.DataFrame(
        {
            "item": range(len(labels)),
            "accuracy": accuracies,
            item_scores.INPUT_COLUMN: [f"entity {index}" for index in range(len(labels))],
            item_scores.REFERENCE_COLUMN: labels.astype(str),
            item_scores.PREDICTION_COLUMN: predictions.astype(str),
        }
    )
    job_directory = job.get_directory(study_directory)
    return item_scores.save_item_scores(job_directory, items, lambda rows: {"accuracy": accuracies[rows].mean()})


@pytest.fixture
def registered_probe_task(monkeypatch):
    monkeypatch.setattr(registry, "_TASK_CLASSES", dict(registry._TASK_CLASSES))
    registry.register_task(DegreeProbeTask)


@pytest.mark.usefixtures("registered_probe_task")
def test_registered_task_runs_in_workers_and_appears_in_report(tmp_path, monkeypatch):
    arguments = {"models": "transe", "seeds": 2, "embeddings": {"dim": 8, "epochs": 5}, "probe": {"ridge": [0.1, 100]}}
    study = kg.ablate("sample", baseline="random", out=tmp_path, workers=1, **arguments)

    rows = study.results.filter(task="probe")
    assert rows["status"].to_list() == ["done"] * 8
    assert set(rows["model", "probe.ridge"].rows()) == {
        ("transe", 0.1),
        ("random", 0.1),
        ("transe", 100),
        ("random", 100),
    }
    assert rows["parameters"].unique().to_list() == [8]
    results = study.group_by_variant("probe")["transe ridge=0.1"]
    assert all(result.job_results["model"]["pid"] != os.getpid() for result in results)
    item_accuracies = [result.load_items("accuracy")["accuracy"].mean() for result in results]
    summary = study.summary.filter(task="probe")
    assert summary.filter(variant="transe ridge=0.1")["mean"].item() == pytest.approx(np.mean(item_accuracies))
    assert summary.filter(verdict="baseline")["variant"].to_list() == ["random ridge=0.1"]
    assert summary["p"].count() == 3

    html = study.report.read_text()
    assert "<h2>Degree &lt;probe&gt;</h2>" in html
    assert "test entities with 2 seeds" in html
    assert "Where variants disagree" in html
    assert r"## Degree \<probe\>" in (tmp_path / "report.md").read_text()
    assert "Accuracy" in (tmp_path / "report.tex").read_text()
    assert kg.ablate("sample", out=tmp_path, dry_run=True, **arguments)["done"].all()

    monkeypatch.delitem(registry._TASK_CLASSES, "probe")
    with pytest.raises(kg.InputError, match="'probe' is not registered"):
        kg.load_run(tmp_path).compare("probe")


@pytest.mark.usefixtures("registered_probe_task")
def test_registered_task_is_enabled_and_validated_by_its_section(tmp_path):
    def count_probe_jobs(*options):
        result = CliRunner().invoke(main, ["ablate", "sample", *options, "--dry-run", "--json", "--out", str(tmp_path)])
        return sum(job["stage"] == "probe" for job in json.loads(result.stdout)["cells"])

    assert count_probe_jobs() == 0
    assert count_probe_jobs("--models", "transe", "--seeds", "1", "--set", "probe.ridge=1,2,3") == 6
    with pytest.raises(kg.InputError, match=r"\[probe\]: Unknown key 'rigde'. Did you mean ridge"):
        kg.ablate("sample", probe={"rigde": 1}, out=tmp_path)
    with pytest.raises(kg.InputError, match=r"belongs in a table such as \[probe\]"):
        kg.ablate("sample", ridge=1, out=tmp_path)


def test_unregistered_task_is_rejected(tmp_path):
    with pytest.raises(kg.InputError, match="Unknown key 'probe'"):
        kg.ablate("sample", probe={}, out=tmp_path)


@pytest.mark.usefixtures("registered_probe_task")
def test_register_task_rejects_duplicate_name():
    with pytest.raises(ValueError, match="'probe' is already registered"):
        registry.register_task(DegreeProbeTask)
