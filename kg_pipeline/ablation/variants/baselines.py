"""Selection of the variant with which each task's other variants are compared."""

from collections.abc import Mapping, Sequence
from itertools import chain

from embeddings.utils.errors import InputError, build_choice_error
from kg_pipeline.ablation.variants.names import format_toml_value, format_variant_name
from kg_pipeline.ablation.variants.section_schema import Values


def select_baselines(variants_by_task: Mapping[str, Sequence[Values]], requested_factors: Values) -> dict[str, str]:
    """Select, for each task, the first variant that has the requested values. Variants without embeddings go first.

    Args:
        variants_by_task: The factor values of each task's variants.
        requested_factors: The study's `baseline`. A task ignores a value that none of its variants has. A factor's
            name may omit its task prefix.

    Returns:
        The name of each task's baseline.

    Raises:
        InputError: If no variant has a requested factor or value, or if a task lacks the requested combination.
    """
    all_variants = list(chain.from_iterable(variants_by_task.values()))
    factor_names = list(chain.from_iterable(all_variants))
    full_names = {name.rpartition(".")[2]: name for name in dict.fromkeys(factor_names)}
    full_names.update({name: name for name in factor_names})
    requested_values = {}
    for name, value in _flatten_dotted_keys(requested_factors).items():
        if name not in full_names:
            raise build_choice_error("factor in baseline", name, full_names)
        text = format_toml_value(value)
        choices = _list_factor_values(all_variants, full_names[name])
        if text not in choices:
            raise build_choice_error(f"{name} in baseline", text, choices)
        requested_values[full_names[name]] = text
    return {task_name: _select_baseline(variants, requested_values) for task_name, variants in variants_by_task.items()}


def _select_baseline(variants: Sequence[Values], requested_values: Mapping[str, str]) -> str:
    """Among the variants that contradict no requested value, prefer those that have the most requested factors."""
    applicable_values = {
        name: value for name, value in requested_values.items() if value in _list_factor_values(variants, name)
    }

    def is_compatible(variant: Values) -> bool:
        return all(format_toml_value(variant.get(name, value)) == value for name, value in applicable_values.items())

    def get_priority(variant: Values) -> tuple[int, bool]:
        return len(applicable_values.keys() & variant), variant.get("model") == "none"

    candidates = list(filter(is_compatible, variants))
    if not candidates:
        raise InputError(
            f"The baseline {format_variant_name(applicable_values)} matches no variant. --dry-run lists the variants."
        )
    return format_variant_name(max(candidates, key=get_priority))


def _list_factor_values(variants: Sequence[Values], factor_name: str) -> list[str]:
    values = [format_toml_value(variant[factor_name]) for variant in variants if factor_name in variant]
    return list(dict.fromkeys(values))


def _flatten_dotted_keys(factors: Values) -> Values:
    """Undo TOML's parsing of `qa.scorer = "irn"` as a nested table."""
    flat_factors = {}
    for name, value in factors.items():
        if isinstance(value, dict):
            flat_factors.update({f"{name}.{key}": inner_value for key, inner_value in value.items()})
        else:
            flat_factors[name] = value
    return flat_factors
