"""Export of embeddings to the formats and objects of other tools."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError, build_choice_error
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.errors import wrap_output_path_errors
from kg_pipeline.io.filesystem import remove_path
from kg_pipeline.io.output_paths import OutputKind, validate_output_path
from kg_pipeline.kge.evaluation import get_evaluable_triples
from kg_pipeline.kge.model import TableName, TrainedEmbeddings

if TYPE_CHECKING:
    from pykeen.models import ERModel
    from pykeen.triples import TriplesFactory

_FORMATS = ("parquet", "npy", "word2vec", "pykeen")
_FORMATS_BY_SUFFIX = {".parquet": "parquet", ".npy": "npy", ".txt": "word2vec", ".vec": "word2vec"}
_TABLE_NAMES = get_args(TableName)
_ROWS_PER_WRITE = 20_000
# Other tools write these formats too, and a run's vectors can take hours, so an existing path needs `overwrite`.
_FILE_OUTPUT = OutputKind("vectors", replaces_empty_file=False)
_PYKEEN_OUTPUT = OutputKind(
    "a PyKEEN export",
    replaces_empty_file=False,
    directory_files=(
        "trained_model.pkl",
        "entities.parquet",
        "relations.parquet",
        "training_triples/base.pth",
        "training_triples/numeric_triples.tsv.gz",
    ),
)


def export_embeddings(
    model: TrainedEmbeddings,
    output_path: Path,
    file_format: str | None,
    table: str,
    *,
    overwrite: bool,
    input_paths: Sequence[Path],
    build_pykeen_model: Callable[[], "ERModel"],
) -> None:
    """Write the vectors atomically.

    Args:
        model: The embeddings.
        output_path: A file or, for pykeen, a directory. For npy, the ids go beside it, with the suffix `.ids.json`.
        file_format: parquet, npy, word2vec or pykeen. None infers it from the suffix of `output_path`.
        table: entities or relations. A pykeen export contains both.
        overwrite: Replace an existing output.
        input_paths: Paths that must not be replaced, even with `overwrite`.
        build_pykeen_model: Builds the model to pickle. It is called only for pykeen, since it imports torch.

    Raises:
        InputError: If `file_format` or `table` is invalid, or an output path is refused.
    """
    file_format = _resolve_format(output_path, file_format)
    if table not in _TABLE_NAMES:
        raise build_choice_error("table", table, _TABLE_NAMES)
    labels = model.get_labels(table)
    vectors = model.get_vectors(table)
    output_kind = _PYKEEN_OUTPUT if file_format == "pykeen" else _FILE_OUTPUT
    validate_output_path(output_path, output_kind, overwrite, input_paths)
    if file_format == "npy":
        ids_path = output_path.with_suffix(".ids.json")
        ids_content = json.dumps(labels["id"].to_list()).encode()
        # An export that was killed between the two files has left these same ids.
        ids_kind = OutputKind("these vectors' ids", is_earlier_output=lambda path: path.read_bytes() == ids_content)
        validate_output_path(ids_path, ids_kind, overwrite, input_paths)

    with ExitStack() as stack:
        with wrap_output_path_errors(output_path):
            temp_path = stack.enter_context(write_atomically(output_path))
        if file_format == "parquet":
            labels.with_columns(vector=pl.Series(np.ascontiguousarray(vectors))).write_parquet(temp_path)
        elif file_format == "npy":
            _save_npy(vectors, temp_path)
            stack.enter_context(write_atomically(ids_path)).write_bytes(ids_content)
        elif file_format == "word2vec":
            _save_word2vec(labels["id"], vectors, temp_path)
        else:
            _save_pykeen(model, build_pykeen_model(), temp_path)
        validate_output_path(output_path, output_kind, overwrite, input_paths)  # a concurrent export may have ended
        if file_format in ("npy", "pykeen"):  # an old matrix must not get new ids, and a rename replaces no directory
            remove_path(output_path)


def build_triples_factory(model: TrainedEmbeddings, split: str) -> "TriplesFactory":
    """Return the evaluable triples of `split` as a PyKEEN factory whose ids are the vector indices of `model`."""
    from pykeen.triples import TriplesFactory

    def build_index_map(table: str) -> dict[str, int]:
        return {label: index for index, label in enumerate(model.get_labels(table)["id"])}

    triples: Any = get_evaluable_triples(model.kb, split).astype(np.int64)
    return TriplesFactory(triples, build_index_map("entities"), build_index_map("relations"))


def _resolve_format(output_path: Path, file_format: str | None) -> str:
    file_format = file_format or _FORMATS_BY_SUFFIX.get(output_path.suffix.lower())
    if file_format is None:
        raise InputError(
            f"The suffix of {output_path.name} implies no format. Set --format to one of {', '.join(_FORMATS)}."
        )
    if file_format not in _FORMATS:
        raise build_choice_error("format", file_format, _FORMATS)
    return file_format


def _save_npy(vectors: np.ndarray, path: Path) -> None:
    """Replace `np.save`, which can leave a truncated file on a full disk without raising."""
    with path.open("wb") as file:
        vectors = np.ascontiguousarray(vectors)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(vectors))
        file.write(vectors.data)


def _save_word2vec(ids: pl.Series, vectors: np.ndarray, path: Path) -> None:
    words = ids.str.replace_all(r"\s", "_")  # the format splits on spaces
    colliding_ids = ids.filter(words.is_duplicated())
    if len(colliding_ids):
        raise InputError(
            f"The word2vec format replaces spaces with underscores, so {colliding_ids[0]!r} would collide with "
            "another id. Export parquet instead."
        )
    with path.open("wb") as file, create_progress_bar("Writing", len(words), "vector") as progress_bar:
        file.write(b"%d %d\n" % vectors.shape)
        for start in range(0, len(words), _ROWS_PER_WRITE):
            block = slice(start, start + _ROWS_PER_WRITE)
            rows = pl.from_numpy(vectors[block], orient="row").insert_column(0, words[block])
            rows.write_csv(file, separator=" ", include_header=False, quote_style="never")
            progress_bar.update(len(rows))


def _save_pykeen(model: TrainedEmbeddings, pykeen_model: "ERModel", directory: Path) -> None:
    """Write PyKEEN's layout, with the labels in Parquet files: its reader would merge labels such as 007 and 7."""
    import torch

    directory.mkdir()
    triples_factory = build_triples_factory(model, "train").to_core_triples_factory()
    try:
        torch.save(pykeen_model, directory / "trained_model.pkl")
        triples_factory.to_path_binary(directory / "training_triples")
    except RuntimeError as error:  # torch does not propagate the OSError
        raise OSError(f"torch cannot write {directory.name}") from error
    for table in _TABLE_NAMES:
        model.get_labels(table).write_parquet(directory / f"{table}.parquet")
