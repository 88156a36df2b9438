"""A study's configuration, from a TOML file or from arguments. docs/ablation.md explains each key."""

import logging
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from embeddings.interactions import get_model_names
from embeddings.settings import BaseSettings
from embeddings.utils.errors import InputError, build_choice_error, validate_integer
from kg_pipeline.ablation.config.defaults import DEFAULT_MODELS
from kg_pipeline.ablation.config.validation import EMBEDDINGS_SECTION, get_section_schemas, validate_keys
from kg_pipeline.ablation.variants.names import parse_variant_name
from kg_pipeline.ablation.variants.section_schema import PRETRAINED_SETTINGS, SectionSchema, Values, add_error_context
from kg_pipeline.io.config import load_config
from kg_pipeline.io.split_files import SPLITS

logger = logging.getLogger(__name__)

_CONTROLS = ("random", "none")
_DEFAULT_SEED_COUNT = 3
_MAX_SEED_COUNT = 1_000
_MAX_SEED = 2**31 - 1
_MAX_LEVEL = 0.5
_GRAPH_KEYS = ("graph", "names")


class StudyConfig(BaseSettings):
    """The validated keys of a study.

    Attributes:
        title: The report's heading.
        graph: The graph's source, as `load` takes it. By default the graph that comes with a task's data.
        names: The source of the entities' names, as `load` takes it.
        keep_facts: The fraction of the triples to keep.
        models: The embedding models to train.
        controls: The control variants of the downstream tasks: `random` embeddings, and `none`.
        seeds: The random seeds of every variant.
        seed: The first seed, if `seeds` was specified as a count.
        baseline: The factor values that identify each task's baseline.
        level: The family-wise significance level, alpha.
        threads: The default number of threads of a job.
        device: The default device of a job.
        sections: The sections that the user specified, by name. In a study file, each is a top-level table.
    """

    title: str | None = None
    graph: Any = None
    names: Any = None
    keep_facts: float = Field(default=1, gt=0, le=1)
    models: tuple[str, ...] = DEFAULT_MODELS
    controls: tuple[str, ...] = _CONTROLS
    seeds: tuple[int, ...] = tuple(range(_DEFAULT_SEED_COUNT))
    seed: int = 0
    baseline: Values = Field(default_factory=dict)
    level: float = Field(default=0.05, gt=0, lt=_MAX_LEVEL)
    threads: int = Field(default=1, ge=1, le=1_024)
    device: str = "cpu"
    sections: dict[str, Values] = Field(default_factory=dict)

    @classmethod
    def from_layers(cls, *layers: Mapping[str, Any]) -> Self:
        """Merge and validate the keys from several sources, such as a study file and arguments.

        Args:
            layers: Each overrides the earlier ones key by key, also inside sections. A top-level None is ignored.

        Raises:
            InputError: For an unknown key, or an invalid top-level value.
        """
        values: Values = {}
        study_schema = SectionSchema(other_keys=get_study_keys(), reserved_keys={})
        for layer in layers:
            validate_keys(layer, study_schema, study_schema.keys)
            values = _merge_layer(values, layer)
        if values.get("seed"):
            values["seeds"] = _build_seed_range(values["seed"], values.get("seeds", _DEFAULT_SEED_COUNT))
        if isinstance(values.get("keep_facts"), list):
            raise InputError(
                "`keep_facts` changes the test split, so it cannot be a factor. Run a study for each value."
            )
        sections = {name: values.pop(name) for name in get_section_schemas() if name in values}
        for name, section in sections.items():
            with add_error_context(f"[{name}]"):
                _validate_section(name, section)
        config = cls.parse(values | {"sections": sections})
        for model in get_model_names():
            if model in sections.get(EMBEDDINGS_SECTION, {}) and model not in config.models:
                logger.info(f"[{EMBEDDINGS_SECTION}.{model}] has no effect, since {model} is not in `models`.")
        return config

    @property
    def resources(self) -> Values:
        """The `threads` and `device` that each section inherits."""
        return {"threads": self.threads, "device": self.device}

    @field_validator("models", "controls", mode="before")
    @classmethod
    def _parse_names(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept a list or a comma-separated string, in any letter case."""
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, list | tuple):
            return value
        kind = str(info.field_name).removesuffix("s")
        choices = get_model_names() if kind == "model" else _CONTROLS
        names = [str(item).strip().lower() for item in items]
        unknown_names = [name for name in names if name and name not in choices]
        if unknown_names:
            raise ValueError(str(build_choice_error(kind, unknown_names[0], choices)).removesuffix("."))
        return list(dict.fromkeys(filter(None, names)))

    @field_validator("seeds", mode="before")
    @classmethod
    def _parse_seeds(cls, value: Any) -> list[int]:
        """Accept a count or a list."""
        seeds = range(value) if isinstance(value, int) else value
        if not (isinstance(seeds, list | range) and 0 < len(seeds) <= _MAX_SEED_COUNT):
            raise ValueError(f"expected a count from 1 to {_MAX_SEED_COUNT:,}, or a list of seeds")
        if not all(isinstance(seed, int) and 0 <= seed <= _MAX_SEED for seed in seeds):
            raise ValueError(f"each seed must be an integer from 0 to {_MAX_SEED:,}")
        return list(dict.fromkeys(seeds))

    @field_validator("level", mode="before")
    @classmethod
    def _reject_confidence_level(cls, value: Any) -> Any:
        if isinstance(value, float) and _MAX_LEVEL <= value < 1:
            raise ValueError(f"it is the significance level. Use {1 - value:.3g} for that confidence level")
        return value

    @field_validator("baseline", mode="before")
    @classmethod
    def _parse_baseline(cls, value: Any) -> Any:
        return parse_variant_name(value) if isinstance(value, str) else value


def get_study_keys() -> tuple[str, ...]:
    """Return the top-level keys of a study file, including the names of its sections."""
    scalar_keys = [name for name in StudyConfig.model_fields if name != "sections"]
    return (*scalar_keys, *get_section_schemas())


def get_path_keys() -> list[str]:
    """Return the keys, in any section, whose value is a data source rather than a setting."""
    shorthand_sections = [name for name, schema in get_section_schemas().items() if schema.shorthand_key]
    return [*_get_data_keys(), *shorthand_sections]


def is_study_file(source: Any) -> bool:
    """Return whether a source is the path of a study file rather than a graph.

    Args:
        source: The first argument of `ablate`.
    """
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".toml"


def load_study_file(path: Path) -> Values:
    """Read a study file.

    Args:
        path: A TOML file.

    Returns:
        Its keys, with the file's stem as the default `title`. A relative path is resolved against the file's directory
        if it exists there, and is otherwise left relative to the working directory.
    """
    path_keys = {*get_path_keys(), *PRETRAINED_SETTINGS}

    def resolve_paths(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner_key: resolve_paths(inner_key, inner_value) for inner_key, inner_value in value.items()}
        if isinstance(value, list):
            return [resolve_paths(key, item) for item in value]
        if key in path_keys and isinstance(value, str) and value and (path.parent / value).exists():
            return str(path.parent / value)
        return value

    return {"title": path.stem} | resolve_paths("", load_config(path))


def _get_data_keys() -> list[str]:
    data_keys = list(_GRAPH_KEYS)
    for schema in get_section_schemas().values():
        data_keys.extend(schema.data_keys)
    return data_keys


def _merge_layer(values: Values, layer: Mapping[str, Any]) -> Values:
    """Return `values` overridden by `layer`, in which a section may be abbreviated to its data source."""
    schemas = get_section_schemas()
    expanded_layer = dict(layer)
    for name, schema in schemas.items():
        if schema.shorthand_key and _is_data_source(layer.get(name)):
            expanded_layer[name] = {schema.shorthand_key: layer[name]}
    merged = dict(values)
    for key, value in _to_builtin_types(expanded_layer, _get_data_keys()).items():
        if key in schemas and isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge_section(merged[key], value)
        elif value is not None:
            merged[key] = value
    return merged


def _merge_section(section: Values, overrides: Values) -> Values:
    """Merge the per-model tables too. An override for all models replaces an earlier per-model value."""
    merged = section | overrides
    for model in get_model_names():
        model_section = section.get(model)
        model_overrides = overrides.get(model, {})
        if isinstance(model_section, dict) and isinstance(model_overrides, dict):
            retained_values = {name: value for name, value in model_section.items() if name not in overrides}
            merged[model] = retained_values | model_overrides
    return merged


def _is_data_source(value: Any) -> bool:
    """Return whether `value` is data, such as a path or a mapping of splits, rather than a section."""
    return value is not None and (not isinstance(value, Mapping) or value.keys() == set(SPLITS))


def _to_builtin_types(value: Any, data_keys: Collection[str]) -> Any:
    """Convert NumPy values and sequences to types that JSON can serialize, except under `data_keys`."""
    if isinstance(value, Mapping):
        return {key: item if key in data_keys else _to_builtin_types(item, data_keys) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_to_builtin_types(item, data_keys) for item in value]
    return value


def _build_seed_range(first_seed: Any, seed_count: Any) -> range:
    if not isinstance(seed_count, int):
        raise InputError(f"`seed` requires `seeds` to be a count, got {seed_count!r}. Use a count, or remove `seed`.")
    first_seed = validate_integer("seed", first_seed, 0)
    return range(first_seed, first_seed + seed_count)


def _validate_section(name: str, section: Any) -> None:
    """Validate the type and the keys of a section, and of its per-model tables."""
    if not isinstance(section, dict):
        raise InputError(f"{name} must be a table of settings, got {section!r}.")
    schema = get_section_schemas()[name]
    validate_keys(section, schema, get_study_keys())
    if name != EMBEDDINGS_SECTION:
        return
    for model in get_model_names():
        model_section = section.get(model, {})
        if not isinstance(model_section, dict):
            raise InputError(
                f"{model} must be a table of that model's settings, [{name}.{model}], got {model_section!r}."
            )
        validate_keys(model_section, schema, get_study_keys())
