"""PyKEEN's components translated to the backends' settings, and the checks for those that have none."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from pykeen.losses import CrossEntropyLoss, Loss, MarginRankingLoss, NSSALoss
from pykeen.optimizers import optimizers_hpo_defaults
from pykeen.sampling import BasicNegativeSampler, BernoulliNegativeSampler, NegativeSampler, negative_sampler_resolver
from pykeen.trackers import MLFlowResultTracker, MultiResultTracker, ResultTracker, WANDBResultTracker
from pykeen.training.callbacks import MultiTrainingCallback, OptimizerTrainingCallback, TrainingCallback

from embeddings.presets import DEFAULT_OPTIMIZER_SETTINGS
from embeddings.utils.errors import InputError

logger = logging.getLogger("kg_pipeline.pykeen")

_BATCH_HOOKS = ("pre_batch", "on_batch", "pre_step", "post_batch")
_UNSUPPORTED_TRAINING_OPTIONS = (
    "label_smoothing",
    "sampler",
    "slice_size",
    "gradient_clipping_max_norm",
    "gradient_clipping_max_abs_value",
)
_HPO_SAMPLER_ARGUMENTS = ("negative_sampler", "negative_sampler_kwargs", "negative_sampler_kwargs_ranges")


def translate_loss(loss: Loss) -> dict[str, Any]:
    """Return the settings that equal `loss`, or raise `InputError`."""
    if loss.reduction != "mean":
        raise InputError(f"FusedTrainingLoop has no loss reduction {loss.reduction!r}. Leave `reduction` out.")
    if type(loss) is MarginRankingLoss:
        return {"loss": "margin", "margin": loss.margin}
    if type(loss) is NSSALoss:
        return {"loss": "self-adversarial", "margin": loss.margin, "temperature": loss.inverse_softmax_temperature}
    if type(loss) is CrossEntropyLoss:
        return {"loss": "softmax"}
    raise InputError(
        f"FusedTrainingLoop has no {type(loss).__name__}. Choose the loss nssa, marginranking or crossentropy."
    )


def translate_sampler(sampler: Any, sampler_kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the settings that equal the negative `sampler` with `sampler_kwargs`, or raise `InputError`."""
    sampler_class = negative_sampler_resolver.lookup(sampler)
    options = {"filtered": True, **(sampler_kwargs or {})}
    negative_count = options.pop("num_negs_per_pos", DEFAULT_OPTIMIZER_SETTINGS["negatives"])
    is_supported = sampler_class in (BasicNegativeSampler, BernoulliNegativeSampler) and options == {"filtered": True}
    if not is_supported or isinstance(sampler, NegativeSampler):
        raise InputError(
            "FusedTrainingLoop samples as basic or bernoulli do, always filtered. "
            "Choose one of them by name or class, with no option but num_negs_per_pos."
        )
    return {"negatives": negative_count, "bernoulli": sampler_class is BernoulliNegativeSampler}


def translate_optimizer(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Return the settings for `optimizer`, or raise `InputError`.

    Adam as PyKEEN builds it by default is not the user's choice: `pipeline` sets no option, and `hpo_pipeline` sets
    only an `lr` from its search range.
    """
    group, *other_groups = optimizer.param_groups
    if other_groups:
        raise InputError(
            "FusedTrainingLoop takes an optimizer with one parameter group. "
            "For a rate per table, use the settings relation_rate and projection_rate."
        )
    optimizer_class: Any = type(optimizer)
    defaults = optimizer_class([torch.zeros(1)]).defaults
    changed_options = {option for option, value in defaults.items() if group[option] != value}
    if changed_options <= {"lr"} and type(optimizer) in (torch.optim.SGD, torch.optim.Adagrad):
        return {"optimizer": type(optimizer).__name__.lower(), "learning_rate": group["lr"]}
    if type(optimizer) is torch.optim.Adam:
        search_range = optimizers_hpo_defaults[torch.optim.Adam]["lr"]
        if not changed_options:
            return {}
        if changed_options == {"lr"} and search_range["low"] <= group["lr"] <= search_range["high"]:
            logger.warning(f"FusedTrainingLoop runs Adagrad instead of PyKEEN's default Adam, at lr={group['lr']:g}.")
            return {"learning_rate": group["lr"]}
    raise InputError("FusedTrainingLoop has the optimizers adagrad and sgd. Choose one, with no option but lr.")


def validate_training_options(options: Mapping[str, Any]) -> None:
    """Raise `InputError` if `options`, the arguments of `TrainingLoop.train`, include an unsupported one."""
    reject_arguments([name for name in _UNSUPPORTED_TRAINING_OPTIONS if options.get(name)])


def reject_arguments(names: Sequence[str]) -> None:
    """Raise `InputError` if `names`, the unsupported arguments that the user passed, is not empty."""
    if names:
        raise InputError(f"FusedTrainingLoop takes no {names[0]}. Leave it out.")


def validate_hpo_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` if the `arguments` of `hpo_pipeline` include one that it would drop from every trial."""
    dropped_names = [name for name in _HPO_SAMPLER_ARGUMENTS if arguments.get(name)]
    if dropped_names:
        raise InputError(
            f"hpo_pipeline passes {dropped_names[0]} only to PyKEEN's own sLCWA loop, so the trials would ignore it. "
            "Put fixed values for negative_sampler and negative_sampler_kwargs in training_loop_kwargs."
        )


def validate_trackers(tracker: ResultTracker, corrections: Mapping[str, Any]) -> None:
    """Raise `InputError` if `pipeline` has logged parameters to a `tracker` that cannot take their `corrections`."""
    members = tracker.trackers if isinstance(tracker, MultiResultTracker) else []
    immutable_trackers = [member for member in members if isinstance(member, MLFlowResultTracker | WANDBResultTracker)]
    if immutable_trackers:
        tracker_name = type(immutable_trackers[0]).__name__
        raise InputError(
            f"FusedTrainingLoop runs with {dict(corrections)}, but {tracker_name} cannot change the parameters that "
            "`pipeline` has logged. Pass these values to `pipeline`, batch_size in training_kwargs."
        )


def find_batch_callbacks(callback: TrainingCallback) -> Iterator[str]:
    """Yield the class name of each user callback within `callback` that implements a per-batch hook."""
    callback_class = type(callback)
    if isinstance(callback, MultiTrainingCallback):
        for member in callback.callbacks:
            yield from find_batch_callbacks(member)
    elif callback_class is not OptimizerTrainingCallback and any(
        getattr(callback_class, hook) is not getattr(TrainingCallback, hook) for hook in _BATCH_HOOKS
    ):
        yield callback_class.__name__
