"""A run with untrained vectors: the control that shows what training contributes."""

from dataclasses import asdict
from pathlib import Path

from embeddings.presets import resolve_settings
from embeddings.weights import initialize_weights
from kg_pipeline.io.atomic import save_bytes
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, HISTORY_FILE
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.evaluation import Evaluation
from kg_pipeline.kge.run import RUN_KIND
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.runs.transitions import create_run, finish_run


def save_random_baseline(kb: KnowledgeBase, dim: int, seed: int, output_directory: Path) -> None:
    """Save TransE's initial weights as a finished run, which downstream tasks load like any other.

    Args:
        kb: The graph. Its splits are merged, so that every entity and relation gets a vector.
        dim: The dimension of the vectors.
        seed: The seed of the initialization.
        output_directory: The new run directory.
    """
    kb = kb.unsplit()
    settings = resolve_settings(len(kb.triples), kb.num_relations, "default", {"dim": dim, "seed": seed})
    manifest = {
        "kind": RUN_KIND,
        "preset": "default",
        "all_facts": True,
        "settings": dict(settings),
        "data": {"name": kb.name, "fingerprint": kb.fingerprint},
    }
    evaluation = Evaluation("test", facts=0, unrankable=0, ranked=0)
    results = {"epochs": 0, "kept_epoch": 0, "train_seconds": 0.0, "test": asdict(evaluation)}
    run_directory = RunDirectory(output_directory)
    with create_run(run_directory, manifest, {GRAPH_DIRECTORY: kb.save}):
        save_bytes(output_directory / HISTORY_FILE, b"epoch,loss,seconds,valid_mrr\n")
        finish_run(run_directory, results, initialize_weights(settings, kb.num_entities, kb.num_relations, {}))
