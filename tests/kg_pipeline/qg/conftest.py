import string

import numpy as np
import pytest

import kg_pipeline as kg

TINY_SETTINGS = {"hidden": 32, "word_dim": 16, "graph_dim": 16, "encoder": "none", "threads": 1}
QUESTION_PATTERNS = {
    "works_for": ["Who is the boss of {}?", "Who is {}'s boss?", "Who is the boss of {}?"],
    "home": ["Where is the home of {}?"],
    "^home": ["Name a person who lives in {}."],
}


@pytest.fixture(autouse=True)
def _change_to_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def office_triples():
    people = []
    for initial in "ABCDEF":
        people += [f"Person {initial}{suffix}" for suffix in "uvwxy"]
    triples = [(person, "works_for", people[(index * 7 + 1) % 30]) for index, person in enumerate(people)]
    triples += [(person, "home", f"Town {index % 12}") for index, person in enumerate(people)]
    triples += [(person, "friend", people[index - 1]) for index, person in enumerate(people[:10])]
    return triples


@pytest.fixture(scope="session")
def office_kb(office_triples):
    return kg.load(office_triples)


@pytest.fixture(scope="session")
def office_questions(office_triples):
    """One question for each directed triple whose relation is in `QUESTION_PATTERNS`. `friend` has none."""
    inverse_triples = [(tail, f"^{relation}", head) for head, relation, tail in office_triples]
    questions = []
    for index, (topic, path, answer) in enumerate(office_triples + inverse_triples):
        if patterns := QUESTION_PATTERNS.get(path):
            text = patterns[index % len(patterns)].format(topic)
            questions.append({"question": text, "topic": topic, "path": path, "answers": answer})
    return questions


@pytest.fixture(scope="session")
def train_tiny_model(office_kb, office_questions):
    """Call `train_qg` on the office data, with small layers."""

    def train_model(**overrides):
        return kg.train_qg(**{"questions": office_questions, "kb": office_kb, "epochs": 2} | TINY_SETTINGS | overrides)

    return train_model


@pytest.fixture(scope="session")
def embedding_run(office_kb, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("embeddings") / "run"
    return kg.train(office_kb, dim=8, epochs=2, all_facts=True, threads=1, out=output_directory)


@pytest.fixture(scope="session")
def neural_run(train_tiny_model, embedding_run, tiny_bert_path, tmp_path_factory):
    """The default model, with graph vectors and a frozen encoder."""
    output_directory = tmp_path_factory.mktemp("neural") / "run"
    return train_tiny_model(
        embeddings=embedding_run, encoder=tiny_bert_path, epochs=16, learning_rate=0.02, out=output_directory
    )


@pytest.fixture(scope="session")
def rule_based_run(office_kb, tmp_path_factory):
    return kg.train_qg(kb=office_kb, out=tmp_path_factory.mktemp("rule_based") / "run")


@pytest.fixture(scope="session")
def tiny_t5_path(tmp_path_factory):
    """The directory of a random T5 that has a subword for each letter and for a few words."""
    from transformers import T5Config, T5ForConditionalGeneration, T5Tokenizer

    from kg_pipeline.text_models.seeding import fork_seeded_rng

    directory = tmp_path_factory.mktemp("t5")
    words = [f"\u2581{word}" for word in ("who", "is", "the", "of", "name")]
    subwords = ["<pad>", "</s>", "<unk>", *"\u2581':,X", *string.ascii_lowercase, *words]
    T5Tokenizer([(subword, -1.0) for subword in subwords], extra_ids=0).save_pretrained(directory)
    config = T5Config(vocab_size=len(subwords), d_model=32, d_kv=8, d_ff=32, num_layers=2, num_heads=2)
    with fork_seeded_rng(np.random.default_rng(0)):
        T5ForConditionalGeneration(config).save_pretrained(directory)
    return str(directory)
