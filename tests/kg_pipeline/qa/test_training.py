import pytest
import torch

import kg_pipeline as kg

FAST_SETTINGS = {"epochs": 4, "dim": 16}


def read_weights(run):
    return (run.path / "weights.safetensors").read_bytes()


def test_train_qa_is_deterministic_and_preserves_global_rng(people_dataset):
    kb, questions = people_dataset
    initial_rng_state = torch.get_rng_state()
    run, repeated_run, reseeded_run = (kg.train_qa(questions, kb, seed=seed, **FAST_SETTINGS) for seed in (1, 1, 2))
    assert read_weights(run) == read_weights(repeated_run) != read_weights(reseeded_run)
    assert run.evaluate().predictions["line"].equals(reseeded_run.evaluate().predictions["line"])
    assert torch.get_rng_state().equal(initial_rng_state)


def test_resume_rejects_changed_arguments(sample_run, people_dataset):
    _, other_questions = people_dataset
    changes = {
        "with dim = 128, not 8": {"dim": 8},
        "on other questions": {"questions": other_questions},
        "on other triples": {"kb": "nations"},
        "with other names": {"names": {"Poland": "Polska"}},
    }
    for message, change in changes.items():
        with pytest.raises(kg.InputError, match=message):
            kg.train_qa(out=sample_run.path, resume=True, **change)
    assert kg.train_qa("sample", "sample", epochs=10, out=sample_run.path, resume=True).metrics == sample_run.metrics


def test_train_qa_refuses_to_overwrite_a_run(sample_run):
    with pytest.raises(kg.InputError, match="already exists"):
        kg.train_qa(out=sample_run.path)


def test_diverged_run_leaves_no_directory(people_dataset, tmp_path):
    kb, questions = people_dataset
    with pytest.raises(kg.DivergenceError, match="learning_rate"):
        kg.train_qa(questions, kb, learning_rate=1e30, out="run", **FAST_SETTINGS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scorer": "hrbilstm"}, "Did you mean hr-bilstm"),
        ({"epoch": 3}, "Did you mean epochs"),
        ({"dynamic": True}, "applies only to"),
        ({"scorer": "irn", "encoder": "bert"}, "transformer scorer"),
        ({"device": "gpu"}, "Unknown device"),
        ({"questions": [{"question": "Who?", "answers": "x"}]}, "need the graph"),
        ({"out": "nowhere", "resume": True}, "no run to resume"),
    ],
)
def test_train_qa_rejects_invalid_arguments(arguments, message):
    with pytest.raises(kg.InputError, match=message):
        kg.train_qa(**arguments)


def test_train_qa_needs_no_graph_for_candidate_paths(tmp_path):
    (tmp_path / "relations.txt").write_text("film.film.genre\nfilm.film.starring..film.performance.actor\na.b.c\n")
    rows = []
    for index in range(20):
        rows.append(f"1\t2 3\t$ARG1 what genre is <e> {index} $ARG2\n")
        rows.append(f"2\t1 3\twho is in #head_entity# {index}\n")
    (tmp_path / "candidates.txt").write_text("".join(rows))
    run = kg.train_qa("candidates.txt", epochs=10, batch_size=8)
    assert run.metrics == run.evaluate().metrics == {"path_accuracy": 1}
    with pytest.raises(kg.InputError, match="has no graph"):
        run.ask("Who?")
