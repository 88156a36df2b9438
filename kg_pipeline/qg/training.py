"""`train_qg`: from a graph, and example questions if there are any, to a finished run directory."""

from os import PathLike
from pathlib import Path
from typing import Any

from kg_pipeline.io.config import resolve_overrides
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qg.run import QGRun
from kg_pipeline.qg.workflow import QGWorkflow
from kg_pipeline.runs.lifecycle import run_training
from kg_pipeline.text_models.inputs import TrainingInputs


def train_qg(
    questions: Any = None,
    kb: Any = None,
    *,
    valid: Any = None,
    test: Any = None,
    names: Any = None,
    embeddings: str | PathLike[str] | EmbeddingRun | None = None,
    word_vectors: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> QGRun:
    """Train a question generator on example questions, evaluate it on the test split, and save the run.

    Args:
        questions: Anything that `read_questions` takes. With a graph and no questions, the run is rule-based. With
            neither, it trains on the sample.
        kb: The graph, as `load` takes it. By default that of the embeddings, or the one beside the questions.
        valid: Validation questions. By default the valid split of `questions`, or else a tenth of them.
        test: Test questions, with the corresponding default.
        names: Names for the entities, as `load` takes them.
        embeddings: A run of `train`, whose vectors initialize the graph encoder; or "random", or "none".
        word_vectors: A GloVe or word2vec file, which initializes the decoder's word embeddings.
        config: A TOML file of settings. Arguments override it.
        out: The new run directory. By default runs/QUESTIONS-qg, numbered if that exists.
        resume: Whether to continue from the run's last checkpoint, if it has one.
        settings: Such as `model`, `preset`, `epochs`, `seed`, `threads` and `device`. See docs/qg-training.md.

    Returns:
        The finished run.

    Raises:
        InputError: Before training, for an invalid file, setting or output directory.
        DivergenceError: If the loss grows without bound.
    """
    overrides = resolve_overrides(config, settings)
    if isinstance(embeddings, str) and embeddings.lower() in ("random", "none") and not Path(embeddings).exists():
        overrides["vectors"] = embeddings.lower()
        embeddings = None
    workflow = QGWorkflow(TrainingInputs(questions, valid, test, kb, names, embeddings), word_vectors, overrides)
    input_sources = (questions, kb, valid, test, names, embeddings, word_vectors, config)
    return run_training(workflow, out, resume, input_sources)
