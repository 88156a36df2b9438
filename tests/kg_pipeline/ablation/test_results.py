import json
import math
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.variant_result import compute_item_means
from kg_pipeline.io.checksums import compute_sha256


def test_results_have_one_row_per_task_variant_and_seed(study):
    rows = study.results
    assert rows["task"].value_counts().sort("task").rows() == [("link", 2), ("qa", 12), ("qg", 6)]
    assert not rows["task", "variant", "seed"].is_duplicated().any()
    assert set(rows.filter(task="qa")["model", "qa.beam"].rows()) == set(product(("transe", "random", "none"), (1, 2)))
    assert rows["status"].unique().to_list() == ["done"]
    assert (rows["parameters", "train_seconds", "peak_gb"].to_numpy() > 0).all()


def test_compare_pairs_seeds_and_clusters_of_items(study):
    variant_results = study.group_by_variant("qa")["transe beam=2"]
    baseline_results = study.group_by_variant("qa")["random beam=1"]
    row = study.compare("qa", "random beam=1", "f1").filter(variant="transe beam=2").row(0, named=True)

    seed_test = stats.ttest_rel(
        [result.values["f1"] for result in variant_results], [result.values["f1"] for result in baseline_results]
    )
    variant_means = compute_item_means(variant_results, "f1")["value"].to_numpy()
    baseline_means = compute_item_means(baseline_results, "f1")["value"].to_numpy()
    differences = variant_means - baseline_means
    item_half_widths = [stats.ttest_rel(variant_means, baseline_means).confidence_interval().high - row["difference"]]
    for cluster_ids in study.get_clusters("qa")["relation", "template"].to_numpy().T:
        clusters, sizes = np.unique(cluster_ids, return_counts=True)
        shifts = np.array([differences[cluster_ids != cluster].mean() - differences.mean() for cluster in clusters])
        standard_error = math.sqrt((len(clusters) - 1) / len(clusters) * (shifts**2).sum())
        item_half_widths.append(stats.t.ppf(0.975, sizes.sum() ** 2 / (sizes**2).sum() - 1) * standard_error)
    half_width = math.hypot(seed_test.confidence_interval().high - row["difference"], max(item_half_widths))

    assert row["difference_low"] == pytest.approx(max(-1, row["difference"] - half_width))
    assert row["difference_high"] == pytest.approx(min(1, row["difference"] + half_width))
    assert row["mean"] == pytest.approx(study.results.filter(task="qa", variant="transe beam=2")["f1"].mean())
    assert study.summary.filter(verdict="baseline")["variant"].to_list() == ["transe", "none", "none beam=1"]
    with pytest.raises(kg.InputError, match="Did you mean f1"):
        study.compare("qa", metric="f11")


def test_difference_is_significant_on_all_relations_but_not_on_one(copied_study):
    relations = copied_study.get_clusters("qa")["relation"]
    is_common_relation = relations == relations.mode().min()

    def compare_with_zero_baseline(variant_scores):
        for variant, scores in (("transe beam=1", variant_scores), ("none beam=1", variant_scores * 0)):
            for result in copied_study.group_by_variant("qa")[variant]:
                items_path = result.job_directories["score"] / "items.parquet"
                result.load_items().with_columns(f1=scores).write_parquet(items_path)
                result.job_results["score"]["files"]["items.parquet"] = compute_sha256(items_path)
                result.values["f1"] = scores.mean()
        return copied_study.compare("qa", "none beam=1", "f1").filter(variant="transe beam=1").row(0, named=True)

    single_relation_row = compare_with_zero_baseline(is_common_relation.cast(pl.Float64))
    assert single_relation_row["difference_low"] < 0
    assert single_relation_row["verdict"] == "no detectable difference"
    assert compare_with_zero_baseline(0.5 + 0.1 * is_common_relation.cast(pl.Float64))["verdict"] == "better"


def test_study_rejects_altered_manifest_and_items(study, copied_study, study_arguments):
    manifest_path = copied_study.path / "run.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"level": 0.5}))
    with pytest.raises(kg.InputError, match=r"run\.json .*has changed.*Run the same study again"):
        kg.Study(copied_study.path)
    assert kg.ablate(**study_arguments, out=copied_study.path).summary.equals(study.summary)

    result = copied_study.group_by_variant("qa")["transe beam=1"][0]
    result.load_items().with_columns(f1=1.0).write_parquet(result.job_directories["score"] / "items.parquet")
    with pytest.raises(kg.InputError, match=r"items\.parquet .*has changed"):
        copied_study.compare("qa", "none beam=1", "f1")


def test_moved_study_loads_and_reruns_without_writing(study, copied_study, study_arguments):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in copied_study.path.rglob("[!.]*")}

    expected_times = get_modification_times()
    assert kg.load_run(copied_study.path).results.equals(study.results)
    assert kg.ablate(**study_arguments, out=copied_study.path).summary.equals(study.summary)
    assert get_modification_times() == expected_times

    smaller_study = kg.ablate(**study_arguments | {"qa": None, "baseline": "random"}, out=copied_study.path)
    assert smaller_study.summary.filter(verdict="baseline")["variant"].to_list() == ["transe", "random"]
    assert "Question answering" not in smaller_study.report.read_text()
