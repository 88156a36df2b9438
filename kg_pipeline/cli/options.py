"""Options that several commands share, and the parsing of their values."""

import tomllib
from collections.abc import Callable, Mapping
from typing import Any

import click

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

_INPUT_PARAMETERS = ("data", "questions", "kb", "valid", "test", "names", "embeddings", "word_vectors")
_NON_SETTING_PARAMETERS = {*_INPUT_PARAMETERS, "config", "out", "resume"}

device = click.option("--device", default="cpu", show_default=True, help="cpu or cuda.")
device_setting = click.option("--device", help="cpu (the default) or cuda.")  # if unset, a file of settings decides
json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing file, unless it is an input.")
threads = click.option(
    "--threads", type=click.IntRange(min=1), help="CPU threads. By default as many as are useful, up to one per core."
)


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds `options` in the order that --help lists them."""

    def add_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


runtime_options = combine_options(threads, device, json)


def build_training_options(default_output_directory: str) -> Decorator:
    """Return the last options of every training command. The help of --out shows `default_output_directory`."""
    return combine_options(
        threads,
        device_setting,
        click.option("--config", metavar="FILE.toml", help="A file of settings. Options override it."),
        build_set_option("NAME=VALUE", "Any other setting. Repeatable."),
        click.option("--out", metavar="RUN", help=f"The output directory. By default {default_output_directory}."),
        click.option("--resume", is_flag=True, help="Resume from the run's last checkpoint."),
        json,
    )


def build_set_option(metavar: str, help_text: str) -> Decorator:
    """Return --set, with its `metavar` and `help_text`. The command receives its values as a dict, `overrides`."""
    return click.option("--set", "overrides", multiple=True, metavar=metavar, callback=_parse_overrides, help=help_text)


def drop_unset_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` without the options that the command line omits, so that the API's defaults apply."""
    return {name: value for name, value in arguments.items() if value not in (None, ())}


def merge_overrides(arguments: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Build the keyword arguments of a training function.

    Args:
        arguments: The values of the command's other options, which take precedence.
        overrides: The values of --set.

    Returns:
        The union of `overrides` and of the options that are set.

    Raises:
        UsageError: If --set names a parameter that is not a setting.
    """
    invalid_names = overrides.keys() & arguments.keys() & _NON_SETTING_PARAMETERS
    if invalid_names:
        raise click.UsageError(f"{min(invalid_names)} is not a setting. Use its option or argument instead of --set.")
    return {**overrides, **drop_unset_options(arguments)}


def parse_value(text: str) -> Any:
    """Parse `text` as a TOML value. Anything else is a string, so that a word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _parse_overrides(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    overrides = {}
    for text in texts:
        name, separator, value = text.partition("=")
        if not separator:
            raise click.BadParameter(f"expected NAME=VALUE, such as margin=6, got {text!r}.")
        overrides[name.strip().replace("-", "_")] = parse_value(value.strip())
    return overrides
