import json
import os
import shutil
import tempfile
from concurrent.futures import Future
from contextlib import chdir
from pathlib import Path

import pytest

import kg_pipeline as kg
from kg_pipeline.ablation.execution import worker
from tests.integration.fault_injection.harness import UninterruptedRun, intercept_os_calls, run_command

UNUSED_PROCESS_ID = 99_999_999


class InlineExecutor:
    """Runs a study's jobs in this process, where the faults are injected."""

    def __init__(self, workers):
        pass

    def has_capacity(self, job, running_jobs):
        return not running_jobs

    def submit(self, job, study_directory):
        future = Future()
        future.set_result(worker.run_job(job, study_directory))
        return future

    def close(self):
        pass


@pytest.fixture(autouse=True)
def _patch_slow_steps(monkeypatch):
    def save_placeholder_plot(*arguments):
        arguments[-1].write_bytes(bytes(9_999))

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("kg_pipeline.qg.generation.job.CHUNK_SIZE", 16)  # so that the output has several chunks
    monkeypatch.setattr("kg_pipeline.ablation.study.LocalExecutor", InlineExecutor)
    # Plotting would take longer than everything else.
    monkeypatch.setattr("kg_pipeline.visualization.plots.learning_curves._save_plot", save_placeholder_plot)
    monkeypatch.setattr("kg_pipeline.ablation.report.files.render_html_report", lambda study: "page")


@pytest.fixture
def input_directory(build_once, tiny_bert_path):
    """The files that the commands read. They are shared, and must not be modified."""

    def build_inputs(directory):
        shutil.copytree(tiny_bert_path, directory / "bert")
        triples = [(f"p{index}", "boss", f"p{(index + 1) % 12}") for index in range(12)]
        triples += [(f"p{index}", "home", f"town{index % 3}") for index in range(12)]
        (directory / "triples.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
        questions = [
            {"question": f"who is the {relation} of {head}", "topic": head, "path": relation, "answers": tail}
            for head, relation, tail in triples
        ]
        (directory / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
        kg.train(directory / "triples.tsv", dim=4, epochs=1, all_facts=True, threads=1, out=directory / "vectors")
        kg.train_qg(kb=directory / "triples.tsv", out=directory / "generator")

    return build_once("fault-injection-inputs", build_inputs)


@pytest.fixture
def change_to_temp_directory(input_directory, monkeypatch):
    """Return a function that enters a new directory beside the inputs: an empty one, or a copy of its argument."""

    def change_directory(source_directory=None):
        directory = Path(tempfile.mkdtemp(dir=input_directory))
        if source_directory:
            shutil.copytree(source_directory, directory, dirs_exist_ok=True)
        monkeypatch.chdir(directory)
        return directory

    return change_directory


@pytest.fixture
def get_uninterrupted_run(build_once, input_directory):
    """Return a function that gives the `UninterruptedRun` of a command, which runs once for each test session."""

    def get_run(command):
        def build_run(directory):
            working_directory = Path(tempfile.mkdtemp(dir=input_directory))
            record_snapshots(command, working_directory, directory / "snapshots")
            working_directory.rename(directory / "final")

        directory = build_once(f"fault-injection-{command.replace(' ', '-')}", build_run)
        snapshots = sorted((directory / "snapshots").iterdir(), key=lambda path: int(path.name))
        return UninterruptedRun(directory / "final", snapshots)

    return get_run


def record_snapshots(command, working_directory, snapshots_directory):
    """Run `command`, and copy each distinct state that precedes a change to the file system."""
    seen_listings = set()

    def save_snapshot():
        listing = frozenset((path, path.stat().st_size) for path in working_directory.rglob("*"))
        if listing in seen_listings:
            return
        snapshot = shutil.copytree(working_directory, snapshots_directory / str(len(seen_listings)))
        seen_listings.add(listing)
        for temp_directory in sorted(snapshot.rglob("*.partial"), reverse=True):  # as if their process had ended
            stale_name = temp_directory.name.replace(f"-{os.getpid()}-", f"-{UNUSED_PROCESS_ID}-")
            temp_directory.rename(temp_directory.with_name(stale_name))

    with chdir(working_directory), intercept_os_calls(save_snapshot):
        assert run_command(command).exit_code == 0
