"""The options that control how input files are read."""

from collections.abc import Mapping
from functools import wraps
from typing import Any, NamedTuple

import click

from kg_pipeline.cli.options import Command, Decorator, combine_options


class _ColumnOption(NamedTuple):
    """The parameters whose files an option that selects columns applies to, and their description in an error."""

    file_parameters: tuple[str, ...]
    input_description: str


_COLUMN_OPTIONS = {
    "columns": _ColumnOption(("data", "kb", "graph"), "a graph (DATA or --kb)"),
    "name_columns": _ColumnOption(("names",), "--names"),
    "question_columns": _ColumnOption(("questions", "valid", "test", "qa", "qg"), "questions"),
}
READING_OPTIONS = (*_COLUMN_OPTIONS, "encoding", "worksheet")

_names = click.option(
    "--names", metavar="FILE", multiple=True, help="Entity names: an id and a name in each row. Repeatable."
)
_columns = click.option(
    "--columns", metavar="ROLE=COLUMN,...", help="The graph's columns, by name or number: head=drug,relation=2,tail=3."
)
_name_columns = click.option("--name-columns", metavar="ROLE=COLUMN,...", help="The id and name columns of --names.")
_question_columns = click.option(
    "--question-columns", metavar="ROLE=COLUMN,...", help="The question, answers, topic and path columns."
)
_encoding = click.option(
    "--encoding", metavar="NAME", help="The encoding of text files that are not UTF-8 or UTF-16, such as gbk."
)
_worksheet = click.option("--worksheet", metavar="NAME", help="The worksheet to read from a workbook with several.")


def attach_reading_options(parameters: Mapping[str, Any], reading_options: Mapping[str, Any]) -> dict[str, Any]:
    """Attach the reading options to the files that they apply to.

    Args:
        parameters: A command's parameters, or a section of a study file.
        reading_options: The values of `READING_OPTIONS`.

    Returns:
        The file parameters only. Each is None, one file, or a list of several. A file without options is a plain path.
    """
    from kg_pipeline.io.input_file import InputFile, list_input_files

    file_parameters: dict[str, Any] = {}
    for option_name, option in _COLUMN_OPTIONS.items():
        for name in parameters.keys() & option.file_parameters:
            files = list_input_files(
                parameters[name],
                columns=reading_options.get(option_name),
                encoding=reading_options["encoding"],
                worksheet=reading_options["worksheet"],
            )
            sources = [file.source if file == InputFile(file.source) else file for file in files]
            file_parameters[name] = sources[0] if len(sources) == 1 else sources or None
    return file_parameters


def _validate_column_options(reading_options: Mapping[str, Any], file_parameters: Mapping[str, Any]) -> None:
    """Reject an option that selects columns if the command has no file that it applies to."""
    if str(file_parameters.get("data")).lower().endswith(".toml"):  # a study file names further inputs
        return
    for name, option in _COLUMN_OPTIONS.items():
        has_files = any(map(file_parameters.get, option.file_parameters))
        if reading_options[name] is not None and not has_files:
            raise click.UsageError(
                f"--{name.replace('_', '-')} needs {option.input_description}. --columns is for the graph, "
                "--name-columns for names, and --question-columns for questions."
            )


def _consume_reading_options(command: Command) -> Command:
    """Wrap `command` so that it receives files with their reading options attached, instead of the options."""

    @wraps(command)
    def invoke_command(**parameters: Any) -> None:
        reading_options = {name: parameters.pop(name, None) for name in READING_OPTIONS}
        file_parameters = attach_reading_options(parameters, reading_options)
        _validate_column_options(reading_options, file_parameters)
        command(**parameters | file_parameters)

    return invoke_command


def _build_options(*options: Decorator) -> Decorator:
    return combine_options(*options, _encoding, _worksheet, _consume_reading_options)


graph_options = _build_options(_names, _columns, _name_columns)
question_options = _build_options(_question_columns)
graph_and_question_options = _build_options(_names, _columns, _name_columns, _question_columns)
