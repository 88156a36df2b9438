"""Store a tiny run of every model, and the outputs that the installed version computes from it.

Run once per release, with that release importable:

    PYTHONPATH=tests/integration python tests/stored/generate.py NEW_DIRECTORY

All paths are relative to NEW_DIRECTORY, so that none of the generating machine is stored.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import test_stored_runs as stored
import torch
from transformers import BertConfig, BertModel, BertTokenizer, T5Config, T5ForConditionalGeneration, T5Tokenizer

import kg_pipeline as kg
from kg_pipeline.runs.run_directory import RunDirectory

GRAPH = "inputs/graph"
TEXT_INPUTS = {"questions": "inputs/questions", "kb": GRAPH, "threads": 1, "learning_rate": 0.02}
QG_SIZES = {"hidden": 16, "word_dim": 8, "graph_dim": 8, "blocks": 1, "heads": 2, "beam": 3, "samples": 8}
WORDS = "who is the boss of works for where home lives in x"
STUDY = """graph = "graph"
models = ["transe"]
controls = ["none"]
seeds = 2
threads = 1

[embeddings]
dim = 4
epochs = 10

[qa]
questions = "questions"
dim = 8
epochs = 4
learning_rate = 0.03

[qg]
questions = "questions"
model = "enc-dec"
hidden = 8
word_dim = 8
graph_dim = 8
epochs = 10
learning_rate = 0.05
beam = 2
round_trip = false
"""


def write_splits(directory, suffix, lines, held_out_indices):
    Path(directory).mkdir(parents=True)
    splits = {"train": [], "valid": [], "test": []}
    for index, line in enumerate(lines):
        splits[held_out_indices.get(index, "train")].append(line + "\n")
    for split, split_lines in splits.items():
        Path(directory, split + suffix).write_text("".join(split_lines))


def write_inputs():
    triples = [(f"p{index}", "boss", f"p{(index + 1) % 12}") for index in range(12)]
    triples += [(f"p{index}", "home", f"town{index % 3}") for index in range(1, 12)]  # p0's home must be predicted
    held_out_indices = dict.fromkeys([2, 8, 16], "valid") | dict.fromkeys([5, 10, 18, 20], "test")
    write_splits(GRAPH, ".tsv", map("\t".join, triples), held_out_indices)

    rows = []
    for head, relation, tail in triples:
        if relation == "boss":
            rows.append((f"who is the boss of {head}", head, "boss", tail))
            rows.append((f"who works for {tail}", tail, "^boss", head))
        else:
            employee = f"p{int(head[1:]) - 1}"
            rows.append((f"where is the home of {head}", head, "home", tail))
            rows.append((f"where is the home of the boss of {employee}", employee, "boss|home", tail))
    lines = [json.dumps(dict(zip(("question", "topic", "path", "answers"), row, strict=True))) for row in rows]
    held_out_indices = dict.fromkeys(range(1, 46, 7), "valid") | dict.fromkeys(range(4, 46, 7), "test")
    write_splits("inputs/questions", ".jsonl", lines, held_out_indices)
    Path("inputs/study.toml").write_text(STUDY)


def write_pretrained_models():
    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained("bert")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=128, **sizes)).save_pretrained("bert")
    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS.split()), *"ptown0123456789X?"]
    T5Tokenizer([(piece, -1.0) for piece in pieces], extra_ids=0).save_pretrained("t5")
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    T5ForConditionalGeneration(T5Config(vocab_size=len(pieces), **sizes)).save_pretrained("t5")


def write_outputs(name, outputs):
    path = Path("outputs", f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(outputs) + "\n")


def train_embeddings():
    for name in (*stored.EMBEDDING_MODELS, *stored.CONSTRAINED_MODELS):
        model, _, preset = name.partition("-")
        run = kg.train(GRAPH, model, preset=preset or None, dim=4, epochs=10, threads=1, out=f"embeddings/{name}")
        export_directory = run.export(f"pykeen/{name}", "pykeen")
        write_outputs(f"pykeen/{name}", stored.compute_pykeen_outputs(export_directory))


def train_qa_scorers():
    overrides = {"reader": {"embeddings": "embeddings/transe"}, "transformer": {"encoder": "bert"}}
    for scorer in stored.QA_SCORERS:
        kg.train_qa(**TEXT_INPUTS, **overrides.get(scorer, {}), scorer=scorer, dim=8, epochs=12, out=f"qa/{scorer}")


def train_qg_models():
    overrides = {
        "gt-consensus": {"encoder": "bert", "embeddings": "embeddings/transe"},
        "gt-kbqg": {"encoder": "bert", "embeddings": "random"},
        "gt-t5": {"decoder": "t5", "mixed_precision": False},
        "enc-dec": {"embeddings": "embeddings/transh"},
        "zero-shot": {"embeddings": "embeddings/transr"},
    }
    for model in (*stored.QG_NETWORKS, "template", "words"):
        kg.train_qg(**TEXT_INPUTS, **QG_SIZES, **overrides.get(model, {}), model=model, epochs=20, out=f"qg/{model}")


def train_interrupted_run(name, train, **settings):
    save_checkpoint = RunDirectory.save_checkpoint

    def interrupt_third_epoch(run_directory, history, *arguments):
        if len(history) == 3:
            raise KeyboardInterrupt
        save_checkpoint(run_directory, history, *arguments)

    with patch.object(RunDirectory, "save_checkpoint", interrupt_third_epoch), suppress(KeyboardInterrupt):
        train(**TEXT_INPUTS, **settings, epochs=4, out=name)
    resumed = train(out=shutil.copytree(name, "resumed"), resume=True)
    write_outputs(name, {"losses": resumed.curve["loss"].to_list()})
    shutil.rmtree("resumed")


def generate_release(output_directory):
    output_directory.mkdir()
    os.chdir(output_directory)
    write_inputs()
    write_pretrained_models()
    train_embeddings()
    train_qa_scorers()
    train_qg_models()
    train_interrupted_run("interrupted/qa", kg.train_qa, dim=8, embeddings="embeddings/transe")
    train_interrupted_run("interrupted/qg", kg.train_qg, **QG_SIZES, model="copynet")
    shutil.rmtree("bert")
    shutil.rmtree("t5")
    for name in stored.RUN_NAMES:
        write_outputs(name, stored.compute_run_outputs(name))
    write_outputs("study", stored.compute_study_outputs(kg.ablate("inputs/study.toml", out="study", workers=1)))
    for path in [*Path().rglob(".lock"), *Path().rglob("log.txt")]:  # Logs contain absolute paths.
        path.unlink()


if __name__ == "__main__":
    generate_release(Path(sys.argv[1]))
