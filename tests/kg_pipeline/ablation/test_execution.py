import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.ablation.execution.executors import LocalExecutor
from kg_pipeline.ablation.jobs.inputs import load_graph
from kg_pipeline.ablation.jobs.job import Job
from kg_pipeline.cli import main

SMALL_STUDY_COMMAND = ["ablate", "sample", "--models", "transe", "--dim", "16", "--workers", "1"]
SLOW_STUDY_COMMAND = [*SMALL_STUDY_COMMAND, "--seeds", "2", "--epochs", "600", "--set", "patience=0"]
POLL_SECONDS = 0.005


def start_study_process(output_directory):
    """Start the slow study, and return its process once the second embedding job has a checkpoint."""
    command = [sys.executable, "-m", "kg_pipeline", *SLOW_STUDY_COMMAND, "--out", output_directory]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    required_patterns = ("cells/link-*/result.json", "cells/*/run/checkpoints/[0-9]*")
    while not all(any(output_directory.glob(pattern)) for pattern in required_patterns):
        assert process.poll() is None, process.stderr.read()
        time.sleep(POLL_SECONDS)
    return process


def wait_for_worker_process():
    while True:
        for child in psutil.Process().children():
            if "popen_loky" in " ".join(child.cmdline()):
                return child
        time.sleep(POLL_SECONDS)


def test_killed_study_leaves_no_worker_and_resumes_to_same_result(tmp_path):
    output_directory = tmp_path / "out"
    with start_study_process(output_directory) as process:
        workers = process.children()
        process.kill()
    _, remaining_workers = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining_workers)
    (first_weights_path,) = output_directory.glob("cells/*/run/weights.safetensors")
    modification_time = first_weights_path.stat().st_mtime_ns
    with pytest.raises(kg.InputError, match="has not finished"):
        kg.load_run(output_directory)

    result = CliRunner().invoke(main, [*SLOW_STUDY_COMMAND, "--out", str(output_directory), "--json"])
    assert "2 of 4 jobs are left" in result.stderr
    assert first_weights_path.stat().st_mtime_ns == modification_time
    kb = kg.load("sample").split(0)
    uninterrupted_run = kg.train(kb, dim=16, epochs=600, patience=0, seed=1, threads=1, out=tmp_path / "run")
    assert json.loads(result.stdout)["rows"][1]["mrr"] == pytest.approx(uninterrupted_run.metrics["mrr"], abs=1e-12)


def test_study_locks_directory_and_exits_on_sigint_without_traceback(tmp_path):
    with start_study_process(tmp_path) as process:
        with pytest.raises(kg.InputError, match="Another process"):
            kg.ablate("sample", out=tmp_path)
        for group_member in [process, *process.children()]:
            group_member.send_signal(signal.SIGINT)
        _, stderr = process.communicate()
    assert process.returncode == 130
    assert "run the same study again" in stderr
    assert "Traceback" not in stderr


def test_killed_worker_fails_only_its_job(tmp_path):
    (tmp_path / "cells").mkdir()
    job_without_graph = Job("random", {}, function=load_graph)
    with closing(LocalExecutor(1)) as executor:
        killed_future = executor.submit(job_without_graph, tmp_path)
        wait_for_worker_process().kill()
        assert killed_future.exception() is not None
        assert "KeyError('graph')" in executor.submit(job_without_graph, tmp_path).result()


def test_failed_job_is_reported_and_other_jobs_continue(tmp_path):
    arguments = [*SMALL_STUDY_COMMAND, "--seeds", "2", "--epochs", "3", "--set", "learning_rate=1e9,0.1"]
    arguments += ["--baseline", "transe", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, [*arguments, "--json"])
    output = json.loads(result.stdout)
    assert result.exit_code == 1
    assert output["failed"] == 2
    assert [row["status"] for row in output["rows"]] == ["failed", "failed", "done", "done"]
    assert [row["mrr"] is None for row in output["rows"]] == [True, True, False, False]
    assert "diverged" in output["rows"][0]["error"]
    assert [row["verdict"] for row in output["summary"]] == ["failed", "not tested"]
    assert output["report"] == str(tmp_path / "report.html")
    assert "Lower learning_rate" in (tmp_path / "report.html").read_text()
    assert "4 of 8 jobs are left" in CliRunner().invoke(main, [*arguments, "--dry-run"]).stdout


def test_local_executor_does_not_oversubscribe_workers_cores_or_memory():
    executor = LocalExecutor(3)
    executor.core_count = 4
    executor.memory_bytes = 10
    small_job = Job("qa", {}, memory_bytes=1)
    high_memory_job = Job("qa", {}, memory_bytes=9.5)
    assert executor.has_capacity(small_job, [small_job, small_job])
    assert not executor.has_capacity(small_job, [small_job] * 3)
    assert not executor.has_capacity(Job("qa", {"threads": 4}), [small_job])
    assert not executor.has_capacity(small_job, [high_memory_job])
    assert executor.has_capacity(Job("qa", {"threads": 64}, memory_bytes=99), [])


def test_ray_executor_matches_local_executor(study, study_arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # otherwise the other tests would starve its workers
    smaller_grid = {"seeds": 1, "controls": [], "qg": None, "qa": study_arguments["qa"] | {"beam": 2}}
    ray_results = kg.ablate(**study_arguments | smaller_grid, ray="local", out=tmp_path).results
    local_results = study.results.filter(study.results["variant"].is_in(["transe", "transe beam=2"]), seed=0)
    local_results = local_results.filter(local_results["task"] != "qg")
    columns = ["run", "mrr", "hits_at_1", "f1", "parameters"]
    assert ray_results[columns].equals(local_results[columns])
    for run_path in ray_results["run"]:
        weights_path = f"{run_path}/weights.safetensors"
        assert (tmp_path / weights_path).read_bytes() == (study.path / weights_path).read_bytes()
