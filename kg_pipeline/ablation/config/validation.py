"""The keys that a study accepts. The error for a misplaced key names the section in which it belongs."""

from collections.abc import Collection, Iterable
from operator import attrgetter

from embeddings.interactions import get_model_names
from embeddings.settings import EmbeddingSettings
from embeddings.utils.errors import InputError, build_choice_error
from kg_pipeline.ablation.tasks.registry import get_task_classes
from kg_pipeline.ablation.variants.section_schema import RESERVED_KEYS, SectionSchema

EMBEDDINGS_SECTION = "embeddings"


def get_section_schemas() -> dict[str, SectionSchema]:
    """Return the schema of each section by name: the embeddings', then the tasks', then the tasks' extra ones."""
    embedding_settings = [name for name in EmbeddingSettings.model_fields if name != "model"]
    schemas = {
        EMBEDDINGS_SECTION: SectionSchema(
            settings=(*embedding_settings, "preset", "all_facts"),
            untunable_settings=("preset", "all_facts", "threads", "device"),
            other_keys=("trials", *get_model_names()),
            reserved_keys=RESERVED_KEYS | {"model": "models"},
        )
    }
    extra_schemas: dict[str, SectionSchema] = {}
    for task_class in sorted(get_task_classes(), key=attrgetter("name")):
        if task_class.section_schema:
            schemas[task_class.name] = task_class.section_schema
        extra_schemas.update(task_class.extra_section_schemas)
    return schemas | extra_schemas


def validate_keys(keys: Iterable[str], schema: SectionSchema, study_keys: Collection[str]) -> None:
    """Validate the keys of one section, or of the top level.

    Args:
        keys: The keys that the user specified.
        schema: The keys that are valid there.
        study_keys: The valid top-level keys.

    Raises:
        InputError: For an unknown, misplaced or reserved key.
    """
    key = next((key for key in keys if key in schema.reserved_keys or key not in schema.keys), None)
    if key is None:
        return
    if key in schema.reserved_keys:
        raise InputError(f"`{key}` is determined by the study's {schema.reserved_keys[key]}. Remove it.")
    if key in study_keys:
        raise InputError(f"`{key}` is a top-level key of the study. Move it above the first table.")
    name = next((name for name, other_schema in get_section_schemas().items() if key in other_schema.keys), None)
    if name is None or key == "model":  # more likely a misspelling of `models` than a misplaced setting
        raise build_choice_error("key", key, schema.keys)
    raise InputError(
        f"`{key}` belongs in a table such as [{name}]: as a flag --set {name}.{key}=…, and in Python {name}={{…}}."
    )
