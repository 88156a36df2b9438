import itertools
import shutil
from pkgutil import resolve_name

import pytest

import kg_pipeline as kg
from kg_pipeline.runs.run_directory import RunDirectory

FAST_SETTINGS = {"dim": 16, "epochs": 6}
LEARNING_RATE_METHOD = "embeddings.training._StageSchedule.get_learning_rate"
SAVE_CHECKPOINT = "kg_pipeline.runs.checkpoints.save_checkpoint"
FINISH_RUN = "kg_pipeline.runs.transitions.finish_run"


def read_weight_bytes(run):
    return (run.path / "weights.safetensors").read_bytes()


def interrupt_training(monkeypatch, target, completed_call_count):
    """Raise KeyboardInterrupt once, from the function `target`, after some calls of it have completed."""
    original_function = resolve_name(target)
    call_counter = itertools.count()

    def interrupt_or_call(*args, **kwargs):
        if next(call_counter) == completed_call_count:
            raise KeyboardInterrupt
        return original_function(*args, **kwargs)

    monkeypatch.setattr(target, interrupt_or_call)


@pytest.mark.parametrize(
    ("target", "call_count"), [*((SAVE_CHECKPOINT, count) for count in (0, 3, 6, 9)), (FINISH_RUN, 0)]
)
def test_resumed_run_matches_an_uninterrupted_run(tmp_path, monkeypatch, target, call_count):
    uninterrupted = kg.train("nations", "transr", seed=3, out=tmp_path / "uninterrupted", **FAST_SETTINGS)
    interrupt_training(monkeypatch, target, call_count)
    with pytest.raises(KeyboardInterrupt):
        kg.train("nations", "transr", seed=3, out=tmp_path / "run", **FAST_SETTINGS)
    with pytest.raises(kg.InputError, match=r"unfinished run\. Add --resume"):
        kg.train("nations", out=tmp_path / "run")
    resumed = kg.train(out=tmp_path / "run", resume=True)
    assert read_weight_bytes(resumed) == read_weight_bytes(uninterrupted)
    assert resumed.curve.drop("seconds").equals(uninterrupted.curve.drop("seconds"))
    assert not (resumed.path / "checkpoints").exists()


def test_train_keeps_the_weights_of_the_best_validation(tmp_path, monkeypatch):
    # The last epochs degrade the model.
    monkeypatch.setattr(LEARNING_RATE_METHOD, lambda _, epoch: 0.1 if epoch <= 10 else 100)
    run = kg.train("umls", dim=16, epochs=13, out=tmp_path / "long")
    best_epoch = run.results["kept_epoch"]
    assert best_epoch == run.curve["valid_mrr"].arg_max() + 1 <= 10
    assert read_weight_bytes(run) == read_weight_bytes(
        kg.train("umls", dim=16, epochs=best_epoch, out=tmp_path / "short")
    )


def test_training_is_independent_of_the_test_split(tmp_path):
    kb = kg.load("nations")
    kb_with_smaller_test = kg.KnowledgeBase(
        kb.name, kb.entities, kb.relations, kb.triples[:-150], kb.num_valid, kb.num_test - 150
    )
    first = kg.train(kb, out=tmp_path / "first", **FAST_SETTINGS)
    second = kg.train(kb_with_smaller_test, out=tmp_path / "second", **FAST_SETTINGS)
    assert read_weight_bytes(first) == read_weight_bytes(second)
    assert first.curve.drop("seconds").equals(second.curve.drop("seconds"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dim": 8}, "started with dim = 16, not 8"),
        ({"model": "transh"}, "started with model = transe"),
        ({"preset": "paper"}, "started with preset = default"),
        ({"names": {"uk": "Britain"}}, "started with other names"),
        ({"data": None, "out": "mistyped"}, "mistyped holds no run to resume"),
        ({"data": "kinships"}, "started on other triples"),
    ],
)
def test_resume_rejects_different_arguments(tmp_path, overrides, message):
    first = kg.train("nations", out=tmp_path, resume=True, **FAST_SETTINGS)
    original_weights = read_weight_bytes(first)
    with pytest.raises(kg.InputError, match=message):
        kg.train(**{"data": "nations", "out": tmp_path, "resume": True} | FAST_SETTINGS | overrides)
    assert kg.train("nations", "TransE", out=tmp_path, resume=True, **FAST_SETTINGS).results == first.results
    assert read_weight_bytes(first) == original_weights


def test_resume_rejects_a_locked_run_directory(tmp_path, monkeypatch):
    interrupt_training(monkeypatch, SAVE_CHECKPOINT, 2)
    with pytest.raises(KeyboardInterrupt):
        kg.train("nations", out=tmp_path / "run", **FAST_SETTINGS)
    with RunDirectory(tmp_path / "run").acquire_lock(), pytest.raises(kg.InputError, match="Another process"):
        kg.train(out=tmp_path / "run", resume=True)


def test_default_directories_are_numbered_and_the_last_is_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [
        kg.train("nations", "transh", resume=resume, **FAST_SETTINGS).path.as_posix() for resume in (False, False, True)
    ]
    assert paths == ["runs/nations-transh", "runs/nations-transh-2", "runs/nations-transh-2"]


