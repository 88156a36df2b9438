"""The parts of the report that concern the whole study: its graph, its failures and its statistical method."""

from collections.abc import Iterable

from kg_pipeline.ablation.analysis.results import StudyResults
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.utils.formatting import Rows

_MAX_LISTED_ITEMS = 5


def describe_graph(study: StudyResults) -> str:
    """Return a sentence with the name and size of the graph.

    Args:
        study: A finished study.
    """
    graph = study.manifest["graph"]
    description = "{name}: {entities:,} entities, {relations:,} relations and {facts:,} triples".format_map(graph)
    if graph["keep_facts"] < 1:
        description += f", a random {100 * graph['keep_facts']:g}% of the full graph"
    return f"{description}."


def describe_method(study: StudyResults) -> str:
    """Return a paragraph on the confidence intervals and the significance tests.

    Args:
        study: A finished study.
    """
    return (
        "Every variant has the same splits and seeds. The confidence interval (CI) of a mean is Student's t-interval "
        "over the seeds. A difference from the baseline is paired both by seed and by test item, and its CI and "
        "p-value account for both sources of variance (Banerjee's t-test). Items of one relation or one question "
        "template are not independent, so whole clusters of them are resampled (a jackknife), and the widest interval "
        "is used. The p-values, but not the intervals, are adjusted by Holm's method for the task's other comparisons, "
        f"so the family-wise error rate of each task is at most {100 * study.manifest['level']:g}%. "
        "No detectable difference is not proof of equality: the CI bounds how large a difference could be."
    )


def build_problem_rows(study: StudyResults) -> Rows:
    """Return a row for each distinct failure and warning, failures first, with the results that have it.

    Args:
        study: A finished study.
    """
    labels_by_problem: dict[tuple[str, str], list[str]] = {}
    for result in study.variant_results:
        for problem in _list_problems(result):
            label = f"{result.task_name} {result.variant_name} (seed {result.seed})"
            labels_by_problem.setdefault(problem, []).append(label)
    rows = [
        {"Kind": kind, "Rows": format_list(labels), "Message": message}
        for (kind, message), labels in labels_by_problem.items()
    ]
    return sorted(rows, key=lambda row: row["Kind"])


def format_list(items: Iterable[str]) -> str:
    """Join items for use in a sentence, as in `a, b and c`. The end of a long list is replaced with its count.

    Args:
        items: At least one item.
    """
    listed_items = list(items)
    if len(listed_items) > _MAX_LISTED_ITEMS:
        omitted_count = len(listed_items) - _MAX_LISTED_ITEMS + 1
        listed_items[-omitted_count:] = [f"{omitted_count:,} more"]
    *leading_items, last_item = listed_items
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def _list_problems(result: VariantResult) -> list[tuple[str, str]]:
    """Return the distinct (kind, message) pairs of a result's jobs."""
    problems = [("failed", result.error)] if result.error else []
    for job_result in result.job_results.values():
        problems += [("warning", message) for message in job_result["warnings"]]
    return list(dict.fromkeys(problems))
