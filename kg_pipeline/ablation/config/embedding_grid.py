"""The grid of the `[embeddings]` section."""

from functools import partial

from embeddings.backends.registry import validate_device
from embeddings.utils.errors import InputError
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.config.validation import EMBEDDINGS_SECTION, get_section_schemas
from kg_pipeline.ablation.variants.grid import Grid, GridPoint
from kg_pipeline.ablation.variants.section_schema import Values, add_error_context
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.workflow import resolve_run_config


def build_embedding_points(config: StudyConfig, kb: KnowledgeBase | None = None) -> list[GridPoint]:
    """Return the grid points of each model. A per-model table, such as `[embeddings.transr]`, overrides the section.

    Args:
        config: The study's configuration.
        kb: The graph whose size determines the default settings. Without it, the points serve only as validation.

    Raises:
        InputError: If a setting is invalid.
    """
    section = config.sections.get(EMBEDDINGS_SECTION, {})
    schema = get_section_schemas()[EMBEDDINGS_SECTION]
    points = []
    with add_error_context(f"[{EMBEDDINGS_SECTION}]"):
        for model in config.models:
            grid = Grid.from_section(config.resources | section | section.get(model, {}), schema)
            for point in grid.build_points(partial(_resolve_settings, model, kb), len(config.seeds)):
                points.append(point._replace(factors={"model": model} | point.factors))
        if any(point.tuning and point.settings["all_facts"] for point in points):
            raise InputError("Tuning requires validation triples, and all_facts holds none out. Remove one of the two.")
    return points


def _resolve_settings(model: str, kb: KnowledgeBase | None, overrides: Values) -> Values:
    run_config = resolve_run_config(overrides | {"model": model}, kb)
    validate_device(run_config["settings"]["device"])
    return run_config["settings"] | {"all_facts": run_config["all_facts"]}
