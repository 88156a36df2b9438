"""Resumable streaming of generated questions to a file.

Chunks are appended to NAME.partial, and NAME.progress records each one. NAME appears atomically at the end.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.atomic import PARTIAL_SUFFIX
from kg_pipeline.io.errors import add_recovery_hint, wrap_disk_full_errors, wrap_read_errors
from kg_pipeline.io.json_files import save_json
from kg_pipeline.io.locking import lock_output_file
from kg_pipeline.io.migrations import migrate_generation_progress
from kg_pipeline.io.output_paths import OutputKind, load_prefix, validate_output_path
from kg_pipeline.io.spreadsheets import encode_table
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.generation.job import GenerationJob

# Users edit and rate generated questions, so replacing a file always needs `overwrite`.
_QUESTIONS_OUTPUT = OutputKind("questions", (".jsonl", ".csv"))
_PROGRESS_FILE_PREFIX = re.compile(rb'\{\s+"of": "[0-9a-f]{64}",\s+"chunks": ')
_READ_BLOCK_BYTES = 1 << 20

# The JSON object of a progress file: `of` is the job's digest; `chunks`, `bytes` and `crc` are the extent and the
# CRC-32 of the completed output; `report` is the job's. `_PROGRESS_FILE_PREFIX` depends on the order of these keys.
_Progress = dict[str, Any]


class QuestionStream:
    """A questions file that is written in chunks. Construction checks that all three files may be written.

    Args:
        path: The questions file.
        overwrite: Whether existing files may be replaced.
        input_paths: Files that must never be replaced.

    Raises:
        InputError: If `validate_output_path` rejects one of the files.
    """

    def __init__(self, path: str | PathLike[str], overwrite: bool, input_paths: Sequence[Path]) -> None:
        self._validate_path = partial(validate_output_path, overwrite=overwrite, input_paths=input_paths)
        self._path = self._validate_path(path, _QUESTIONS_OUTPUT)
        self._partial_path = Path(f"{self._path}{PARTIAL_SUFFIX}")
        self._progress_path = Path(f"{self._path}.progress")
        self._validate_auxiliary_paths()

    def write_questions(self, job: GenerationJob, model_identity: object, resume: bool) -> None:
        """Generate the questions of a job into the file.

        Args:
            job: The job. Its `report` afterwards covers the whole file, including resumed chunks.
            model_identity: What determines the questions besides the graph and the request. Its repr is hashed, and
                only a file with the same hash is resumed.
            resume: Whether to continue an interrupted file.

        Raises:
            InputError: If the file cannot be written or resumed, or there is no question.
        """
        path = self._path
        partial_path = self._partial_path
        if path.suffix.lower() != ".jsonl":
            _validate_ids_for_csv(job.kb)
        job_digest = _compute_job_digest(job, model_identity)
        recovery_hint = "To continue, repeat the command with --resume."
        with add_recovery_hint(recovery_hint), wrap_disk_full_errors(path), lock_output_file(path):
            self._validate_path(path, _QUESTIONS_OUTPUT)  # another process may have finished it in the meantime
            self._validate_auxiliary_paths()
            if self._has_progress_file() and partial_path.is_file() and partial_path.stat().st_size:
                if not resume:
                    raise InputError(
                        f"The generation of {path} was interrupted. Add --resume, or delete {partial_path}."
                    )
                progress = self._load_progress(job, job_digest)
            else:
                partial_path.unlink(missing_ok=True)  # truncating it would write through a link
                progress = {"of": job_digest, "chunks": 0, "bytes": 0, "crc": 0, "report": job.report}
            save_json(self._progress_path, progress)  # replaces one whose partial file is gone
            try:
                self._append_chunks(job, progress)
            except InputError:  # there is no question
                self._progress_path.unlink()
                partial_path.unlink()
                raise
            partial_path.replace(path)
            self._progress_path.unlink(missing_ok=True)

    def _validate_auxiliary_paths(self) -> None:
        # The progress file is written before the first row, so a partial file without one is from another program.
        for path, description in ((self._progress_path, "a progress file"), (self._partial_path, "an unfinished file")):
            self._validate_path(path, OutputKind(description, is_earlier_output=lambda _: self._has_progress_file()))

    def _has_progress_file(self) -> bool:
        return self._progress_path.is_file() and bool(_PROGRESS_FILE_PREFIX.match(load_prefix(self._progress_path)))

    def _append_chunks(self, job: GenerationJob, progress: _Progress) -> None:
        """Write the remaining chunks. Each is durable before the progress file records it."""
        with self._partial_path.open("ab") as file:
            file.truncate(progress["bytes"])
            for chunk in job.iter_chunks(progress["chunks"]):
                content = encode_table(chunk, self._path.suffix.lower(), include_header=progress["chunks"] == 0)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                progress["chunks"] += 1
                progress["bytes"] += len(content)
                progress["crc"] = zlib.crc32(content, progress["crc"])
                save_json(self._progress_path, progress)

    def _load_progress(self, job: GenerationJob, job_digest: str) -> _Progress:
        """Load the progress file and `job.report`, and verify them against the digest and the partial file."""
        remedy = f"Delete {self._partial_path} to start again"
        with wrap_read_errors(self._progress_path, remedy):
            progress = json.loads(self._progress_path.read_bytes())
            byte_count = progress["bytes"]
            job.report = progress["report"]
        if progress["of"] != job_digest:
            raise InputError(
                f"{self._partial_path} was started with another run, graph or options. Use those, or delete it."
            )
        with wrap_read_errors(self._partial_path, remedy), self._partial_path.open("rb") as file:
            crc = 0
            while block := file.read(min(_READ_BLOCK_BYTES, byte_count - file.tell())):
                crc = zlib.crc32(block, crc)
            progress = migrate_generation_progress(progress, crc)
            if file.tell() != byte_count or crc != progress["crc"]:
                raise ValueError("it has changed since it was written")
        return progress


def _validate_ids_for_csv(kb: KnowledgeBase) -> None:
    ids = pl.concat([kb.entities["id"], kb.relations["id"]])
    ambiguous_ids = ids.filter(ids.str.contains("|", literal=True))
    if len(ambiguous_ids):
        raise InputError(
            f"CSV output separates answers with |, which the id {ambiguous_ids[0]!r} contains. Write .jsonl instead."
        )


def _compute_job_digest(job: GenerationJob, model_identity: object) -> str:
    names = pl.concat([job.kb.entities["name"], job.kb.relations["name"]]).fill_null("").str.join("\n").item()
    inputs = [model_identity, job.kb.fingerprint, names, job.request.num, job.request.max_answers]
    digest = hashlib.sha256(ascii(inputs).encode())
    digest.update(job.edges.data)
    return digest.hexdigest()
