"""A section's settings as a grid: a list of values is a factor, and a table is a search range for tuning."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

from embeddings.settings import BaseSettings
from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.ablation.variants.names import format_variant_name
from kg_pipeline.ablation.variants.section_schema import SectionSchema, Values

logger = logging.getLogger(__name__)

MAX_JOBS = 20_000
_MAX_TRIALS = 10_000
# A default search range spans value / multiplier to value * multiplier.
_DEFAULT_RANGE_MULTIPLIERS = {"learning_rate": 4, "margin": 2, "dropout": 2}
_DEFAULT_RANGE_MAXIMA = {"dropout": 0.9}

SettingsResolver = Callable[[Values], Values]


class SearchRange(BaseSettings):
    """The values that tuning may try for one setting: an interval, or a list of choices.

    Attributes:
        low: The interval's inclusive lower bound.
        high: The interval's inclusive upper bound.
        log: Whether the interval is sampled on a logarithmic scale.
        choices: The values of a categorical range.
    """

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[bool | int | float | str, ...] = ()

    @classmethod
    def from_table(cls, setting_name: str, table: Mapping[str, Any]) -> Self:
        """Parse a range from a study's configuration.

        Args:
            setting_name: The setting to tune, for the error message.
            table: Either `low`, `high` and optionally `log`, or only `choices`.

        Raises:
            InputError: If `table` is neither a valid interval nor a non-empty list of choices.
        """
        search_range = cls.parse(table)
        is_valid = table.keys() == {"choices"} if search_range.choices else search_range._has_valid_bounds()
        if not is_valid:
            raise InputError(
                f"{setting_name} = {dict(table)} is not a valid search range. Use {{low = 0.01, high = 1, log = true}} "
                "with low < high, and low > 0 if log is true; or {choices = [1, 2]}."
            )
        return search_range

    def __contains__(self, value: Any) -> bool:
        if self.low is None or self.high is None:
            return value in self.choices
        return value is not None and self.low <= value <= self.high

    def _has_valid_bounds(self) -> bool:
        if self.low is None or self.high is None:
            return False
        return self.low < self.high and (self.low > 0 or not self.log)


class GridPoint(NamedTuple):
    """One combination of factor values.

    Attributes:
        factors: The value of each factor.
        settings: All settings, with their defaults resolved.
        tuning: The number of `trials` and the search `space`, which maps a setting to the fields of its
            `SearchRange`. None if the point is not tuned.
    """

    factors: Values
    settings: Values
    tuning: Values | None


@dataclass(frozen=True)
class Grid:
    """The settings of one section, partitioned by how they vary.

    Attributes:
        fixed_settings: The settings that have one value.
        factors: The distinct values of each setting that has several.
        search_ranges: The range of each setting to tune.
        trial_count: The number of tuning trials for each point, or 0 for no tuning.
    """

    fixed_settings: Values
    factors: dict[str, list[Any]]
    search_ranges: dict[str, SearchRange]
    trial_count: int

    @classmethod
    def from_section(cls, section: Mapping[str, Any], schema: SectionSchema) -> Self:
        """Parse a section's settings and its `trials`.

        Args:
            section: The section's keys and values.
            schema: Specifies which keys are settings, and which of those can be tuned.

        Raises:
            InputError: For an empty list, an invalid search range, or a search range without `trials`.
        """
        fixed_settings = {}
        factors = {}
        search_ranges = {}
        for name, value in section.items():
            if name not in schema.settings:
                continue
            if isinstance(value, Mapping):
                if name in schema.untunable_settings:
                    raise InputError(f"{name} cannot be tuned. Specify one value, or a list of values to compare.")
                search_ranges[name] = SearchRange.from_table(name, value)
                continue
            values = _remove_duplicates(value) if isinstance(value, list | tuple) else [value]
            if not values:
                raise InputError(f"{name} = [] is an empty list. Specify at least one value, or remove the key.")
            if len(values) == 1:
                fixed_settings[name] = values[0]
            else:
                factors[name] = values
        trial_count = validate_integer("trials", section.get("trials", 0), 0, _MAX_TRIALS)
        if search_ranges and not trial_count:
            raise InputError(
                f"{next(iter(search_ranges))} is a search range, which requires tuning. "
                "Add trials = 10, or specify a list of values."
            )
        return cls(fixed_settings, factors, search_ranges, trial_count)

    def build_points(self, resolve_settings: SettingsResolver, seed_count: int) -> list[GridPoint]:
        """Return the valid combinations of factor values, and log the invalid ones.

        Args:
            resolve_settings: Adds the defaults to a combination's settings, or raises `InputError` if it is invalid.
            seed_count: The number of seeds for each point, which counts toward `MAX_JOBS`.

        Raises:
            InputError: If the grid is too large, or if a value is invalid in every combination.
        """
        validate_job_count(seed_count * math.prod(map(len, self.factors.values())))
        points = []
        invalid_combinations = []
        for values in product(*self.factors.values()):
            factors = dict(zip(self.factors, values, strict=True))
            try:
                settings = resolve_settings(self.fixed_settings | factors)
            except InputError as error:
                invalid_combinations.append((factors, error))
            else:
                points.append(GridPoint(factors, settings, self._build_tuning_settings(settings, resolve_settings)))
        fatal_errors = [error for factors, error in invalid_combinations if not _are_values_used(factors, points)]
        if fatal_errors:
            raise fatal_errors[0]
        for factors, reason in invalid_combinations:
            logger.info(f"Skipping the combination {format_variant_name(factors)}. {reason}")
        return points

    def _build_tuning_settings(self, settings: Values, resolve_settings: SettingsResolver) -> Values | None:
        """Return a point's `tuning`, after validating the bounds and choices of each range."""
        if not self.trial_count:
            return None
        search_ranges = self.search_ranges or self._build_default_ranges(settings)
        if not search_ranges:
            raise InputError(
                f"trials = {self.trial_count}, but no setting is left to tune. "
                "Add a search range, such as dim = {low = 32, high = 256}."
            )
        for name, search_range in search_ranges.items():
            for value in search_range.choices or (search_range.low, search_range.high):
                resolve_settings(settings | {name: value})
        space = {name: dict(search_range) for name, search_range in search_ranges.items()}
        return {"trials": self.trial_count, "space": space}

    def _build_default_ranges(self, settings: Values) -> dict[str, SearchRange]:
        """Return ranges around the default values of the commonly tuned settings that the user has not set."""
        search_ranges = {}
        for name, multiplier in _DEFAULT_RANGE_MULTIPLIERS.items():
            value = settings.get(name)
            if value and name not in self.fixed_settings and name not in self.factors:
                high = min(value * multiplier, _DEFAULT_RANGE_MAXIMA.get(name, math.inf))
                search_ranges[name] = SearchRange(low=value / multiplier, high=high, log=True)
        return search_ranges


def validate_job_count(job_count: int) -> None:
    """Reject a study that is too large to plan.

    Args:
        job_count: A lower bound on the study's number of jobs.

    Raises:
        InputError: If `job_count` exceeds `MAX_JOBS`.
    """
    if job_count > MAX_JOBS:
        raise InputError(
            f"The grid has at least {job_count:,} jobs, and the limit is {MAX_JOBS:,}. Use fewer values or seeds."
        )


def _remove_duplicates(values: Sequence[Any]) -> list[Any]:
    """Keep the first of equal values, which need not be hashable."""
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _are_values_used(factors: Values, points: Sequence[GridPoint]) -> bool:
    """Return whether there are valid points, and each value in `factors` occurs in one."""
    for name, value in factors.items():
        if all(point.factors[name] != value for point in points):
            return False
    return bool(points)
