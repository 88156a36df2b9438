"""Runs written by released versions. Every later version must load them: add new ones, and never rewrite these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pykeen.triples import CoreTriplesFactory

import kg_pipeline as kg
from kg_pipeline.qg.data.examples import build_qg_examples
from kg_pipeline.questions.question import load_split

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
RELEASE_DIRECTORY = STORED_DIRECTORY / "release-0.2.0"
EMBEDDING_MODELS = ("transe", "transh", "transr", "distmult", "complex", "rotate")
CONSTRAINED_MODELS = ("transe-paper", "transh-paper", "transr-paper")
QA_SCORERS = ("reader", "transformer", "hr-bilstm", "abwim", "bicnn", "irn")
QG_NETWORKS = ("gt-consensus", "gt-t5", "gt-kbqg", "copynet", "enc-dec", "transformer", "zero-shot")
RUN_NAMES = [
    *(f"embeddings/{model}" for model in (*EMBEDDING_MODELS, *CONSTRAINED_MODELS)),
    *(f"qa/{scorer}" for scorer in QA_SCORERS),
    *(f"qg/{model}" for model in (*QG_NETWORKS, "template", "words")),
]
QUESTIONS = [
    "who is the boss of p3",
    "who works for p7",
    "where is the home of the boss of p1",
    "where is the home of p0",
]


def compute_embedding_outputs(run):
    predictions = run.predict("p1", "boss", top=20)
    return {
        "tail_scores": run.score_rows(run.kb.triples).tolist(),
        "head_scores": run.score_rows(run.kb.triples, backward=True).tolist(),
        "predictions": [row for row in predictions["id", "score"].rows() if row[0] != "p1"],
        "similar": run.similar("p1", top=3)["id", "score"].rows(),
        "metrics": run.evaluate().metrics,
    }


def compute_qa_outputs(run):
    answers = []
    for answer in run.ask_many(QUESTIONS):
        answers.append([answer.topic, answer.path, answer.answers["id"].to_list(), answer.confidence, answer.predicted])
    return {"answers": answers, "metrics": run.evaluate().metrics}


def compute_log_probabilities(run):
    """The best beam's log probability for each test question, which depends on the weights more than its words do."""
    generator = run.get_generator({"search": "beam"})
    if generator.model is None:
        return []
    examples = build_qg_examples(load_split(run.path / "questions", "test"), run.kb)
    return [
        max(beam.values())
        for beam in generator.model.decode_templates(examples.triples, generator.context, generator.settings)
    ]


def compute_qg_outputs(run):
    evaluation = run.evaluate()
    return {
        "generated": run.generate(topics=["p1", "town0"])["question", "topic", "path", "answers", "made_by"].rows(),
        "test_questions": evaluation.predictions["question"].to_list(),
        "metrics": evaluation.metrics,
        "log_probabilities": compute_log_probabilities(run),
    }


def compute_run_outputs(path):
    run = kg.load_run(path)
    functions = {kg.EmbeddingRun: compute_embedding_outputs, kg.QARun: compute_qa_outputs, kg.QGRun: compute_qg_outputs}
    return functions[type(run)](run) | {"stored_metrics": run.metrics, "losses": run.curve["loss"].to_list()}


@torch.no_grad()
def compute_pykeen_outputs(path):
    model = torch.load(path / "trained_model.pkl", weights_only=False)
    triples = CoreTriplesFactory.from_path_binary(path / "training_triples").mapped_triples
    outputs = {
        "triple_scores": model.score_hrt(triples).tolist(),
        "head_scores": model.score_h(triples[:1, 1:]).tolist(),
    }
    for parameter in model.parameters():
        parameter *= 3  # Violates the constraints, so that the pickled constrainers have an effect.
    model.post_parameter_update()
    return outputs | {"constrained_scores": model.score_hrt(triples).tolist()}


def compute_study_outputs(study):
    return {
        "results": study.results["task", "variant", "seed", "status", "mrr", "hits_at_1", "bleu_4", "run"].rows(),
        "summary": study.summary["task", "variant", "metric", "mean", "difference"].rows(),
    }


