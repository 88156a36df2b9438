"""The options and the output that the QA and QG commands share."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from kg_pipeline.cli import inputs, options
from kg_pipeline.cli.output import print_lines, print_table, print_training_json
from kg_pipeline.io.file_names import SKIPPED_FILE
from kg_pipeline.utils.formatting import Rows, format_count

if TYPE_CHECKING:
    from kg_pipeline.runs.finished_run import FinishedRun

training_inputs = options.combine_options(
    click.argument("questions", nargs=-1),
    click.option(
        "--kb",
        metavar="DATA",
        multiple=True,
        help="The graph. Repeatable. By default that of --embeddings, or one beside QUESTIONS.",
    ),
    click.option("--valid", metavar="FILE", help="Validation questions. By default a tenth of QUESTIONS."),
    click.option("--test", metavar="FILE", help="Test questions. By default another tenth."),
    inputs.graph_and_question_options,
)
training_settings = options.combine_options(
    click.option("--epochs", type=int, help="The number of epochs. By default, more for fewer questions."),
    click.option("--seed", type=int, help="The seed of training, but not of the split. By default 0."),
)
evaluation_inputs = options.combine_options(
    click.argument("run"),
    click.argument("questions", nargs=-1),
    click.option(
        "--split",
        type=click.Choice(["train", "valid", "test"]),
        help="A split of the run's questions. By default test.",
    ),
)


def select_evaluation_questions(questions: Any, split: str | None) -> Any:
    """Return the files `questions`, or else the name `split`, or else "test". Raise `UsageError` if both are set."""
    if questions and split:
        raise click.UsageError("Pass QUESTIONS or --split, not both.")
    return questions or split or "test"


def print_report(tables: Iterable[Rows], notes: Iterable[str]) -> None:
    """Print each of `tables` followed by a blank line, and then one line for each of `notes`."""
    for table in tables:
        print_table(table)
        click.echo()
    print_lines(*notes)


def print_training(
    run: "FinishedRun", model_name: str, print_evaluation: Callable[[dict[str, Any]], None], as_json: bool
) -> None:
    """Print a summary of a run's training, and its evaluation on the test split.

    Args:
        run: A QA or QG run.
        model_name: The name of its scorer or generator.
        print_evaluation: Prints an evaluation's summary as text.
        as_json: Print the run's results as one JSON object instead.
    """
    results = run.results
    if as_json:
        print_training_json(run.path, results)
        return
    if results["trained_on"]:
        summary = f"Trained {model_name} on {format_count(results['trained_on'], 'question')}"
        if results["epochs"]:
            summary += f" for {format_count(results['epochs'], 'epoch')} in {results['train_seconds']:,.1f} s"
            summary += f", and kept epoch {results['kept_epoch']:,}"
        skipped_count = sum(results["skipped"].values())
        if skipped_count:
            summary += f". Skipped {skipped_count:,}, which {run.path / SKIPPED_FILE} lists"
        print_lines(f"{summary}.", "")
    print_evaluation(results["test"])
    print_lines("", f"Saved to {run.path}")
