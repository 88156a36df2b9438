"""Commands that train and use embeddings."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import kg_pipeline as kg
from embeddings.model_names import BUILTIN_MODELS, DEFAULT_MODEL
from kg_pipeline.cli import inputs, options
from kg_pipeline.cli.output import print_json, print_lines, print_table, print_training_json
from kg_pipeline.utils.formatting import format_count

if TYPE_CHECKING:
    import polars as pl

_EXAMPLE_QUERY_COUNT = 3
_RESULTS_PER_EXAMPLE = 3

_top_option = click.option("--top", default=10, show_default=True, help="The number of results (top-k).")


@click.command("train")
@click.argument("data", nargs=-1)
@click.option("--model", help=f"One of {', '.join(BUILTIN_MODELS)}. By default {DEFAULT_MODEL}.")
@click.option("--preset", help="default, paper (as first published) or best (slower).")
@click.option("--dim", type=int, help="The embedding dimension.")
@click.option("--epochs", type=int, help="The maximum number of epochs.")
@click.option("--negatives", type=int, help="Negative samples for each triple.")
@click.option("--seed", type=int, help="The seed of the split and of training. By default 0.")
@inputs.graph_options
@click.option(
    "--all-facts", is_flag=True, default=None, help="No hold-out: train on all triples, for downstream tasks."
)
@options.build_training_options("runs/GRAPH-MODEL")
def train_embeddings(overrides: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Train embeddings of DATA (by default umls), evaluate them, and save the run."""
    run = kg.train(**options.merge_overrides(arguments, overrides))
    results = run.results
    if as_json:
        print_training_json(run.path, results)
        return
    print_lines(
        f"Trained {run.settings.model} for {format_count(results['epochs'], 'epoch')} in "
        f"{results['train_seconds']:,.1f} s ({results['triples_per_second']:,.0f} triples a second), "
        f"and kept epoch {results['kept_epoch']:,}.",
        "",
    )
    _print_evaluation(kg.Evaluation(**results["test"]), by_category=False)
    _print_example_predictions(run)
    print_lines("", f"Saved to {run.path}")


@click.command("evaluate")
@click.argument("run")
@click.option("--split", default="test", show_default=True, help="train, valid or test.")
@click.option("--sample", metavar="N|all", help="Estimate from N triples. By default all, unless that takes minutes.")
@options.runtime_options
def evaluate_embeddings(run: str, sample: Any, as_json: bool, **arguments: Any) -> None:
    """Measure filtered link prediction on a split."""
    if sample and sample.isdecimal():
        sample = int(sample)
    evaluation = kg.EmbeddingRun(run).evaluate(sample=sample, **arguments)
    if as_json:
        print_json({"run": run} | asdict(evaluation))
    else:
        _print_evaluation(evaluation, by_category=True)


@click.command("predict")
@click.argument("run")
@click.option("--head", help="An entity's id or name.")
@click.option("--relation", help="A relation's id or name.")
@click.option("--tail", help="An entity's id or name.")
@_top_option
@click.option("--exclude-known", is_flag=True, help="Filter out the triples that the graph contains.")
@options.json
def predict_links(run: str, as_json: bool, **arguments: Any) -> None:
    """Complete a triple from two of its head, relation and tail."""
    _print_candidates(kg.EmbeddingRun(run).predict(**arguments), as_json)


@click.command("similar")
@click.argument("run")
@click.argument("entity")
@_top_option
@options.json
def list_similar_entities(run: str, entity: str, top: int, as_json: bool) -> None:
    """List ENTITY's nearest neighbors by cosine similarity."""
    _print_candidates(kg.EmbeddingRun(run).similar(entity, top=top), as_json)


@click.command("export")
@click.argument("run")
@click.option("--format", help="parquet, npy, word2vec or pykeen. By default, inferred from the suffix of --out.")
@click.option("--out", required=True, metavar="PATH", help="The output file or, for pykeen, directory.")
@options.overwrite
@click.option("--table", default="entities", show_default=True, help="entities or relations.")
@options.json
def export_embeddings(run: str, as_json: bool, **arguments: Any) -> None:
    """Write a run's embeddings for other tools."""
    output_path = kg.EmbeddingRun(run).export(**arguments)
    if as_json:
        print_json({"run": run, "out": str(output_path)})
    else:
        print_lines(f"Saved to {output_path}")


COMMANDS = (train_embeddings, evaluate_embeddings, predict_links, list_similar_entities, export_embeddings)


def _print_candidates(candidates: "pl.DataFrame", as_json: bool) -> None:
    if as_json:
        print_json({"results": candidates.to_dicts()})
    elif candidates.is_empty():
        print_lines("No candidate is left.")
    else:
        print_table(candidates.drop("known", strict=False).rename({"split": "known from"}, strict=False).to_dicts())


def _print_evaluation(evaluation: "kg.Evaluation", by_category: bool) -> None:
    print_table(evaluation.build_table(by_category))
    print_lines(*evaluation.build_notes())


def _print_example_predictions(run: "kg.EmbeddingRun") -> None:
    """Print the top tails for evenly spaced test triples, which are sorted by relation."""
    from kg_pipeline.kge.evaluation import get_evaluable_triples

    triples = get_evaluable_triples(run.kb, "test")
    start = len(triples) // (2 * _EXAMPLE_QUERY_COUNT)
    stride = 1 + len(triples) // _EXAMPLE_QUERY_COUNT
    for head, relation, _ in triples[start::stride].tolist():
        entity = run.kb.entities.row(head, named=True)
        relation_id = run.kb.relations["id"][relation]
        name_suffix = "" if entity["name"] in (None, entity["id"]) else f" ({entity['name']})"
        print_lines("", f"{entity['id']}{name_suffix}, {relation_id}, ?")
        _print_candidates(run.predict(entity["id"], relation_id, top=_RESULTS_PER_EXAMPLE), as_json=False)
