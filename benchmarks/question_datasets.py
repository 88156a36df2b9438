"""The published question data sets, in the layout of data/README.md, as arguments of `train_qa`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kg_pipeline as kg
from kg_pipeline.questions.question import Question, QuestionSplits

Arguments = dict[str, Any]

PATH_QUESTION_FILES = {  # questions, graph
    "pq2": ("PQ-2H.txt", "2H-kb.txt"),
    "pq3": ("PQ-3H.txt", "3H-kb.txt"),
    "pql2": ("PQL-2H.txt", "PQL2-KB.txt"),
    "pql3": ("PQL-3H_more.txt", "PQL3-KB.txt"),
}


def hold_out_groups(splits: QuestionSplits, keys: list[Any], get_key: Callable[[Question], Any]) -> QuestionSplits:
    """Keep a random fifth of the groups of questions in test, and the others in train and valid.

    Args:
        splits: The questions.
        keys: The sorted keys of the groups to sample from.
        get_key: Returns a question's group.
    """
    held_out_keys = {keys[index] for index in np.random.default_rng(0).permutation(len(keys))[: len(keys) // 5]}
    filtered_splits = {}
    for split, questions in splits.items():
        is_test = split == "test"
        filtered_splits[split] = [question for question in questions if (get_key(question) in held_out_keys) == is_test]
    return filtered_splits


def get_freebase_slice(data_directory: Path) -> Arguments:
    """Return the `kb` and `names` arguments for SimpleQuestions, whose files are in `data_directory`."""
    return {"kb": data_directory / "fb2m" / "freebase-slice.txt", "names": data_directory / "fb2m" / "names.tsv"}


def _to_arguments(splits: QuestionSplits, kb: Any) -> Arguments:
    return {"questions": splits["train"], "valid": splits["valid"], "test": splits["test"], "kb": kb}


def _load_path_question(data_directory: Path, train_names: list[str], test_names: list[str]) -> Arguments:
    """Train and validate on some data sets and test on others, over the union of their graphs."""
    splits = {"train": [], "valid": [], "test": []}
    triples = []
    for name in dict.fromkeys([*train_names, *test_names]):
        question_file, graph_file = PATH_QUESTION_FILES[name]
        graph = kg.load(data_directory / "pathquestion" / graph_file).graph
        triples += [(head, relation, tail) for head, tail, relation in graph.edges(keys=True)]
        for split, questions in kg.read_questions(data_directory / "pathquestion" / question_file).items():
            if name in (test_names if split == "test" else train_names):
                splits[split] += questions
    return _to_arguments(splits, triples)


def _load_grid_world(data_directory: Path, hops: int, hold_out: bool) -> Arguments:
    """With `hold_out`, the test questions are a fifth of the move sequences, which train and valid lack."""
    directory = data_directory / "gridworld" / f"problem_16_{hops}_{hops - 2}"
    splits = kg.read_questions(directory)
    if hold_out:
        sequences = sorted({question.text for question in splits["train"]})
        splits = hold_out_groups(splits, sequences, lambda question: question.text)
    return _to_arguments(splits, directory / "graph.txt")


def _load_metaqa(data_directory: Path, hops: int) -> Arguments:
    directory = data_directory / "metaqa" / f"{hops}-hop"
    return {"questions": directory / "qa_dev.txt", "test": directory / "qa_test.txt"}


def _load_webqsp(data_directory: Path) -> Arguments:
    directory = data_directory / "webqsp" / "relation-detection"
    return {"questions": next(directory.glob("WebQSP.RE.train.*")), "test": next(directory.glob("WebQSP.RE.test.*"))}


def _load_simple_questions(data_directory: Path) -> Arguments:
    """The training questions have no candidate relations, and need the graph's names to mask their topic entities."""
    directory = data_directory / "simplequestions"
    return {
        "questions": directory / "annotated_fb_data_train.txt",
        "valid": directory / "relation-detection" / "valid.replace_ne.withpool",
        "test": directory / "relation-detection" / "test.replace_ne.withpool",
        **get_freebase_slice(data_directory),
    }


def _build_loaders() -> dict[str, Callable[[Path], Arguments]]:
    loaders = {}
    for name in PATH_QUESTION_FILES:
        loaders[name] = partial(_load_path_question, train_names=[name], test_names=[name])
    for prefix in ("pq", "pql"):
        names = [f"{prefix}2", f"{prefix}3"]
        loaders[f"{prefix}3-on-2"] = partial(_load_path_question, train_names=names[1:], test_names=names[:1])
        loaders[f"{prefix}+"] = partial(_load_path_question, train_names=names, test_names=names)
    for hops in (4, 6, 8, 10):
        loaders[f"grid{hops}"] = partial(_load_grid_world, hops=hops, hold_out=False)
        loaders[f"grid{hops}-unseen"] = partial(_load_grid_world, hops=hops, hold_out=True)
    for hops in (1, 2, 3):
        loaders[f"metaqa{hops}"] = partial(_load_metaqa, hops=hops)
    return loaders | {"webqsp": _load_webqsp, "simplequestions": _load_simple_questions}


DATASET_LOADERS = _build_loaders()
