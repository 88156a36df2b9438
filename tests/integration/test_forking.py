"""In a forked process, the library works or raises at once with the remedy. It never deadlocks."""

import multiprocessing
import subprocess
import sys
from operator import attrgetter, methodcaller
from pathlib import Path

import pytest

import kg_pipeline as kg

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="fork is unavailable or unsafe"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning"),
]

RELEASE_DIRECTORY = Path(__file__).parents[1] / "stored" / "release-0.2.0"
RUN_DIRECTORY = RELEASE_DIRECTORY / "embeddings" / "transe"
QUESTION = "who is the boss of p3"
TIMEOUT_SECONDS = 60
REMEDY = r"forked after .* multiprocessing\.get_context\('spawn'\)"
FUNCTION_NAMES = [name for name in kg.__all__ if name.islower()]
CALLS = [
    ("embeddings", methodcaller("predict", "p1", "boss")),
    ("embeddings", methodcaller("similar", "p1")),
    ("embeddings", methodcaller("evaluate")),
    ("embeddings", methodcaller("_repr_html_")),
    ("embeddings", attrgetter("curve")),
    ("kb", methodcaller("search", "p1")),
    ("kb", methodcaller("paths", "p1", "p4")),
    ("kb", methodcaller("open", RUN_DIRECTORY / "graph")),
    ("qa", methodcaller("ask", QUESTION)),
    ("qg", methodcaller("generate", topics="p1")),
    ("qa_evaluation", attrgetter("metrics")),
    ("qg_evaluation", methodcaller("_repr_html_")),
    ("study", methodcaller("compare", "qa")),
    ("subgraph", methodcaller("to_frame")),
    ("answer", methodcaller("subgraph")),
]

inherited_objects = {}


def call_inherited(name, function):
    return function(inherited_objects[name])


def call_in_worker(pool, function, *arguments):
    return pool.apply_async(function, arguments).get(TIMEOUT_SECONDS)


def score_train_triples(run):
    return run.score_rows(run.kb.train).tolist(), run.entity_vectors.tolist(), run.metrics


def list_edges(kb):
    return list(kb.graph.edges)


@pytest.fixture(scope="module")
def pool():
    run = kg.load_run(RUN_DIRECTORY)
    qa_run = kg.load_run(RELEASE_DIRECTORY / "qa/reader")
    inherited_objects.update(
        embeddings=run,
        kb=run.kb,
        qa=qa_run,
        qg=kg.load_run(RELEASE_DIRECTORY / "qg/template"),
        qa_evaluation=qa_run.evaluate(),
        qg_evaluation=kg.load_run(RELEASE_DIRECTORY / "qg/template").evaluate(),
        study=kg.load_run(RELEASE_DIRECTORY / "study"),
        subgraph=run.kb.subgraph("p1"),
        answer=qa_run.ask(QUESTION),
    )
    list_edges(run.kb)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield pool
    inherited_objects.clear()


@pytest.mark.parametrize(("name", "function"), CALLS)
def test_inherited_or_unpickled_object_raises_with_remedy(pool, name, function):
    with pytest.raises(kg.InputError, match=REMEDY):
        call_in_worker(pool, call_inherited, name, function)
    with pytest.raises(kg.InputError, match=REMEDY):
        call_in_worker(pool, function, inherited_objects[name])


def test_bound_method_raises_with_remedy(pool):
    with pytest.raises(kg.InputError, match=rf"EmbeddingRun\.predict .*{REMEDY}"):
        call_in_worker(pool, inherited_objects["embeddings"].predict, "p1", "boss")


@pytest.mark.parametrize(
    ("name", "function", "expected_name"),
    [
        ("kb", methodcaller("entity_index", "p1"), "KnowledgeBase.entity_index"),
        ("kb", methodcaller("open", RUN_DIRECTORY / "graph"), "KnowledgeBase.open"),
        ("embeddings", attrgetter("curve"), "EmbeddingRun.curve"),
    ],
)
def test_error_names_the_public_class_of_an_inherited_member(pool, name, function, expected_name):
    with pytest.raises(kg.InputError, match=f"^{expected_name} cannot run"):
        call_in_worker(pool, call_inherited, name, function)


@pytest.mark.parametrize("name", [*FUNCTION_NAMES, "EmbeddingRun", "QARun", "QGRun"])
def test_function_or_constructor_raises_with_remedy(pool, name):
    with pytest.raises(kg.InputError, match=REMEDY):
        call_in_worker(pool, getattr(kg, name), RUN_DIRECTORY)


def test_unpickling_alone_does_not_raise(pool):
    objects = [*inherited_objects.values(), inherited_objects["qa"].with_graph([("ann", "boss", "bob")])]
    assert call_in_worker(pool, len, objects) == len(objects)


@pytest.mark.parametrize(("name", "function"), [("embeddings", score_train_triples), ("kb", list_edges)])
def test_inherited_arrays_and_graph_view_work(pool, name, function):
    assert call_in_worker(pool, call_inherited, name, function) == function(inherited_objects[name])


def test_unpickled_graph_view_works(pool):
    graph = inherited_objects["kb"].graph
    assert call_in_worker(pool, methodcaller("number_of_edges", "p1", "town1"), graph) == 1


def test_forked_data_loader_reads_inherited_triples():
    from torch.utils.data import DataLoader

    triples = kg.load_run(RUN_DIRECTORY).kb.train.copy()
    loader = DataLoader(triples, len(triples), num_workers=1, multiprocessing_context="fork", timeout=TIMEOUT_SECONDS)
    assert [batch.tolist() for batch in loader] == [triples.tolist()]


FRESH_INTERPRETER_SCRIPT = """
import multiprocessing, sys
import polars as pl

def run_prediction(uses_polars_first):
    if uses_polars_first:
        use_polars()
    import kg_pipeline as kg
    try:
        return len(kg.load_run(sys.argv[1]).predict("p1", "boss", top=3))
    except kg.InputError as error:
        return "raised" if "spawn" in str(error) else error

def use_polars():
    pl.DataFrame({"value": range(1000)}).group_by("value").len().sort("value")

def print_prediction(start_method, uses_polars_first=False):
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        print(pool.apply_async(run_prediction, [uses_polars_first]).get(60))

if __name__ == "__main__":
    print_prediction("fork", uses_polars_first=True)
    import kg_pipeline as kg
    kg.load_run, kg.EmbeddingRun
    print_prediction("fork")
    use_polars()
    print_prediction("fork")
    print_prediction("forkserver")
    print(run_prediction(False))
"""


def test_guard_raises_only_in_fork_after_polars_use(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(FRESH_INTERPRETER_SCRIPT)
    output = subprocess.check_output([sys.executable, script, RUN_DIRECTORY], text=True, timeout=5 * TIMEOUT_SECONDS)
    assert output.split() == ["3", "3", "raised", "3", "3"]
