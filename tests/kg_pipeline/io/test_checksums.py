import numpy as np
import pytest
import xxhash

import kg_pipeline as kg
from kg_pipeline.io.checksums import Checksums, compute_file_checksum, save_checksums

BLOCK_BYTES = 32 * 1024 * 1024


@pytest.mark.parametrize("size", [0, 1, BLOCK_BYTES, BLOCK_BYTES + 1])
def test_file_checksum_follows_documented_format(tmp_path, size):
    content = np.random.default_rng(0).bytes(size)
    (tmp_path / "file").write_bytes(content)
    digests = [xxhash.xxh3_128_digest(content[start : start + BLOCK_BYTES]) for start in range(0, size, BLOCK_BYTES)]
    assert compute_file_checksum(tmp_path / "file") == xxhash.xxh3_128_hexdigest(b"".join(digests))


def test_verify_covers_only_named_files(tmp_path):
    for name in ("encoder/config.json", "encoder-2/config.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("original")
    save_checksums(tmp_path)
    (tmp_path / "encoder-2/config.json").write_text("edited")
    (tmp_path / "added").touch()
    checksums = Checksums.from_directory(tmp_path, {})
    checksums.verify("encoder", "absent")
    with pytest.raises(kg.InputError, match=r"encoder-2/config\.json is corrupt"):
        checksums.verify("encoder-2")
    with pytest.raises(kg.InputError, match="has no checksum for it"):
        checksums.verify("added")


def test_load_detects_edited_names_of_saved_graph(tmp_path):
    triples = [("a", "r", "b")]
    kg.load(triples, names={"a": "Ann"}).save(tmp_path / "graph")
    kg.load(triples, names={"a": "Bob"}).entities.write_parquet(tmp_path / "graph/entities.parquet")
    with pytest.raises(kg.InputError, match=r"entities\.parquet is corrupt"):
        kg.load(tmp_path / "graph")
