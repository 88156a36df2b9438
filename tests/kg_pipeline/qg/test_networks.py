from pathlib import Path

import numpy as np
import pytest
import torch

import kg_pipeline as kg
from embeddings.relation_ids import to_directed_relation
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.graph_vectors import build_random_vectors
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.data.vocabulary import BOS_ID, PAD_ID, Vocabulary
from kg_pipeline.qg.generation.neural_model import NeuralModel
from kg_pipeline.qg.models.networks import NETWORKS
from kg_pipeline.qg.models.spec import NetworkSpec
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.text_models.pretrained import PretrainedT5

TRIPLES = [("Ann", "works_for", "Bob Roe"), ("Bob Roe", "home", "Far Far Away"), ("Ann", "home", "Rome")]
TEMPLATES = [("who", "is", "<e>", "works", "roe"), ("where", "is", "<e>", "far", "away", "odd"), ("home", "of", "<e>")]
OVERFITTING_SETTINGS = {"learning_rate": 0.02, "dropout": 0.0, "hiding": 0.0}


@pytest.fixture(params=NETWORKS)
def network_settings(request, tiny_t5_path):
    if request.param == "gt-t5":
        return {"model": "gt-t5", "decoder": tiny_t5_path, "mixed_precision": False}
    return {"model": request.param}


def build_model(model, vector_seed=0, **overrides):
    defaults = {"model": model, "hidden": 16, "word_dim": 8, "graph_dim": 8, "encoder": "none", "vectors": "random"}
    settings = QGSettings.resolve(defaults | overrides)
    t5 = PretrainedT5.from_pretrained(settings.decoder) if settings.decoder else None
    if t5:
        vocabulary = SubwordTokenizer(t5.tokenizer).build_vocabulary([("who", "is", "x")], 10)
    else:
        vocabulary = Vocabulary.from_corpus([("who", "where", "is", "home", "of")], [("works", "works")], 10)
    kb = kg.load(TRIPLES)
    vectors = build_random_vectors(kb, None, vector_seed)
    neural_model = NeuralModel(NetworkSpec(settings, vocabulary, kb.num_relations, vectors, t5=t5))
    neural_model.network.eval()
    return neural_model


def encode_examples(model, example_indices=(0, 1, 2), graph=TRIPLES):
    """Return the memory and the targets of some of `TRIPLES`, whose neighbors come from `graph`."""
    kb = kg.load(graph)
    directed_triples = [
        (kb.entity_index(head), to_directed_relation(kb.relation_index(relation)), kb.entity_index(tail))
        for head, relation, tail in TRIPLES
    ]
    triples = NamedTriples.from_graph(kb, np.array(directed_triples))
    features = model.build_features(triples, GraphContext(kb, training_kb=kg.load(TRIPLES)))
    batch = features.build_batch(np.array(example_indices))
    targets = features.build_targets(batch, [features.encode_template(TEMPLATES[index]) for index in example_indices])
    return model.network.encode(batch), targets


def compute_log_likelihoods(model, **options):
    return model.network.decoder.compute_log_likelihoods(*encode_examples(model, **options))


def test_decode_step_matches_teacher_forcing(network_settings):
    model = build_model(**network_settings)
    decoder = model.network.decoder
    memory, targets = encode_examples(model)
    log_likelihoods = decoder.compute_log_likelihoods(memory, targets)
    state = decoder.init_state(memory)
    previous_ids = torch.full((3,), BOS_ID)
    for target_ids, expected in zip(targets.T, log_likelihoods.T, strict=True):
        with torch.no_grad():
            probabilities, state = decoder.decode_step(memory, state, previous_ids)
        assert probabilities.sum(1).tolist() == pytest.approx([1] * 3, abs=1e-5)
        is_token = target_ids != PAD_ID
        actual = probabilities[range(3), target_ids].log()
        assert actual[is_token].tolist() == pytest.approx(expected[is_token].tolist(), abs=1e-4)
        previous_ids = target_ids


def test_log_likelihood_is_independent_of_batch(network_settings):
    model = build_model(**network_settings)
    unbatched = compute_log_likelihoods(model, example_indices=[2]).sum().item()
    assert unbatched == pytest.approx(compute_log_likelihoods(model)[2].sum().item(), abs=1e-4)


def test_network_fits_training_templates(network_settings, train_tiny_model):
    run = train_tiny_model(**network_settings, **OVERFITTING_SETTINGS, epochs=25)
    predictions = run.evaluate("train").predictions.filter(relation="^home")
    assert predictions["question"].to_list() == predictions["reference"].to_list()
    assert run.metrics["rouge_l"] > 0.8


