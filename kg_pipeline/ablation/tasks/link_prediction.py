"""Link prediction: the filtered ranks of the held-out triples under each trained embedding."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from embeddings import ranking
from kg_pipeline.ablation.jobs.inputs import ENTITY_COLUMNS
from kg_pipeline.ablation.jobs.job import BYTES_PER_GB, Job, JobResult
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.tasks import item_scores
from kg_pipeline.ablation.tasks.base import AblationTask, PlanContext, PlannedResult
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.file_names import TEST_RANKS_FILE
from kg_pipeline.io.migrations import migrate_study_graph_summary
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.splits import compute_degrees
from kg_pipeline.kge.evaluation import (
    RankedTriples,
    describe_linked_triples,
    estimate_default_sample_size,
    get_evaluable_triples,
)
from kg_pipeline.kge.run import EmbeddingRun

_SAMPLE_SIZE_SETTING = "facts"
_EVALUATION_MEMORY_BYTES = 0.6 * BYTES_PER_GB


class LinkPredictionTask(AblationTask):
    """Evaluates every embedding variant that holds out test triples. The embeddings are the task's model."""

    name = "link"
    title = "Link prediction"
    metrics: ClassVar = {"mrr": "MRR", "hits_at_1": "Hits@1", "hits_at_3": "Hits@3", "hits_at_10": "Hits@10"}
    section_schema = None
    item_noun = "triples"
    validation_column = "valid_mrr"
    validation_label = "Validation MRR"
    group_titles: ClassVar = {"category": item_scores.CATEGORY_TITLE, "degree": "By the minimum entity degree"}
    unreported_settings = ("seed", _SAMPLE_SIZE_SETTING)

    def plan_results(self, context: PlanContext) -> Iterator[PlannedResult]:
        """Evaluate all variants on the sample of test triples that the most expensive one can rank."""
        first_seed = self.config.seeds[0]
        variants = [
            variant for variant in context.trained_variants if not variant.jobs[first_seed].settings["all_facts"]
        ]
        sample_sizes = [
            estimate_default_sample_size(context.kb, variant.largest_settings, "test")
            for variant in variants
            if variant.largest_settings
        ]
        sample_size = min(sample_sizes, default=0)
        if not sample_size:
            return
        for variant in variants:
            for seed, embedding_job in variant.jobs.items():
                evaluation_job = Job(
                    "link-test",
                    {_SAMPLE_SIZE_SETTING: sample_size},
                    {"model": embedding_job},
                    function=_evaluate_embeddings,
                    description=embedding_job.description,
                    memory_bytes=_EVALUATION_MEMORY_BYTES,
                    is_embedding_stage=True,
                )
                yield PlannedResult(variant.factors, seed, evaluation_job)

    @classmethod
    def compute_clusters(cls, result: VariantResult) -> pl.DataFrame:
        """Cluster the test triples by `relation`."""
        triples = _sample_test_triples(result.load_graph(), result.job_results["score"]["settings"])
        return pl.DataFrame({"item": np.arange(len(triples)), "relation": triples[:, 1]})

    @classmethod
    def build_notes(cls, results: Sequence[VariantResult], graph_summary: Mapping[str, Any]) -> list[str]:
        """Report the test triples whose entities are already linked in the training split."""
        linked_count = migrate_study_graph_summary(graph_summary)["test_linked"]
        return [describe_linked_triples(linked_count, graph_summary["test"], "test")] if linked_count else []


def _evaluate_embeddings(job: Job, study_directory: Path) -> JobResult:
    """Select the study's test sample from the stored ranks, of whose sample it is a prefix."""
    run = EmbeddingRun(job.dependencies["model"].get_run_directory(study_directory))
    kb = run.kb
    ranked_triples = RankedTriples(**load_arrays(run.path / TEST_RANKS_FILE))
    rows_by_triple = {tuple(triple): row for row, triple in enumerate(ranked_triples.triples.tolist())}
    item_ids = []
    rows = []
    for item_id, triple in enumerate(_sample_test_triples(kb, job.settings).tolist()):
        if tuple(triple) in rows_by_triple:
            item_ids.append(item_id)
            rows.append(rows_by_triple[tuple(triple)])
    triples = ranked_triples.triples[rows]
    ranks = ranked_triples.ranks[rows]

    relation_names = item_scores.format_relation_names(kb)
    queries = zip(kb.get_display_names(triples[:, 0]), triples[:, 1], strict=True)
    per_triple_metrics = ranking.compute_per_triple_metrics(ranks)
    items = pl.DataFrame(
        {
            "item": item_ids,
            item_scores.INPUT_COLUMN: [f"{head} → {relation_names[relation]}" for head, relation in queries],
            item_scores.REFERENCE_COLUMN: kb.get_display_names(triples[:, 2]),
            item_scores.PREDICTION_COLUMN: [f"head ranked {head:,g}, tail {tail:,g}" for head, tail in ranks],
            **{metric: per_triple_metrics[metric] for metric in LinkPredictionTask.metrics},
        }
    )
    min_degrees = compute_degrees(kb.train, kb.num_entities)[triples[:, ENTITY_COLUMNS]].min(axis=1)
    return item_scores.save_item_scores(
        job.get_directory(study_directory),
        items,
        lambda item_rows: ranking.compute_rank_metrics(ranks[item_rows]),
        item_scores.group_by_category_and_degree(ranked_triples.categories[rows], min_degrees),
    )


def _sample_test_triples(kb: KnowledgeBase, settings: Mapping[str, Any]) -> np.ndarray:
    return ranking.sample_triples(get_evaluable_triples(kb, "test"), settings[_SAMPLE_SIZE_SETTING], seed=0)
