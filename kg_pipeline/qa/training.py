"""`train_qa`: from a graph and example questions to a finished run directory."""

from os import PathLike
from typing import Any

from kg_pipeline.io.config import resolve_overrides
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qa.run import QARun
from kg_pipeline.qa.workflow import QAWorkflow
from kg_pipeline.runs.lifecycle import run_training
from kg_pipeline.text_models.inputs import TrainingInputs


def train_qa(
    questions: Any = None,
    kb: Any = None,
    *,
    valid: Any = None,
    test: Any = None,
    names: Any = None,
    embeddings: str | PathLike[str] | EmbeddingRun | None = None,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> QARun:
    """Train UHop on example questions, evaluate it on the test split, and save the run.

    Args:
        questions: Anything that `read_questions` takes. By default the sample or, when resuming, the stored ones.
        kb: The graph, as `load` takes it. By default that of the embeddings, or the one beside the questions.
        valid: Validation questions. By default the valid split of `questions`, or else a tenth of them.
        test: Test questions, with the corresponding default.
        names: Names for the entities, as `load` takes them.
        embeddings: A run of `train`. Its relation vectors feed the scorer, and it predicts missing triples.
        config: A TOML file of settings. Arguments override it.
        out: The new run directory. By default runs/QUESTIONS-qa, numbered if that exists.
        resume: Whether to continue from the run's last checkpoint, if it has one.
        settings: Such as `scorer`, `epochs`, `beam`, `seed`, `threads` and `device`. See docs/qa-training.md.

    Returns:
        The finished run.

    Raises:
        InputError: Before training, for an invalid file, setting or output directory.
        DivergenceError: If the loss grows without bound.
    """
    inputs = TrainingInputs(questions, valid, test, kb, names, embeddings)
    workflow = QAWorkflow(inputs, resolve_overrides(config, settings))
    return run_training(workflow, out, resume, input_sources=(questions, kb, valid, test, names, embeddings, config))
