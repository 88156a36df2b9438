import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes under `tmp_path`, without newline translation."""

    def write_content(content, name="triples.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture(scope="session")
def get_labeled_triples():
    """Return a function that converts a split of a graph to a set of (head, relation, tail) labels."""

    def convert_split(kb, split="triples"):
        entities = kb.entities["id"].to_list()
        relations = kb.relations["id"].to_list()
        triples = getattr(kb, split).tolist()
        return {(entities[head], relations[relation], entities[tail]) for head, relation, tail in triples}

    return convert_split


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """An empty cache directory that accepts inputs of any size."""
    monkeypatch.setenv("KG_PIPELINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("kg_pipeline.io.cache.MIN_INPUT_BYTES", 0)
    return tmp_path / "cache"
