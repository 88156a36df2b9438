from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from embeddings.utils.errors import DivergenceError, InputError
from kg_pipeline.runs.lifecycle import NewRun, ResumedRun, TrainingOutput, run_training


@dataclass
class StubWorkflow:
    kind = "stub"

    dim: int = 4
    error: BaseException | None = None
    omitted_input: str | None = None
    data_differences: tuple[str, ...] = ()

    def get_default_name(self):
        return "stub"

    def prepare_run(self, directory):
        return NewRun({"settings": {"dim": self.dim}, "data": {}}, {"input.txt": Path.touch}, self.train_model)

    def restore_run(self, directory, manifest):
        return ResumedRun(manifest["settings"], {"dim": self.dim}, iter(self.data_differences), self.train_model)

    def load_run(self, path, manifest):
        return SimpleNamespace(path=path)

    def train_model(self):
        if self.error:
            raise self.error
        return TrainingOutput({"epochs": 1}, weights={})


@pytest.fixture
def interrupted_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_training(StubWorkflow(error=KeyboardInterrupt()), tmp_path / "run", False, ())
    return tmp_path / "run"


def test_resume_trains_unfinished_run_but_not_finished_one(interrupted_directory):
    assert not (interrupted_directory / "weights.safetensors").exists()
    run_training(StubWorkflow(), interrupted_directory, True, ())
    assert (interrupted_directory / "weights.safetensors").exists()
    assert run_training(StubWorkflow(error=AssertionError()), interrupted_directory, True, ()).path.name == "run"


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        (StubWorkflow(dim=8, data_differences=("on other data",)), "started with dim = 4, not 8"),
        (StubWorkflow(data_differences=("on other data", "with other names")), r"started on other data\."),
    ],
)
def test_resume_reports_first_difference(workflow, message, interrupted_directory):
    with pytest.raises(InputError, match=message):
        run_training(workflow, interrupted_directory, True, ())


def test_resume_without_run_or_input_fails_only_for_explicit_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow = StubWorkflow(omitted_input="the graph")
    with pytest.raises(InputError, match=r"mistyped holds no run to resume.* give the graph"):
        run_training(workflow, "mistyped", True, ())
    assert run_training(workflow, None, True, ()).path == Path("runs/stub")


def test_divergence_deletes_new_run(tmp_path):
    with pytest.raises(DivergenceError):
        run_training(StubWorkflow(error=DivergenceError("Diverged.")), tmp_path / "run", False, ())
    assert list(tmp_path.iterdir()) == []


def test_divergence_keeps_resumed_run(interrupted_directory):
    with pytest.raises(DivergenceError, match=r"Diverged\. .*run is kept"):
        run_training(StubWorkflow(error=DivergenceError("Diverged.")), interrupted_directory, True, ())
    assert (interrupted_directory / "input.txt").exists()
