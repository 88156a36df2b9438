"""Commands that run studies."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import kg_pipeline as kg
from kg_pipeline.ablation.config.defaults import DEFAULT_MODELS
from kg_pipeline.cli import inputs, options
from kg_pipeline.cli.output import print_json, print_lines, print_table
from kg_pipeline.io.filesystem import expand_user

if TYPE_CHECKING:
    import polars as pl

_PARTIAL_FAILURE_EXIT_CODE = 1
_QUESTION_SECTIONS = ("qg", "qa")  # a path is short for a section that has only `questions`
_TEXT_KEYS = ("title", "baseline")  # their commas separate no values


def _build_list_option(name: str, metavar: str, help_text: str) -> options.Decorator:
    """Return an option whose values may be comma-separated or repeated. The command receives them joined by commas."""
    return click.option(
        name,
        multiple=True,
        metavar=metavar,
        callback=lambda context, option, texts: ",".join(texts) if texts else None,
        help=help_text,
    )


_seed_option = click.option("--seed", type=int, help="The first seed, if --seeds is a count. By default 0.")
_resource_options = options.combine_options(
    click.option(
        "--workers", type=int, help="The maximum number of concurrent jobs. By default, what cores and memory allow."
    ),
    click.option("--threads", type=int, help="CPU threads for each job. By default 1, on every machine."),
    options.device_setting,
)
_dry_run_option = click.option("--dry-run", is_flag=True, help="List the jobs (cells), and run none.")


@click.command("ablate")
@click.argument("data", nargs=-1, metavar="[DATA... | STUDY.toml]")
@_build_list_option("--models", "A,B", f"The embedding models. By default {','.join(DEFAULT_MODELS)}.")
@_build_list_option("--seeds", "N|A,B", "The number of seeds, or a list of them. By default 3.")
@_seed_option
@_build_list_option("--preset", "A,B", "The embeddings' presets: default, paper or best.")
@_build_list_option("--dim", "A,B", "The embedding dimensions.")
@_build_list_option("--epochs", "A,B", "The embeddings' maximum numbers of epochs.")
@click.option("--trials", type=int, help="Tune each variant's embeddings on validation, with this many trials.")
@click.option("--qg", metavar="QUESTIONS", help="Also compare at question generation, on these questions.")
@click.option("--qa", metavar="QUESTIONS", help="Also compare at question answering, on these questions.")
@inputs.graph_and_question_options
@click.option(
    "--baseline", metavar="MODEL", help="The variant to compare with. By default the first; downstream, none."
)
@options.build_set_option("KEY=A,B", "Any other key, such as margin=4,8 or qa.beam=1,4. Several values are a factor.")
@_resource_options
@click.option("--ray", metavar="ADDRESS", help="Run the jobs on a Ray cluster: HOST:PORT, auto or local.")
@_dry_run_option
@click.option("--out", metavar="DIR", help="The output directory. By default runs/NAME-study.")
@options.json
def run_ablation(data: Any, overrides: dict[str, Any], dry_run: bool, as_json: bool, **arguments: Any) -> None:
    """Compare embeddings of DATA, at link prediction and downstream, and write a report.

    With no arguments, it studies the sample. A rerun resumes: finished jobs in the output directory are reused.
    """
    parameters: dict[str, Any] = {name: arguments.pop(name) for name in ("out", "workers", "ray")}
    config = _build_study_config(arguments, overrides, default_section="embeddings")
    _add_study_file_inputs(data, config)
    if dry_run:
        _print_jobs(kg.ablate(data, dry_run=True, **parameters, **config), as_json)
    else:
        _report_study(kg.ablate(data, dry_run=False, **parameters, **config), as_json)


@click.command("loop")
@click.argument("data", nargs=-1)
@click.option("--test", metavar="FILE", help="Human-written test questions. By default a tenth of --questions.")
@click.option(
    "--questions", metavar="QUESTIONS", help="Human-written training questions, used with and without generated ones."
)
@click.option("--writer", metavar="RUN", help="The generator run, from `qg train`. By default, a rule-based generator.")
@click.option(
    "--scorer", help="The relation scorer: transformer (the default), reader (no download), or a published one."
)
@inputs.graph_and_question_options
@_build_list_option("--seeds", "N|A,B", "The number of seeds, or a list of them. By default 1; a comparison needs 2.")
@_seed_option
@options.build_set_option("KEY=A,B", "A setting of the QA model, or another key such as generate.num=3.")
@_resource_options
@_dry_run_option
@click.option("--out", metavar="DIR", help="The output directory. By default runs/NAME-loop.")
@options.json
def run_loop(data: Any, overrides: dict[str, Any], dry_run: bool, as_json: bool, **arguments: Any) -> None:
    """Generate questions for DATA, train UHop on them, and answer human-written ones.

    With no arguments, it answers the sample's test questions without training on its others. A rerun resumes.
    """
    parameters = {name: arguments.pop(name) for name in ("test", "questions", "writer", "scorer", "out", "workers")}
    parameters |= _build_study_config(arguments, overrides, default_section="qa")
    if dry_run:
        _print_jobs(kg.close_loop(data, dry_run=True, **parameters), as_json)
        return
    loop = kg.close_loop(data, dry_run=False, **parameters)
    json_fields = {"run": str(loop.answerer.path), "questions": str(loop.questions), "metrics": loop.metrics}
    notes = [
        f"The generated questions, which each ask for one triple, are in {loop.questions}",
        f'To ask the QA model: kg-pipeline qa ask {shlex.quote(str(loop.answerer.path))} "…"',
    ]
    _report_study(loop.study, as_json, json_fields, notes)


COMMANDS = (run_ablation, run_loop)


def _build_study_config(
    arguments: Mapping[str, Any], overrides: Mapping[str, Any], default_section: str
) -> dict[str, Any]:
    """Merge the options and --set, with dotted keys nested. A key that a study lacks goes in `default_section`."""
    from kg_pipeline.ablation.config.study_config import get_path_keys, get_study_keys

    arguments = options.drop_unset_options(arguments)
    duplicate_names = overrides.keys() & arguments.keys()
    if duplicate_names:
        name = min(duplicate_names)
        raise click.UsageError(f"{name} is set by both --{name} and --set. Remove one.")

    config: dict[str, Any] = {}
    for key, value in {**overrides, **arguments}.items():
        key_path = key.split(".")
        if key in _QUESTION_SECTIONS and not isinstance(value, dict):
            key_path.append("questions")
        if key_path[0] not in get_study_keys():
            key_path.insert(0, default_section)
        *section_names, name = key_path
        section = config
        for section_name in section_names:
            section = section.setdefault(section_name, {})
            if not isinstance(section, dict):
                raise click.UsageError(f"{section_name} has both a value and the nested key {key}. Remove one.")
        section[name] = value if name in (*get_path_keys(), *_TEXT_KEYS) else _parse_value_list(value)
    return config


def _parse_value_list(value: Any) -> Any:
    """Parse `"64,128"` as a list of values and `"64"` as one value. Anything but a string is unchanged."""
    if not isinstance(value, str):
        return value
    values = [options.parse_value(part.strip()) for part in value.split(",") if part.strip()]
    return values if "," in value or not values else values[0]


def _add_study_file_inputs(data: Any, config: dict[str, Any]) -> None:
    """If `data` is a study file, add its inputs to `config`, with the command's reading options attached."""
    from kg_pipeline.ablation.config.study_config import is_study_file, load_study_file

    parameters = click.get_current_context().params
    reading_options = {name: parameters[name] for name in inputs.READING_OPTIONS}
    if not (is_study_file(data) and any(reading_options.values())):
        return
    file_config = load_study_file(expand_user(data))
    for name in _QUESTION_SECTIONS:
        section = file_config.pop(name, None)
        if section is None:
            continue
        if not isinstance(section, dict):
            section = {"questions": section}
        config[name] = inputs.attach_reading_options(section, reading_options) | config.get(name, {})
    for key, files in inputs.attach_reading_options(file_config, reading_options).items():
        config.setdefault(key, files)


