"""Named datasets are downloaded from a local server, verified and extracted once."""

import hashlib
import io
import random
import socket
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from tqdm import tqdm

from embeddings.utils.errors import InputError
from kg_pipeline.io import downloads
from kg_pipeline.kb import load
from kg_pipeline.kb.datasets import DATASET_ARCHIVES

ARCHIVE_NAME = "SimpleQuestions_v2.tgz"
MEMBERS = {
    "SimpleQuestions_v2/README.txt": "not extracted",
    "SimpleQuestions_v2/freebase-subsets/freebase-FB5M.txt": "not extracted",
    "SimpleQuestions_v2/freebase-subsets/freebase-FB2M.txt": "@m/0a\t@a/b/c\t@m/0b @m/0c\n",
    "train.txt": "01\tr\t02\n",
    "valid.txt": "02\tr\t01\n",
    "test.txt": "01\tr\t01\n",
}


@pytest.fixture
def archive_path(tmp_path):
    with tarfile.open(tmp_path / ARCHIVE_NAME, "w:gz") as tar:
        for name, text in MEMBERS.items():
            content = text.replace("@", "www.freebase.com/").encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return tmp_path / ARCHIVE_NAME


@pytest.fixture
def server_url(archive_path):
    handler = partial(SimpleHTTPRequestHandler, directory=archive_path.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{ARCHIVE_NAME}"
        server.shutdown()


@pytest.fixture
def offline_url():
    with socket.socket() as reserved_socket:  # bound but not listening, so connections are refused
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/{ARCHIVE_NAME}"


@pytest.fixture
def set_mirrors(archive_path, cache_directory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sha256 = hashlib.sha256(archive_path.read_bytes()).hexdigest()

    def set_urls(name, *urls):
        monkeypatch.setitem(DATASET_ARCHIVES, name, replace(DATASET_ARCHIVES[name], urls=urls, sha256=sha256))

    return set_urls


def test_load_falls_back_to_mirror_and_reuses_extracted_member(
    set_mirrors, server_url, offline_url, cache_directory, get_labeled_triples
):
    set_mirrors("fb2m", offline_url, server_url)
    kb = load("FB2M")
    assert (kb.name, get_labeled_triples(kb)) == ("fb2m", {("/m/0a", "/a/b/c", "/m/0b"), ("/m/0a", "/a/b/c", "/m/0c")})
    assert [path.name for path in cache_directory.glob("datasets/*/*")] == ["freebase-FB2M.txt"]
    set_mirrors("fb2m", offline_url)
    (cache_directory / "downloads" / ARCHIVE_NAME).unlink()
    assert load("fb2m").fingerprint == kb.fingerprint


def test_load_extracts_all_splits(set_mirrors, server_url, get_labeled_triples):
    set_mirrors("wn18rr", server_url)
    assert get_labeled_triples(load("wn18rr"), "valid") == {("02", "r", "01")}


def test_load_extracts_truncated_file_again(set_mirrors, server_url, cache_directory):
    set_mirrors("wn18rr", server_url)
    expected = load("wn18rr").fingerprint
    (cache_directory / "datasets" / "wn18rr" / "valid.txt").write_text("")
    assert load("wn18rr").fingerprint == expected


def test_download_error_explains_manual_download(set_mirrors, offline_url, archive_path, cache_directory):
    set_mirrors("fb2m", offline_url)
    download_path = cache_directory / "downloads" / ARCHIVE_NAME
    with pytest.raises(InputError) as error:
        load("fb2m")
    assert f"Fetch {offline_url}" in str(error.value)
    assert f"save it as {download_path}" in str(error.value)
    download_path.write_bytes(b"truncated")
    with pytest.raises(InputError, match="cached copy has the wrong checksum"):
        load("fb2m")
    archive_path.replace(download_path)
    assert len(load("fb2m").triples) == 2


def test_dropped_connection_leaves_no_file(set_mirrors, server_url, cache_directory, monkeypatch):
    monkeypatch.setattr(
        SimpleHTTPRequestHandler, "copyfile", lambda _, source, destination: destination.write(source.read(100))
    )
    set_mirrors("fb2m", server_url)
    with pytest.raises(InputError, match="ChunkedEncodingError"):
        load("fb2m")
    assert not any((cache_directory / "downloads").iterdir())


def test_truncated_download_leaves_no_file(set_mirrors, server_url, archive_path, cache_directory):
    set_mirrors("fb2m", server_url)
    archive_path.write_bytes(archive_path.read_bytes()[:-10])
    with pytest.raises(InputError, match="wrong checksum"):
        load("fb2m")
    assert [path for path in cache_directory.rglob("*") if path.is_file()] == []


def test_load_rejects_archive_without_member(set_mirrors, server_url, cache_directory, monkeypatch):
    set_mirrors("wn18rr", server_url)
    monkeypatch.setitem(DATASET_ARCHIVES, "wn18rr", replace(DATASET_ARCHIVES["wn18rr"], members=("absent.txt",)))
    with pytest.raises(InputError, match=r"does not contain absent\.txt"):
        load("wn18rr")
    assert not any(cache_directory.glob("datasets/*"))


def test_load_extracts_into_relative_cache_directory(set_mirrors, server_url, tmp_path, monkeypatch):
    set_mirrors("wn18rr", server_url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KG_PIPELINE_CACHE", "relative")
    assert len(load("wn18rr").triples) == 3
    assert (tmp_path / "relative/datasets/wn18rr/train.txt").is_file()


def test_extraction_reports_progress_and_stops_after_last_member(cache_directory, monkeypatch):
    member_bytes = 200_000
    rng = random.Random(0)
    contents = {name: rng.randbytes(member_bytes) for name in ("before.txt", "train.txt", "after.txt")}
    archive_path = cache_directory / "downloads" / ARCHIVE_NAME
    archive_path.parent.mkdir(parents=True)
    with tarfile.open(archive_path, "w:gz") as tar:
        for name, content in contents.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = member_bytes
            tar.addfile(member, io.BytesIO(content))
    bar = tqdm(file=io.StringIO())

    def create_progress_bar(description, total, unit):
        bar.total = total
        return bar

    monkeypatch.setattr(downloads, "create_progress_bar", create_progress_bar)
    sha256 = hashlib.sha256(archive_path.read_bytes()).hexdigest()
    path = downloads.fetch_dataset("toy", downloads.RemoteArchive((ARCHIVE_NAME,), sha256, ("train.txt",)))
    assert path.read_bytes() == contents["train.txt"]
    assert 2 * member_bytes < bar.n < 3 * member_bytes < bar.total
