"""Which files belong to a run, a study or a saved graph. These directories may hold users' files too."""

import json
from pathlib import Path

from kg_pipeline.io import file_names

_RUN_ENTRIES = (
    file_names.MANIFEST_FILE,
    file_names.CHECKSUMS_FILE,
    file_names.GRAPH_DIRECTORY,
    file_names.QUESTIONS_DIRECTORY,
    file_names.SKIPPED_FILE,
    file_names.STAGING_DIRECTORY,
    file_names.VOCABULARY_FILE,
    file_names.GRAPH_VECTORS_FILE,
    file_names.RELATION_VECTORS_FILE,
    file_names.WORD_VECTORS_FILE,
    file_names.EMBEDDINGS_DIRECTORY,
    file_names.ENCODER_DIRECTORY,
    file_names.DECODER_DIRECTORY,
    file_names.CHECKPOINTS_DIRECTORY,
    *file_names.OUTPUT_FILES,
)
_STUDY_ENTRIES = (
    file_names.MANIFEST_FILE,
    file_names.RESULTS_TABLE_FILE,
    file_names.SUMMARY_TABLE_FILE,
    file_names.MARKDOWN_REPORT_FILE,
    file_names.LATEX_REPORT_FILE,
    file_names.HTML_REPORT_FILE,
)
_GRAPH_ENTRIES = (
    file_names.GRAPH_MANIFEST_FILE,
    file_names.CHECKSUMS_FILE,
    file_names.ENTITIES_FILE,
    file_names.RELATIONS_FILE,
    file_names.TRIPLES_FILE,
)


def list_stored_files(directory: Path) -> list[Path]:
    """List the files that this package stored in `directory`.

    Args:
        directory: Any path.

    Returns:
        The files of the run, study, finished study job or saved graph in `directory`, or an empty list. The jobs
        of a study are not included: each has a separate manifest, and an unfinished one is still being written.
    """
    files = []
    for name in _get_entry_names(directory):
        entry = directory / name
        files += [path for path in (entry, *entry.rglob("*")) if path.is_file()]
    return files


def _get_entry_names(directory: Path) -> tuple[str, ...]:
    """Return the names that this package may have stored in `directory`, according to its manifest."""
    run_manifest = _load_manifest(directory / file_names.MANIFEST_FILE)
    if {"format", "kind"} <= run_manifest.keys():
        return _STUDY_ENTRIES if run_manifest["kind"] == "study" else _RUN_ENTRIES
    if {"format", "fingerprint"} <= _load_manifest(directory / file_names.GRAPH_MANIFEST_FILE).keys():
        return _GRAPH_ENTRIES
    if directory.parent.name == file_names.JOBS_DIRECTORY and "stage" in _load_manifest(
        directory / file_names.JOB_RESULT_FILE
    ):
        return (".",)
    return ()


def _load_manifest(path: Path) -> dict[str, object]:
    """Return the JSON object in `path`, or an empty one: another program's file may have the same name."""
    try:
        return {**json.loads(path.read_bytes())} if path.is_file() else {}
    except (OSError, ValueError, TypeError):
        return {}
