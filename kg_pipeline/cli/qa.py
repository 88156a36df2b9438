"""Commands that train and use a question answering model."""

from typing import Any

import click

import kg_pipeline as kg
from kg_pipeline.cli import inputs, options, text_models
from kg_pipeline.cli.output import print_json, print_lines, print_table

_DEFAULT_PRINTED_ANSWERS = 20
_DEFAULT_DRAWN_ANSWERS = 10

_kb_option = click.option(
    "--kb", metavar="DATA", multiple=True, help="Answer from this graph instead of the run's. Repeatable."
)
_beam_option = click.option("--beam", type=int, help="The beam width: paths kept at each hop. 1 is greedy search.")
_search_options = options.combine_options(
    _beam_option,
    click.option("--max-hops", type=int, help="The maximum path length. By default 32."),
    click.option(
        "--predict-missing/--no-predict-missing",
        default=None,
        help="Use link prediction, by the run's embeddings, for triples that the graph lacks. By default on.",
    ),
)


@click.group("qa")
def qa_group() -> None:
    """Answer multi-hop questions over a graph, with UHop."""


@qa_group.command("train")
@text_models.training_inputs
@click.option(
    "--scorer",
    help="The relation scorer: reader (coverage attention; the default), transformer, hr-bilstm, abwim, bicnn or irn.",
)
@click.option("--encoder", metavar="MODEL", help="The transformer scorer's pretrained model: a name or a directory.")
@click.option(
    "--dynamic", is_flag=True, default=None, help="UHop's dynamic question representation, for its published scorers."
)
@click.option("--embeddings", metavar="RUN", help="Embeddings for the scorer's relation vectors and link prediction.")
@_beam_option
@text_models.training_settings
@options.build_training_options("runs/QUESTIONS-qa")
def train_model(overrides: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Train on QUESTIONS (by default the sample), evaluate, and save the run.

    QUESTIONS is a table or JSON lines with `question` and `answers`, a directory of splits, or a published data set.
    """
    run = kg.train_qa(**options.merge_overrides(arguments, overrides))
    text_models.print_training(run, run.settings.scorer, _print_evaluation, as_json)


@qa_group.command("evaluate")
@text_models.evaluation_inputs
@click.option("--predictions", metavar="FILE", help="Write every prediction: .jsonl, .csv or .tsv.")
@options.overwrite
@click.option("--link", is_flag=True, help="Find each topic entity by entity linking, even if the file gives it.")
@_kb_option
@inputs.graph_and_question_options
@_search_options
@options.runtime_options
def evaluate_model(
    run: str,
    questions: Any,
    split: str | None,
    predictions: str | None,
    overwrite: bool,
    kb: Any,
    names: Any,
    device: str,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Answer the run's test questions, or a file of QUESTIONS, and classify the errors."""
    from kg_pipeline.io.output_paths import validate_output_path
    from kg_pipeline.kb.input_paths import list_input_paths
    from kg_pipeline.qa.evaluation import PREDICTIONS_OUTPUT

    question_source = text_models.select_evaluation_questions(questions, split)
    if predictions:
        validate_output_path(predictions, PREDICTIONS_OUTPUT, overwrite, list_input_paths(run, questions, kb, names))
    evaluation = _load_run(run, kb, names, device).evaluate(question_source, **arguments)
    if predictions:
        evaluation.save(predictions, overwrite)
    summary = evaluation.summary()
    if as_json:
        print_json({"run": run} | summary)
    else:
        _print_evaluation(summary)


@qa_group.command("ask")
@click.argument("run")
@click.argument("question")
@click.option("--topic", metavar="ENTITY", help="The topic entity. By default it is found by entity linking.")
@_kb_option
@inputs.graph_options
@click.option(
    "--top",
    type=click.IntRange(min=1),
    help=f"The number of answers (top-k). By default {_DEFAULT_PRINTED_ANSWERS}, or all with --json.",
)
@click.option("--out", metavar="FILE", help="Draw the path in this output file: .svg, .png, .html or .graphml.")
@options.overwrite
@_search_options
@options.device
@options.json
def answer_question(
    run: str,
    question: str,
    kb: Any,
    names: Any,
    top: int | None,
    out: str | None,
    overwrite: bool,
    device: str,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Answer QUESTION, and show the path that justifies the answer."""
    from kg_pipeline.io.output_paths import validate_output_path
    from kg_pipeline.kb.input_paths import list_input_paths
    from kg_pipeline.kb.subgraphs.subgraph import SUBGRAPH_OUTPUT

    if out:
        validate_output_path(out, SUBGRAPH_OUTPUT, overwrite, list_input_paths(run, kb, names))
    answer = _load_run(run, kb, names, device).ask(question, **arguments)
    if out:
        answer.subgraph(top or _DEFAULT_DRAWN_ANSWERS).save(out, overwrite)
    if as_json:
        result = answer.to_dict()
        print_json(result | {"answers": result["answers"][:top]})
    else:
        _print_answer(answer, top or _DEFAULT_PRINTED_ANSWERS)


def _print_answer(answer: "kg.Answer", top_k: int) -> None:
    rows = []
    for entity in answer.answers.head(top_k).iter_rows(named=True):
        rows.append({"id": entity["id"], "name": entity["name"], "": "predicted" if entity["predicted"] else None})
    print_table(rows)
    if len(answer.answers) > top_k:
        print_lines(f"and {len(answer.answers) - top_k:,} more")
    if rows:
        print_lines("", f"{answer.reasoning}  (path confidence {answer.confidence:.2f})")
    print_lines(*answer.notes)


def _load_run(path: str, kb: Any, names: Any, device: str) -> "kg.QARun":
    """Load the run at `path`, with its graph replaced by `kb` and renamed by `names` where they are set."""
    run = kg.QARun(path, device)
    return run.with_graph(kb or run.kb, names=names) if kb or names else run


def _print_evaluation(summary: dict[str, Any]) -> None:
    from kg_pipeline.qa.evaluation import build_summary_notes, build_summary_tables

    text_models.print_report(build_summary_tables(summary), build_summary_notes(summary))
