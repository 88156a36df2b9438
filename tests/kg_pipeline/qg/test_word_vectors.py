import gzip
from pathlib import Path

import numpy as np
import pytest

import kg_pipeline as kg
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.qg.data.word_vectors import load_word_vectors


def encode_word2vec_binary(vectors):
    entries = [word.encode() + b" " + np.array(vector, "<f4").tobytes() + b"\n" for word, vector in vectors.items()]
    return f"{len(vectors)} 2\n".encode() + b"".join(entries)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("glove.txt", b"Who 9 9\nwho 1 2\nzebra 0 0\nwho else 7 7\nBoss 3 4\n"),
        ("word2vec.vec.gz", gzip.compress(b"2 2\r\nwho 1 2 \r\nboss 3 4 \r\n", mtime=0)),
        ("word2vec.bin", encode_word2vec_binary({"who": [1, 2], "Who": [9, 9], "zebra": [0, 0], "Boss": [3, 4]})),
    ],
)
def test_load_word_vectors_reads_each_format(file_name, content):
    Path(file_name).write_bytes(content)
    assert load_word_vectors(file_name, ["who", "2", "boss"]).tolist() == [[1, 2], [0, 0], [3, 4]]


def test_train_qg_initializes_token_embedding_from_word_vectors(train_tiny_model):
    Path("glove.txt").write_text("who 1 2 3\nboss 1 2 3\n")
    run = train_tiny_model(word_vectors="glove.txt", learning_rate=1e-9)
    embedding = load_arrays(run.path / "weights.safetensors")["decoder.words.weight"]
    is_proportional = np.isclose(embedding / embedding[:, :1].clip(1e-9), [1, 2, 3], atol=1e-3).all(1)
    assert is_proportional.sum() == 2


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("ragged.txt", b"who 1 2\nboss 1\n", "line 2: expected a word and 2 numbers"),
        ("truncated.bin", encode_word2vec_binary({"who": [1, 2]})[:-4], "not a complete word2vec"),
    ],
)
def test_train_qg_rejects_malformed_word_vectors_before_creating_run(train_tiny_model, file_name, content, message):
    Path(file_name).write_bytes(content)
    with pytest.raises(kg.InputError, match=message):
        train_tiny_model(out="run", word_vectors=file_name)
    assert not Path("run").exists()
