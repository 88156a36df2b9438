"""Commands that inspect a graph."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

import kg_pipeline as kg
from kg_pipeline.cli import inputs, options
from kg_pipeline.cli.output import print_json, print_lines, print_table
from kg_pipeline.utils.formatting import format_count

if TYPE_CHECKING:
    import polars as pl

logger = logging.getLogger(__name__)

_data_argument = click.argument("data", nargs=-1, required=True)
_top_option = click.option(
    "--top", type=click.IntRange(1), default=10, show_default=True, help="The number of results (top-k)."
)
_traversal_options = options.combine_options(
    click.option(
        "--direction",
        type=click.Choice(["out", "in", "both"], case_sensitive=False),
        default="both",
        show_default=True,
        help="Follow triples from head to tail (out), from tail to head (in), or both ways.",
    ),
    click.option(
        "--relation",
        "relations",
        multiple=True,
        callback=lambda context, option, relations: relations or None,
        help="Follow only this relation. Repeatable.",
    ),
)


def _parse_limit(text: str) -> int | str:
    if text.isdecimal():
        return int(text)
    if text.lower() == "all":
        return "all"
    raise ValueError(f"{text!r} is neither a number nor all.")


@click.command("stats")
@_data_argument
@inputs.graph_options
@options.json
def show_statistics(data: Any, names: Any, as_json: bool) -> None:
    """Count a graph's entities, relations and triples."""
    statistics = kg.load(data, names=names).stats()
    if as_json:
        print_json(statistics)
        return
    graph_name = statistics.pop("name")
    for aggregate, degree in statistics.pop("degree").items():
        statistics[f"{aggregate} degree"] = degree
    print_table([{"": key.replace("_", " "), graph_name: value} for key, value in statistics.items()])


@click.command("search")
@_data_argument
@click.argument("text")
@_top_option
@click.option("--exact", is_flag=True, help="No fuzzy matching: ignore only case, accents, underscores and spacing.")
@inputs.graph_options
@options.json
def search_entities(data: Any, text: str, top: int, exact: bool, names: Any, as_json: bool) -> None:
    """Find entities by id, name or alias, with fuzzy matching."""
    matches = kg.load(data, names=names).search(text, top, exact=exact)
    _print_results(matches, as_json, f"No entity matches {text!r}.")


@click.command("facts")
@_data_argument
@click.argument("entity")
@_traversal_options
@inputs.graph_options
@options.json
def list_triples(data: Any, entity: str, names: Any, as_json: bool, **traversal: Any) -> None:
    """List an entity's triples."""
    triples = kg.load(data, names=names).facts(entity, **traversal)
    _print_results(triples, as_json, f"{entity!r} has no such triples.")


@click.command("paths")
@_data_argument
@click.argument("source")
@click.argument("target")
@_top_option
@click.option("--max-hops", type=click.IntRange(1), help="The maximum path length. By default, unlimited.")
@_traversal_options
@inputs.graph_options
@options.json
def list_paths(data: Any, source: str, target: str, names: Any, as_json: bool, **traversal: Any) -> None:
    """List the shortest paths between two entities."""
    paths = kg.load(data, names=names).paths(source, target, **traversal)
    if as_json:
        print_json({"results": [vars(path) for path in paths]})
    elif paths:
        print_lines(*(path.text for path in paths))
    else:
        print_lines(_describe_missing_path(source, target, traversal), to_stderr=True)


@click.command("subgraph")
@click.argument("data")
@click.argument("entities", metavar="ENTITY...", nargs=-1, required=True)
@click.option("--hops", type=click.IntRange(0), default=1, show_default=True, help="The radius of the neighborhood.")
@click.option(
    "--out", metavar="FILE", help="The output file: .svg, .png, .html or .graphml. By default, print triples."
)
@_traversal_options
@click.option(
    "--max-nodes",
    type=_parse_limit,
    metavar="N|all",
    help="The maximum number of entities. By default 30, or enough to show each relation of ENTITY.",
)
@click.option(
    "--max-facts", type=_parse_limit, metavar="N|all", help="The maximum number of triples. By default 1.5 per node."
)
@click.option(
    "--path-to", metavar="ENTITY", help="Add and highlight a shortest path from the first ENTITY to this one."
)
@click.option("--run", metavar="RUN", help="Embeddings that rate each triple's plausibility and predict missing ones.")
@options.overwrite
@inputs.graph_options
@options.json
def extract_subgraph(
    data: Any,
    entities: tuple[str, ...],
    out: str | None,
    path_to: str | None,
    run: str | None,
    overwrite: bool,
    names: Any,
    as_json: bool,
    **traversal: Any,
) -> None:
    """Draw or export the neighborhood of one or more entities."""
    from kg_pipeline.io.output_paths import validate_output_path
    from kg_pipeline.kb.input_paths import list_input_paths
    from kg_pipeline.kb.subgraphs.subgraph import SUBGRAPH_OUTPUT

    if out is not None:
        validate_output_path(out, SUBGRAPH_OUTPUT, overwrite, list_input_paths(data, names, run))
    kb = kg.load(data, names=names)
    subgraph = kb.subgraph(entities, **traversal)
    if path_to is not None:
        paths = kb.paths(
            entities[0], path_to, top=1, direction=traversal["direction"], relations=traversal["relations"]
        )
        if not paths:
            raise kg.InputError(_describe_missing_path(entities[0], path_to, traversal))
        subgraph = subgraph.highlight(paths)
    if run is not None:
        subgraph = kg.EmbeddingRun(run).annotate(subgraph)
    output_path = None if out is None else str(subgraph.save(out, overwrite))
    _print_subgraph(subgraph, output_path, as_json)


COMMANDS = (show_statistics, search_entities, list_triples, list_paths, extract_subgraph)


def _print_subgraph(subgraph: "kg.Subgraph", output_path: str | None, as_json: bool) -> None:
    if subgraph.is_capped:
        depth_text = f" at {subgraph.depth} of {subgraph.radius} hops" if subgraph.depth < subgraph.radius else ""
        logger.info(f"The subgraph was truncated{depth_text}. --max-nodes and --max-facts show more of it.")
    if as_json:
        print_json(
            {
                "file": output_path,
                "capped": subgraph.is_capped,
                "entities": subgraph.entities.to_dicts(),
                "facts": subgraph.to_frame().to_dicts(),
                "left_out": subgraph.left_out.to_dicts(),
                "predicted": subgraph.predicted.to_dicts(),
            }
        )
    elif output_path:
        entity_count = format_count(len(subgraph.entities), "entity")
        print_lines(f"Wrote {output_path}: {entity_count}, {format_count(len(subgraph.triples), 'triple')}.")
    else:
        _print_results(subgraph.to_frame(), as_json=False, empty_message="There are no such triples.")


def _print_results(results: "pl.DataFrame", as_json: bool, empty_message: str) -> None:
    if as_json:
        print_json({"results": results.to_dicts()})
    elif results.is_empty():
        print_lines(empty_message, to_stderr=True)
    else:
        print_table(results.to_dicts())


def _describe_missing_path(source: str, target: str, traversal: Mapping[str, Any]) -> str:
    """Say that there is no path, and name the options that restricted the search."""
    restrictions = {
        "--max-hops": traversal.get("max_hops"),
        "--relation": traversal["relations"],
        "--direction": traversal["direction"] != "both",
    }
    option_names = " or ".join(name for name, is_set in restrictions.items() if is_set)
    remedy = f"Try it without {option_names}." if option_names else "The graph does not connect them."
    return f"No path leads from {source!r} to {target!r}. {remedy}"
