"""`train`: from a graph to a finished run directory."""

from os import PathLike
from typing import Any

from kg_pipeline.io.config import resolve_overrides
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.kge.workflow import EmbeddingWorkflow
from kg_pipeline.runs.lifecycle import run_training


def train(
    data: Any = None,
    model: str | None = None,
    *,
    preset: str | None = None,
    names: Any = None,
    all_facts: bool | None = None,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> EmbeddingRun:
    """Train embeddings, evaluate them on the test split, and save the run.

    Args:
        data: Anything that `load` takes. By default UMLS or, when resuming, the run's stored graph.
        model: transe (the default), transh, transr, distmult, complex, rotate or another registered model.
        preset: default, paper or best.
        names: Names for the entities, as `load` takes them.
        all_facts: Whether to train on all triples, which gives better vectors for other tasks but no metrics.
        config: A TOML file of settings. Arguments override it, and it overrides the preset.
        out: The new run directory. By default runs/GRAPH-MODEL, numbered if that exists.
        resume: Whether to continue from the run's last checkpoint, if it has one.
        settings: Such as `dim`, `epochs`, `negatives`, `seed`, `threads` and `device`. See docs/training.md.

    Returns:
        The finished run.

    Raises:
        InputError: Before training, for an invalid file, setting or output directory.
        DivergenceError: If the loss or the weights grow without bound.
    """
    overrides = resolve_overrides(config, {"model": model, "preset": preset, "all_facts": all_facts} | settings)
    return run_training(EmbeddingWorkflow(data, names, overrides), out, resume, input_sources=(data, names, config))
