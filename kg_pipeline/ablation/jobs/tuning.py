"""Hyperparameter search with Optuna. Every variant gets the same number of trials, scored on validation data only."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.job import Job, JobFunction, JobResult
from kg_pipeline.ablation.variants.grid import GridPoint, SearchRange
from kg_pipeline.io.errors import CorruptFileError
from kg_pipeline.io.filesystem import remove_path

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_STAGE_SUFFIX = "-tuning"
_TRIAL_SEED = 2**32 - 1  # outside the range of study seeds, so that no reported run is one that tuning selected
_RANDOM_TRIAL_COUNT = 5  # before TPE has enough observations


def build_tuning_dependencies(
    training_job: Job, point: GridPoint, trial_function: JobFunction | None = None
) -> dict[str, Job]:
    """Build the job that tunes a variant for all of its seeds.

    Args:
        training_job: The variant's training job, without a seed.
        point: The variant's grid point.
        trial_function: Trains one trial and returns its `valid_score`. By default the function of `training_job`.

    Returns:
        The dependencies to add to each seed's training job: `tuning`, or none if `point` is not tuned.
    """
    if not point.tuning:
        return {}
    tuning_job = replace(
        training_job,
        stage=training_job.stage + _STAGE_SUFFIX,
        settings={**training_job.settings, "seed": _TRIAL_SEED, **point.tuning},
        function=partial(_search_hyperparameters, trial_function=trial_function or training_job.function),
    )
    return {"tuning": tuning_job}


def _search_hyperparameters(job: Job, study_directory: Path, trial_function: JobFunction | None) -> JobResult:
    """Run the trials, starting with the untuned settings.

    The sampler is seeded and each trial is stored as a job, so a rerun replays the completed trials.
    """
    import optuna  # slow to import, and only the worker of a tuning job needs it

    settings = dict(job.settings)
    trial_count = settings.pop("trials")
    search_ranges = {name: SearchRange(**fields) for name, fields in settings.pop("space").items()}
    distributions = {name: _build_distribution(search_ranges[name], settings[name]) for name in search_ranges}

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_RANDOM_TRIAL_COUNT)
    optuna_study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna_study.enqueue_trial(
        {name: settings[name] for name in search_ranges if settings[name] in search_ranges[name]}
    )
    trials = []
    for _ in range(trial_count):
        trial = optuna_study.ask(distributions)
        trial_job = replace(
            job, stage=job.stage.removesuffix(_STAGE_SUFFIX), settings=settings | trial.params, function=trial_function
        )
        result = _run_trial(trial_job, study_directory)
        score = result.get("valid_score")
        optuna_study.tell(trial, score, optuna.trial.TrialState.FAIL if score is None else None)
        trials.append({"settings": trial.params, "valid_score": score, "error": result.get("error")})
    if all(trial["valid_score"] is None for trial in trials):
        raise InputError(f"No trial has a validation score. {trials[0]['error'] or 'Provide more validation data.'}")
    return {"best": optuna_study.best_params, "trials": trials}


def _build_distribution(search_range: SearchRange, untuned_value: object) -> "BaseDistribution":
    """Convert a range for Optuna. Integer bounds give an integer distribution unless the setting is a float."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    low = search_range.low
    high = search_range.high
    if low is None or high is None:
        return CategoricalDistribution(search_range.choices)
    if isinstance(low, int) and isinstance(high, int) and not isinstance(untuned_value, float):
        return IntDistribution(low, high, search_range.log)
    return FloatDistribution(low, high, search_range.log)


def _run_trial(trial_job: Job, study_directory: Path) -> JobResult:
    """Return the trial's result, after training it if none is stored. Its model is not kept."""
    if not trial_job.is_done(study_directory):
        trial_job.get_directory(study_directory).mkdir(exist_ok=True)
        try:
            trial_job.save_result(study_directory, trial_job.execute(study_directory))
        except CorruptFileError:
            raise
        except InputError as error:  # divergence, for example, which counts as a failed trial
            return {"error": str(error)}
        remove_path(trial_job.get_run_directory(study_directory))
    return trial_job.load_result(study_directory)