def test_bfloat16_log_likelihood_is_close_to_float32(network_settings):
    model = build_model(**network_settings)
    with torch.autocast("cpu", torch.bfloat16):
        log_likelihoods = compute_log_likelihoods(model)
    assert log_likelihoods.sum().item() == pytest.approx(compute_log_likelihoods(model).sum().item(), rel=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("use_optional_inputs", [False, True])
def test_cuda_run_resumes_and_generates_like_cpu(
    network_settings, use_optional_inputs, train_tiny_model, tiny_bert_path, embedding_run, monkeypatch
):
    settings = network_settings | OVERFITTING_SETTINGS | {"epochs": 20, "device": "cuda"}
    if use_optional_inputs:
        settings |= {"embeddings": embedding_run, "mixed_precision": True}
        if "decoder" not in settings:
            Path("glove.txt").write_text(f"who{' 1' * 16}\n")
            settings["word_vectors"] = "glove.txt"
        if settings["model"] in ("gt-consensus", "gt-kbqg"):
            settings["encoder"] = tiny_bert_path
    save_checkpoint = RunDirectory.save_checkpoint

    def save_checkpoint_and_interrupt(*arguments, **options):
        save_checkpoint(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunDirectory, "save_checkpoint", save_checkpoint_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            train_tiny_model(out="run", **settings)
    gpu_run = kg.train_qg(out="run", resume=True)
    cpu_run = kg.QGRun("run")
    assert gpu_run.metrics["rouge_l"] > 0.7
    for search in ({"search": "likeliest", "beam": 1}, {"search": "beam"}, {"search": "consensus"}):
        gpu_questions = gpu_run.evaluate("train", **search).predictions["question"]
        cpu_questions = cpu_run.evaluate("train", **search).predictions["question"]
        assert (gpu_questions == cpu_questions).mean() > 0.9  # rounding breaks near ties between templates
    assert gpu_run.generate(relations="home", num=1).equals(cpu_run.generate(relations="home", num=1))


def compute_first_example_difference(first_model, second_model, second_graph=TRIPLES):
    difference = compute_log_likelihoods(first_model) - compute_log_likelihoods(second_model, graph=second_graph)
    return difference[0].abs().max().item()


def test_gt_kbqg_depends_on_neighbors_unless_disabled():
    extended_graph = [*TRIPLES, ("Rome", "home", "Bob Roe")]  # adds a neighbor to the first triple's answer
    model = build_model("gt-kbqg")
    assert compute_first_example_difference(model, model, extended_graph) > 1e-4
    model = build_model("gt-kbqg", neighbours=0)
    assert compute_first_example_difference(model, model, extended_graph) <= 1e-4


def test_gt_kbqg_depends_on_vectors_unless_graph_encoder_is_disabled():
    models = [build_model("gt-kbqg", vector_seed) for vector_seed in (0, 1)]
    assert compute_first_example_difference(*models) > 1e-4
    models = [build_model("gt-kbqg", vector_seed, graph_encoder=False) for vector_seed in (0, 1)]
    assert compute_first_example_difference(*models) <= 1e-4


def test_trained_gt_kbqg_distinguishes_homonyms_by_neighbors_or_vectors():
    """Singers and players have the same name and alternating ids, so no other feature separates them."""
    entities = [f"E{index:02}" for index in range(24)]
    birth_triples = [(entity, "born", "Rome") for entity in entities]
    neighbor_triples = []
    questions = []
    for index, entity in enumerate(entities):
        verb, noun = ("sings", "singer") if index % 2 else ("plays", "player")
        neighbor_triples.append((entity, verb, "Jazz"))
        text = f"{noun} Sam was born where?"
        questions.append({"question": text, "topic": entity, "path": "born", "answers": "Rome"})

    def compute_accuracy(triples, **overrides):
        data = {"valid": questions, "test": questions, "names": dict.fromkeys(entities, "Sam")}
        sizes = {"hidden": 32, "word_dim": 16, "graph_dim": 16, "blocks": 1, "epochs": 60, "batch_size": 24}
        settings = sizes | OVERFITTING_SETTINGS | overrides
        run = kg.train_qg(questions, triples, model="gt-kbqg", encoder="none", threads=1, **data, **settings)
        return run.results["test"]["variety"]["model"]["near_identical"]

    assert compute_accuracy(birth_triples + neighbor_triples) > 0.8
    assert compute_accuracy(birth_triples, embeddings="random", neighbours=0) > 0.8
    assert compute_accuracy(birth_triples + neighbor_triples, neighbours=0) == 0.5


def test_graph_attention_has_gradients_without_neighbors():
    model = build_model("gt-kbqg", neighbours=0)
    compute_log_likelihoods(model).sum().backward()
    for block in model.network.graph_encoder.blocks:
        assert block.attention.lin_query.weight.grad.abs().max() > 1e-6
