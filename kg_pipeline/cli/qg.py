"""Commands that train and use a question generator."""

from typing import Any

import click

import kg_pipeline as kg
from kg_pipeline.cli import inputs, options, text_models
from kg_pipeline.cli.output import print_json, print_lines, print_table
from kg_pipeline.utils.formatting import format_count, format_truncated_list

_PREVIEW_TRIPLE_COUNT = 10  # without --out

_beam_option = click.option("--beam", type=int, help="Use beam search of this width. 1 is greedy, and the fastest.")


@click.group("qg")
def qg_group() -> None:
    """Generate questions from the triples of a graph, with GT-KBQG."""


@qg_group.command("train")
@text_models.training_inputs
@click.option(
    "--model",
    help="gt-consensus (the default), gt-t5, gt-kbqg, template, words (rule-based), or a baseline such as copynet.",
)
@click.option("--preset", help="default, or paper for GT-KBQG at the paper's sizes.")
@click.option("--embeddings", metavar="RUN", help="The graph encoder's embeddings; or random, or none (the default).")
@click.option("--encoder", metavar="MODEL", help="The frozen text encoder for names: a name, a directory, or none.")
@click.option("--word-vectors", metavar="FILE", help="GloVe or word2vec vectors for the decoder's vocabulary.")
@click.option("--neighbours", type=int, help="Context triples sampled for each entity. By default 2; the paper has 0.")
@text_models.training_settings
@options.build_training_options("runs/QUESTIONS-qg")
def train_model(overrides: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Train on QUESTIONS, evaluate, and save the run.

    QUESTIONS is a table or JSON lines with `question` and `answers`, a directory of splits, or a published data set.
    With --kb and no QUESTIONS, the generator is rule-based. With neither, it is trained on the sample.
    """
    run = kg.train_qg(**options.merge_overrides(arguments, overrides))
    text_models.print_training(run, run.settings.model, _print_evaluation, as_json)


@qg_group.command("evaluate")
@text_models.evaluation_inputs
@inputs.question_options
@click.option("--predictions", metavar="FILE", help="Write one question per line; or all columns, as .jsonl or .csv.")
@click.option("--score", metavar="FILE", help="Score these hypotheses, one per line, instead of the model's.")
@click.option("--sheet", metavar="FILE.csv", help="Write a blind human evaluation sheet.")
@click.option("--meteor", is_flag=True, help="Also measure METEOR 1.5. It needs Java and the meteor extra.")
@click.option(
    "--checked", is_flag=True, help="Measure filtered output: the first question that `generate` would write."
)
@_beam_option
@options.overwrite
@options.runtime_options
def evaluate_model(
    run: str,
    questions: Any,
    split: str | None,
    predictions: str | None,
    sheet: str | None,
    overwrite: bool,
    device: str,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Compare generated questions with references.

    The references are the run's test questions, or QUESTIONS.
    """
    from kg_pipeline.io.output_paths import validate_distinct_outputs, validate_output_path
    from kg_pipeline.kb.input_paths import list_input_paths
    from kg_pipeline.qg.evaluation.result import PREDICTIONS_OUTPUT, validate_sheet_paths

    references = text_models.select_evaluation_questions(questions, split)
    input_paths = list_input_paths(run, questions, arguments["score"])
    output_paths = []
    if predictions:
        output_paths.append(validate_output_path(predictions, PREDICTIONS_OUTPUT, overwrite, input_paths))
    if sheet:
        output_paths += validate_sheet_paths(sheet, overwrite, input_paths)
    validate_distinct_outputs(output_paths)
    evaluation = kg.QGRun(run, device).evaluate(references, **arguments)
    if predictions:
        evaluation.save(predictions, overwrite)
    if sheet:
        evaluation.save_sheet(sheet, overwrite=overwrite)
    summary = evaluation.summary()
    if as_json:
        print_json({"run": run} | summary)
    else:
        _print_evaluation(summary)


@qg_group.command("generate")
@click.argument("run")
@click.argument("data", nargs=-1)
@inputs.graph_options
@click.option("--out", metavar="FILE", help="The output file: .jsonl or .csv. By default, print a few questions.")
@click.option("--num", type=int, help="The maximum number of questions per triple. By default 3.")
@click.option(
    "--ask",
    type=click.Choice(["object", "subject", "both"]),
    help="The target role: the answer is the triple's tail (object) or head (subject). By default both.",
)
@click.option("--topic", "topics", metavar="ENTITY", multiple=True, help="Only this topic entity. Repeatable.")
@click.option("--relation", "relations", metavar="RELATION", multiple=True, help="Only this relation. Repeatable.")
@click.option("--limit", type=int, help="Sample at most this many triples.")
@click.option("--per-relation", type=int, help="Sample at most this many triples of each relation, in each direction.")
@click.option("--seed", type=int, help="The seed of the sample of triples. By default 0.")
@click.option("--max-answers", type=int, help="Skip questions with more answers. By default 10,000.")
@_beam_option
@click.option("--resume", is_flag=True, help="Resume an interrupted output file.")
@options.overwrite
@options.runtime_options
def generate_questions(
    run: str, data: Any, out: str | None, resume: bool, overwrite: bool, device: str, as_json: bool, **arguments: Any
) -> None:
    """Generate questions and answers, in the format that `qa train` reads.

    They are about the triples of DATA, by default the run's graph.
    """
    if resume and out is None:
        raise click.UsageError("--resume needs --out, the file to resume.")
    qg_run = kg.QGRun(run, device)
    arguments = options.drop_unset_options(arguments)
    if out is not None:
        counts = qg_run.generate_to(out, data, resume=resume, overwrite=overwrite, **arguments)
        if as_json:
            print_json({"run": run, "out": out} | counts)
        else:
            question_count = format_count(counts["questions"], "question")
            print_lines(f"Wrote {question_count} for {format_count(counts['facts'], 'triple')} to {out}")
        return

    if "topics" not in arguments:
        arguments.setdefault("limit", _PREVIEW_TRIPLE_COUNT)
    questions = qg_run.generate(data, **arguments)
    if as_json:
        print_json({"run": run, "results": questions.to_dicts()})
    else:
        rows = questions.select("question", "answer_names").iter_rows()
        print_table([{"question": text, "answers": format_truncated_list(names)} for text, names in rows])


def _print_evaluation(summary: dict[str, Any]) -> None:
    from kg_pipeline.qg.evaluation.report import build_report_notes, build_report_tables

    text_models.print_report(build_report_tables(summary), build_report_notes(summary))