def _print_jobs(jobs: "pl.DataFrame", as_json: bool) -> None:
    if as_json:
        print_json({"cells": jobs.to_dicts()})
        return
    print_table([job | {"done": "done" if job["done"] else None} for job in jobs.to_dicts()])
    print_lines("", f"{len(jobs) - jobs['done'].sum():,} of {len(jobs):,} jobs are left to run.")


def _report_study(
    study: "kg.Study", as_json: bool, json_fields: Mapping[str, Any] | None = None, notes: Sequence[str] = ()
) -> None:
    """Print the results, with the command's further `json_fields` or `notes`. Exit with an error if a row failed."""
    from kg_pipeline.ablation.report.sections import build_sections

    failed_count = study.results["error"].count()
    if as_json:
        print_json(
            {
                **(json_fields or {}),
                "report": str(study.report),
                "failed": failed_count,
                "rows": study.results.to_dicts(),
                "summary": study.summary.to_dicts(),
            }
        )
    else:
        for section in build_sections(study):
            print_lines(section.title)
            print_table(section.comparison_rows)
            print_lines(section.conclusion, *section.notes, "")
        print_lines(*notes, f"The report is {study.report}")
    if failed_count:
        print_lines(f"{failed_count:,} of {len(study.results):,} rows failed. A rerun retries them.", to_stderr=True)
        raise click.exceptions.Exit(_PARTIAL_FAILURE_EXIT_CODE)
