"""Layer names in stored weights, decoupled from attribute names so that a layer can be renamed in the code."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import nn

StoredNameTable = Mapping[type[nn.Module], Mapping[str, str]]


def register_stored_names(model: nn.Module, table: StoredNameTable) -> None:
    """Make `state_dict` yield, and `load_state_dict` take, the stored names of renamed attributes.

    Call it once, on the fully constructed model. `named_parameters` keeps the attribute names and their order.

    Args:
        model: The root module. Hooks are registered on it and on its submodules.
        table: For each module class, the stored name of each renamed submodule, parameter or buffer, by attribute
            name. A subclass inherits the entries of its bases, and may override them.
    """
    for module in model.modules():
        stored_names: dict[str, str] = {}
        for module_class in reversed(type(module).__mro__):
            stored_names.update(table.get(module_class, {}))
        if stored_names:
            attribute_names = {stored_name: name for name, stored_name in stored_names.items()}
            module.register_state_dict_post_hook(partial(_rename_keys, stored_names))
            module.register_load_state_dict_pre_hook(partial(_rename_keys, attribute_names))


def _rename_keys(
    new_names: Mapping[str, str], module: nn.Module, state_dict: dict[str, Any], prefix: str, *hook_arguments: Any
) -> None:
    """Rename, in place, the component that follows `prefix` in each key of `state_dict`."""
    renamed_entries = {}
    for key in list(state_dict):
        name, separator, suffix = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and name in new_names:
            renamed_entries[f"{prefix}{new_names[name]}{separator}{suffix}"] = state_dict.pop(key)
    state_dict.update(renamed_entries)  # only at the end, as one attribute's name may be another's stored name
