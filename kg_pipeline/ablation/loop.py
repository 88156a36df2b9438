"""The closed loop: generate questions for a graph, train UHop on them, and evaluate it on real questions."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.jobs.job import RUN_DIRECTORY
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.planning.plan import StudyPlan
from kg_pipeline.ablation.study import OutputPath, Study, list_jobs, run_plan, select_output_directory
from kg_pipeline.ablation.tasks.questions.question_answering import QuestionAnsweringTask
from kg_pipeline.ablation.tasks.questions.training_jobs import BOTH, GENERATED, GENERATED_QUESTIONS_FILE, REAL
from kg_pipeline.questions.loading import read_questions
from kg_pipeline.utils.forking import guard_class

if TYPE_CHECKING:
    from kg_pipeline.qa.run import QARun


@guard_class
@dataclass(frozen=True)
class Loop:
    """The results of `close_loop`. Its properties describe the last variant, which trained on generated questions.

    Attributes:
        study: The study, whose variants differ in their training questions.
    """

    study: Study

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics on the real test questions and the `round_trip` accuracy, each averaged over the seeds."""
        rows = self.study.results.filter(pl.col("variant") == self._main_result.variant_name)
        metric_names = [*QuestionAnsweringTask.metrics, *QuestionAnsweringTask.auxiliary_metrics]
        means = rows.select(pl.selectors.by_name(metric_names, require_all=False)).mean().row(0, named=True)
        return {name: mean for name, mean in means.items() if mean is not None}

    @cached_property
    def answerer(self) -> "QARun":
        """The QA run of the first seed."""
        from kg_pipeline.qa.run import QARun  # imports torch

        return QARun(self._main_result.job_directories["model"] / RUN_DIRECTORY)

    @property
    def questions(self) -> Path:
        """The file of the first seed's generated questions."""
        return self._main_result.job_directories["generated"] / GENERATED_QUESTIONS_FILE

    def _repr_html_(self) -> str:
        return self.study._repr_html_()

    @property
    def _main_result(self) -> VariantResult:
        """The first seed of the last variant."""
        *_, last_variant_results = self.study.group_by_variant(QuestionAnsweringTask.name).values()
        return last_variant_results[0]


@overload
def close_loop(data: Any = None, test: Any = None, *, dry_run: Literal[True], **design: Any) -> pl.DataFrame: ...
@overload
def close_loop(data: Any = None, test: Any = None, *, dry_run: Literal[False] = False, **design: Any) -> Loop: ...
def close_loop(
    data: Any = None,
    test: Any = None,
    *,
    questions: Any = None,
    writer: Any = None,
    scorer: str | None = None,
    out: OutputPath = None,
    workers: int | None = None,
    dry_run: bool = False,
    **design: Any,
) -> Loop | pl.DataFrame:
    """Train a QA model for a graph on generated questions, and evaluate it on real ones.

    Args:
        data: The graph, as `load` takes it. By default the one that comes with the questions, or else the sample.
        test: The real test questions. By default a tenth of `questions`.
        questions: Real training questions. With them, training on real, generated and both kinds is compared.
        writer: The question generator: a run of `train_qg`, or its directory. By default a rule-based one.
        scorer: The QA model's scorer. By default the transformer, which generalizes best to unseen phrasings.
        out: The output directory. By default runs/GRAPH-loop.
        workers: The maximum number of concurrent jobs.
        dry_run: List the jobs, and train and write nothing.
        design: Other keys of a study, such as `names`, `seeds` (by default 1), and the tables `qa` and `generate`.

    Returns:
        The loop's results, or for a dry run a data frame with a row for each job.

    Raises:
        InputError: For an invalid key, file or directory, or if the model on generated questions was not evaluated.
    """
    if test is None and questions is None:
        if data is not None:
            raise InputError("The loop is evaluated on real questions. Pass them with --test (test= in Python).")
        data = "sample"
        test = read_questions("sample")["test"]
    defaults = {
        "graph": data,
        "models": [],
        "controls": ["none"],
        "seeds": 1,
        "qa": {
            "questions": questions,
            "test": test,
            "scorer": scorer or "transformer",
            "training": GENERATED if questions is None else [REAL, GENERATED, BOTH],
        },
        "generate": {"run": writer},
    }
    plan = StudyPlan(StudyConfig.from_layers(defaults, design))
    run_directory = select_output_directory(out, f"{plan.kb.name}-loop")
    if dry_run:
        return list_jobs(plan, run_directory)
    loop = Loop(run_plan(plan, run_directory, f"The closed loop on {plan.kb.name}", workers))
    if not loop._main_result.is_evaluated:
        raise InputError(str(loop._main_result.error))
    return loop