def test_arguments_override_the_config_which_overrides_the_preset(tmp_path):
    (tmp_path / "c.toml").write_text('\ufeffmodel = "transh"\r\npreset = "paper"\r\ndim = 8\r\nepochs = 50\r\n')
    settings = kg.train("nations", config=tmp_path / "c.toml", epochs=2, out=tmp_path / "run").settings
    assert (settings.model, settings.loss, settings.dim, settings.epochs) == ("transh", "margin", 8, 2)


def test_train_splits_by_seed_unless_all_facts_is_set(tmp_path):
    unsplit_kb = kg.load("nations").unsplit()
    first, second = (kg.train(unsplit_kb, seed=seed, out=tmp_path / str(seed), **FAST_SETTINGS).kb for seed in (1, 2))
    assert (first.num_valid, first.num_test) == (198, 197)  # whole entity pairs, up to a tenth of 1,992
    assert first.fingerprint == unsplit_kb.split(1).fingerprint != second.fingerprint
    unsplit_run = kg.train("nations", all_facts=True, out=tmp_path / "all", **FAST_SETTINGS)
    assert (len(unsplit_run.kb.train), unsplit_run.metrics) == (1992, {})
    with pytest.raises(kg.InputError, match="has no test triples"):
        unsplit_run.evaluate()


@pytest.mark.parametrize("stable_epoch_count", [0, 3])
def test_divergence_deletes_a_new_run(tmp_path, monkeypatch, stable_epoch_count):
    monkeypatch.setattr(LEARNING_RATE_METHOD, lambda _, epoch: 1e9 if epoch > stable_epoch_count else 0.1)
    with pytest.raises(kg.DivergenceError):
        kg.train("nations", out=tmp_path / "run", **FAST_SETTINGS)
    assert not any(tmp_path.iterdir())


def test_divergence_keeps_a_resumed_run(tmp_path, monkeypatch):
    expected = kg.train("nations", out=tmp_path / "uninterrupted", **FAST_SETTINGS)
    interrupt_training(monkeypatch, SAVE_CHECKPOINT, 2)
    with pytest.raises(KeyboardInterrupt):
        kg.train("nations", out=tmp_path / "run", **FAST_SETTINGS)
    with monkeypatch.context() as patch:
        patch.setattr(LEARNING_RATE_METHOD, lambda _, epoch: 1e9)
        with pytest.raises(kg.DivergenceError, match="run is kept"):
            kg.train(out=tmp_path / "run", resume=True)
    assert (tmp_path / "run/checkpoints/2").is_dir()
    assert read_weight_bytes(kg.train(out=tmp_path / "run", resume=True)) == read_weight_bytes(expected)


def test_corrupt_best_checkpoint_is_recomputed(tmp_path, monkeypatch):
    # The last epochs degrade the model.
    monkeypatch.setattr(LEARNING_RATE_METHOD, lambda _, epoch: 0.1 if epoch <= 10 else 100)
    expected = kg.train("umls", dim=16, epochs=13, out=tmp_path / "uninterrupted")
    best_epoch = expected.results["kept_epoch"]
    interrupt_training(monkeypatch, FINISH_RUN, 0)
    with pytest.raises(KeyboardInterrupt):
        kg.train("umls", dim=16, epochs=13, out=tmp_path / "run")
    assert {int(path.name) for path in (tmp_path / "run/checkpoints").iterdir()} == {best_epoch, 12, 13}
    best_weights = tmp_path / f"run/checkpoints/{best_epoch}/weights.safetensors"
    best_weights.write_bytes(best_weights.read_bytes()[:-4] + bytes(4))
    assert read_weight_bytes(kg.train(out=tmp_path / "run", resume=True)) == read_weight_bytes(expected)


def test_train_writes_into_the_working_directory_with_uniform_file_modes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".graph.partial").mkdir()  # left by a killed process
    kg.train("nations", out=".", **FAST_SETTINGS)
    assert len({path.stat().st_mode for path in tmp_path.rglob("[!.]*") if path.is_file()}) == 1
    assert not any(tmp_path.glob("*.partial"))


def test_real_freebase_files_train_and_answer_by_name(shared_data_directory, tmp_path):
    directory = shared_data_directory / "fb2m"
    run = kg.train(directory / "freebase-slice.txt", names=directory / "names.tsv", dim=32, epochs=12, out=tmp_path)
    assert (run.kb.num_entities, run.kb.num_test) == (109_541, 5_000)
    assert run.metrics["hits_at_10"] > 0.15
    results = run.predict("fb:m.010016", "www.freebase.com/location/location/containedby", top=50)
    assert "united states of america" in results["name"].str.to_lowercase()


def test_train_rejects_insufficient_disk_space_before_writing(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(kg.InputError, match=r"disk space for checkpoints.* Set dim to at most 36,"):
        kg.train("umls", out=tmp_path / "runs" / "new")  # 3 checkpoints of 135 + 2 * 46 vectors
    assert not (tmp_path / "runs").exists()