def assert_matches(actual, expected):
    """Compare nested outputs: floats within a tolerance, and dictionaries on the recorded keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_matches(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_matches(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-4)
    else:
        assert actual == expected


def load_expected_outputs(name):
    return json.loads((RELEASE_DIRECTORY / "outputs" / f"{name}.json").read_bytes())


@pytest.mark.parametrize("name", RUN_NAMES)
def test_released_run_gives_its_recorded_outputs(name):
    assert_matches(compute_run_outputs(RELEASE_DIRECTORY / name), load_expected_outputs(name))


@pytest.mark.parametrize("model", [*EMBEDDING_MODELS, *CONSTRAINED_MODELS])
def test_released_pykeen_pickle_gives_its_recorded_outputs(model):
    name = f"pykeen/{model}"
    assert_matches(compute_pykeen_outputs(RELEASE_DIRECTORY / name), load_expected_outputs(name))


def test_released_study_gives_its_recorded_outputs():
    assert_matches(compute_study_outputs(kg.load_run(RELEASE_DIRECTORY / "study")), load_expected_outputs("study"))


def test_rerunning_released_study_trains_nothing(tmp_path):
    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in output_directory.glob("cells/*/run/**/*")}

    output_directory = shutil.copytree(RELEASE_DIRECTORY / "study", tmp_path / "study")
    expected_times = get_modification_times()
    study = kg.ablate(RELEASE_DIRECTORY / "inputs" / "study.toml", out=output_directory, workers=1)
    assert get_modification_times() == expected_times != {}
    assert_matches(compute_study_outputs(study), load_expected_outputs("study"))


@pytest.mark.parametrize(("kind", "train"), [("qa", kg.train_qa), ("qg", kg.train_qg)])
def test_released_text_checkpoint_resumes(kind, train, tmp_path):
    output_directory = shutil.copytree(RELEASE_DIRECTORY / "interrupted" / kind, tmp_path / "run")
    saved_history = json.loads((output_directory / "checkpoints/2/state.json").read_bytes())["curve"]
    curve = train(out=output_directory, resume=True).curve
    assert curve["seconds"].to_list()[:2] == [record["seconds"] for record in saved_history]
    assert curve["loss"].to_list() == pytest.approx(load_expected_outputs(f"interrupted/{kind}")["losses"], rel=1e-2)


@pytest.mark.parametrize("name", ["embeddings/transe", "qa/reader", "qg/template"])
def test_edited_metrics_of_a_run_without_checksums_raise_only_input_error(name, tmp_path):
    def iter_entries(values):
        for key, value in list(values.items()):
            yield values, key
            if isinstance(value, dict):
                yield from iter_entries(value)

    path = shutil.copytree(RELEASE_DIRECTORY / name, tmp_path / "run") / "metrics.json"
    results = json.loads(path.read_bytes())
    messages = {}
    for parent, key in iter_entries(results):
        value = parent.pop(key)
        path.write_text(json.dumps(results))
        parent[key] = value
        try:
            run = kg.load_run(path.parent)
        except kg.InputError as error:
            messages[key] = str(error)
        else:
            assert str(run.path) in repr(run)
            assert "Learning curve" in run._repr_html_() or run.curve.is_empty()
    for key in ("epochs", "test", "metrics", "split"):
        assert "metrics.json is corrupt" in messages[key]


def test_embedding_run_of_format_1_gives_its_recorded_outputs():
    run = kg.load_run(STORED_DIRECTORY / "embeddings-1")
    assert (run.settings.model, run.settings.dim, len(run.curve)) == ("transr", 4, 12)
    assert (len(run.kb.train), len(run.kb.valid), len(run.kb.test)) == (10, 1, 1)
    tails = run.predict("Vienne", "capital_of", top=2)
    assert tails.drop("name", "score").rows() == [("Austria", True, "train"), ("Switzerland", False, None)]
    assert tails["score"].to_list() == pytest.approx([-6.47956, -6.69417], abs=1e-4)
    self_loop = np.array([[run.kb.entity_index("Austria"), run.kb.relation_index("borders")]])[:, [0, 1, 0]]
    assert run.score_rows(self_loop, backward=True)[0] == pytest.approx(-5.17646, abs=1e-4)
    heads = run.predict(None, "borders", "Austria")
    assert set(heads["id"]) == set(run.kb.entities["id"]) - {"Austria"}  # train has no self-loop
    assert run.evaluate().metrics == run.metrics
    assert run.metrics["mrr"] == 0.5


def test_qa_run_of_format_1_gives_its_recorded_outputs():
    run = kg.load_run(STORED_DIRECTORY / "qa-1")
    assert (run.settings.scorer, run.settings.dim, len(run.curve)) == ("reader", 8, 12)
    assert run.ask("What is the capital of Peru?").reasoning == "Peru -[capital]-> Lima"
    assert run.ask("Lima of Atlantis", topic="Lima").confidence == pytest.approx(0.89989, abs=1e-4)
    assert run.evaluate().metrics == run.metrics == {"hits_at_1": 1, "f1": 1}


def test_qg_run_of_format_1_gives_its_recorded_outputs():
    run = kg.load_run(STORED_DIRECTORY / "qg-1")
    assert (run.settings.model, run.settings.vectors, len(run.curve)) == ("gt-consensus", "random", 40)
    assert run.generate(topics="Lima").row(0)[:4] == (
        "Which country is ruled from Lima?",
        "Lima",
        ["^capital"],
        ["Peru"],
    )
    assert run.evaluate("train", beam=1).predictions["question"][-1] == "Which country is ruled from Accra?"
    assert run.evaluate().metrics == run.metrics


def test_study_of_format_1_gives_its_recorded_outputs():
    study = kg.load_run(STORED_DIRECTORY / "study-1")
    assert study.results["dim", "seed"].rows() == [(2, 0), (2, 1), (4, 0), (4, 1)]
    assert study.summary["mean"].to_list() == pytest.approx([0.13244, 0.12479], abs=1e-5)
    assert study.summary["p"][1] == pytest.approx(0.50125, abs=1e-5)
    assert kg.load_run(study.path / study.results["run"][0]).evaluate().metrics["mrr"] == study.results["mrr"][0]
    assert "no detectable difference" in study._repr_html_()


def test_interrupted_training_resumes_from_its_checkpoint(tmp_path):
    shutil.copytree(STORED_DIRECTORY / "stopped-1", tmp_path, dirs_exist_ok=True)
    saved_history = json.loads((tmp_path / "run/checkpoints/3/state.json").read_text())["curve"]
    run = kg.train(out=tmp_path / "run", resume=True)
    assert len(run.curve) == 6
    assert run.curve["seconds"].to_list()[:3] == [record["seconds"] for record in saved_history]


def test_run_split_by_row_resumes_with_its_data_and_rejects_other_data(tmp_path):
    shutil.copytree(STORED_DIRECTORY / "stopped-1", tmp_path, dirs_exist_ok=True)
    stored_kb = kg.load(tmp_path / "run")
    data = stored_kb.unsplit()
    assert data.split(seed=0).fingerprint != stored_kb.fingerprint
    with pytest.raises(kg.InputError, match="on other triples"):
        kg.train("nations", out=tmp_path / "run", resume=True)
    assert kg.train(data, out=tmp_path / "run", resume=True).kb.fingerprint == stored_kb.fingerprint


def test_interrupted_question_generation_resumes(tmp_path):
    shutil.copytree(STORED_DIRECTORY / "stopped-1", tmp_path, dirs_exist_ok=True)
    partial_content = (tmp_path / "questions.jsonl.partial").read_bytes()
    kg.load_run(STORED_DIRECTORY / "qg-1").generate_to(tmp_path / "questions.jsonl", resume=True)
    assert (tmp_path / "questions.jsonl").read_bytes() == partial_content != b""
