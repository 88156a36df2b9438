"""The schema of one section of a study's configuration: a TOML table such as `[embeddings]` or `[qa]`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from embeddings.utils.errors import InputError

Values = dict[str, Any]

PRETRAINED_SETTINGS = ("encoder", "decoder")  # each names a model on the Hugging Face Hub, or a directory
RESERVED_KEYS = {"seed": "seeds", "vectors": "models and controls"}


@dataclass(frozen=True)
class SectionSchema:
    """The keys that a section accepts.

    Attributes:
        settings: Keys that form the grid: a list of values is a factor, and a table is a search range.
        untunable_settings: The `settings` that accept no search range.
        data_keys: Keys whose value is a data source: a path relative to the study file, or an object in memory.
        other_keys: The remaining keys, such as `trials`.
        shorthand_key: The data key that is set when the section is given a data source instead of a table.
        reserved_keys: Keys that are rejected, each with the study key that determines its value.
    """

    settings: tuple[str, ...] = ()
    untunable_settings: tuple[str, ...] = ()
    data_keys: tuple[str, ...] = ()
    other_keys: tuple[str, ...] = ()
    shorthand_key: str | None = None
    reserved_keys: Mapping[str, str] = field(default_factory=RESERVED_KEYS.copy)

    @property
    def keys(self) -> tuple[str, ...]:
        """All keys of the section."""
        return (*self.data_keys, *self.other_keys, *self.settings)


@contextmanager
def add_error_context(location: object) -> Iterator[None]:
    """Prefix the message of an `InputError` from the block with its location.

    Args:
        location: The study file or the section that the block reads.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
