import logging
import shutil
import subprocess
import warnings
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist

import kg_pipeline as kg
from embeddings.interactions import get_translational_model_names

SAMPLE_DIRECTORY = Path(__file__).parents[3] / "data" / "sample"
SPECIAL_NAMES = {"a": r"$\frac{ & $5 <b>", "b": "_北京", "c": "long\x00\n" + "name " * 30}
CHAIN_TRIPLES = [("a", "$r_$", "b"), ("b", "$r_$", "c"), ("c", "loop", "c")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return kg.train(
        SAMPLE_DIRECTORY, names=SAMPLE_DIRECTORY / "names.tsv", dim=64, threads=1, out=tmp_path_factory.mktemp("sample")
    )


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    return kg.train(CHAIN_TRIPLES, names=SPECIAL_NAMES, dim=4, epochs=3, out=tmp_path_factory.mktemp("tiny"))


def test_map_shows_the_principal_components_of_normalized_vectors(run):
    frame = run.map().frame
    vectors = np.array([run.vector(entity) for entity in frame["id"]], float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    left_singular_vectors, singular_values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    assert len(frame) == run.kb.num_entities
    assert np.abs(frame.select("x", "y").to_numpy()) == pytest.approx(
        np.abs(left_singular_vectors * singular_values)[:, :2], abs=1e-3
    )


def test_tsne_keeps_types_together(run):
    frame = run.map("tsne", colour="instance_of", sample=120).frame
    points = frame.select("x", "y").to_numpy()
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (frame["group"] == frame["group"][nearest]).mean() > 0.8


def test_map_takes_types_from_a_relation_or_a_mapping(run):
    entities = ["Paris", "Marie Curie", "Danube"]
    by_relation = run.map(colour="instance_of", entities=entities).frame
    assert dict(by_relation.select("name", "group").rows()) == dict(
        zip(entities, ["City", "Person", "River"], strict=True)
    )
    plot = run.map(colour={"Paris": 1, "Marie Curie": "_b", "Spain": 1}, entities=entities)
    assert [text.get_text() for text in plot.figure.axes[0].get_legend().texts] == ["1 (1)", "_b (1)", "no type (1)"]


def test_map_sample_is_seeded_captioned_and_includes_the_hubs(run):
    first, repeated, other_seed = [run.map(sample=40, labels=5, seed=seed) for seed in (1, 1, 2)]
    assert first.frame.equals(repeated.frame)
    assert set(first.frame["id"]) != set(other_seed.frame["id"])
    assert f"40 of {run.kb.num_entities} entities" in first.figure.get_supxlabel()
    assert first.frame["degree"][:5].to_list() == sorted(np.bincount(run.kb.triples[:, ::2].ravel()))[:-6:-1]


@pytest.mark.parametrize("build_plot", [lambda run: run.map(labels=60), lambda run: run.translations("capital")])
def test_labels_do_not_overlap(run, build_plot):
    plot = build_plot(run)
    assert plot._repr_png_()[0].startswith(b"\x89PNG")
    boxes = [label.get_window_extent() for label in plot.figure.axes[0].texts]
    assert len(boxes) >= 30
    assert not any(box.overlaps(other_box) for box, other_box in combinations(boxes, 2))


@pytest.mark.parametrize("reciprocal", [True, False])
@pytest.mark.parametrize("model", get_translational_model_names())
def test_arrow_residuals_equal_the_model_distance(model, reciprocal, tmp_path):
    """With dim=2, the projection is lossless."""
    run = kg.train("nations", model, dim=2, norm=2, epochs=3, reciprocal=reciprocal, threads=1, out=tmp_path)
    plot = run.translations("embassy", sample=8, labels=0)
    translation = np.ptp(plot.figure.axes[0].patches[-1]._posA_posB, axis=0)
    arrows = plot.frame.select(pl.col("tail_x") - pl.col("head_x"), pl.col("tail_y") - pl.col("head_y")).to_numpy()
    scores = [run.score(*triple) for triple in plot.frame.select("head", "relation", "tail").rows()]
    assert -np.linalg.norm(arrows - translation, axis=1) == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("model", ["distmult", "complex", "rotate"])
def test_non_translational_models_support_map_but_not_translations(model, tmp_path):
    run = kg.train(CHAIN_TRIPLES, model, dim=4, epochs=2, out=tmp_path)
    directions = run.entity_vectors / np.linalg.norm(run.entity_vectors, axis=1, keepdims=True)
    assert pdist(run.map().frame.sort("id").select("x", "y").to_numpy()) == pytest.approx(pdist(directions), abs=1e-5)
    with pytest.raises(kg.InputError, match="no translation"):
        run.translations("loop")


def test_map_omits_entities_without_vectors(tmp_path, caplog):
    (tmp_path / "train.tsv").write_text("a\tr\tb\nb\tr\tc\n")
    (tmp_path / "test.tsv").write_text("a\ttype\tz\nz\ttype\tz\n")
    run = kg.train(tmp_path, dim=4, epochs=2, out=tmp_path / "run")
    assert run.map(colour="type").frame.sort("id")["group"].to_list() == ["z", None, None]
    assert sorted(run.map(entities=["a", "b", "z"]).frame["id"]) == ["a", "b"]
    assert "no vector" in caplog.text


@pytest.mark.usefixtures("chinese_font")
def test_labels_are_not_parsed_and_saving_emits_no_warning(tiny_run, tmp_path, caplog):
    with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
        caplog.clear()
        for plot in (tiny_run.map("tsne", colour=SPECIAL_NAMES), tiny_run.translations("$r_$")):
            texts = set(ElementTree.parse(plot.save(tmp_path / "new" / "a.svg")).getroot().itertext())
            assert {SPECIAL_NAMES["a"], SPECIAL_NAMES["b"]} <= texts
            assert any(text.startswith(r"long\x00 name") and text.endswith("…") for text in texts)
            assert plot.save(tmp_path / "a.PDF").read_bytes().startswith(b"%PDF")
        assert tiny_run.translations("loop").frame["cosine"].to_list() == [0]
    assert not caplog.records


def test_chinese_labels_have_no_missing_glyphs(tiny_run):
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", "Noto Sans CJK SC"]):
        pytest.skip("Noto Sans CJK is not installed")
    figure = tiny_run.map().figure
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda run: run.map("umap"), "pca, tsne"),
        (lambda run: run.map(colour="loop", clusters=2), "not both"),
        (lambda run: run.map(colour=["a"]), "mapping"),
        (lambda run: run.map(colour={}), "has a type"),
        (lambda run: run.map(entities=[]), "needs 2"),
        (lambda run: run.map(entities=["a", "nobody"]), "nobody"),
        (lambda run: run.map(clusters=11), "1 to 10"),
        (lambda run: run.map("tsne", sample=10**6), "10,000"),
        (lambda run: run.translations("loop", sample=0), "sample is 0"),
        (lambda run: run.map().save("map.docx"), ".svg"),
    ],
)
def test_plots_reject_invalid_arguments(tiny_run, invalid_call, message):
    with pytest.raises(kg.InputError, match=message):
        invalid_call(tiny_run)
