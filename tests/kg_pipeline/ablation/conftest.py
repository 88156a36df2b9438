import shutil

import pytest

import kg_pipeline as kg


@pytest.fixture(scope="session")
def study_arguments():
    """The arguments of a study of every built-in task, with the smallest models that still learn."""
    questions = kg.read_questions("sample")
    questions["valid"] = questions["valid"][:24]
    return {
        "graph": "sample",
        "title": "<i>x</i> & $1_a% =SUM(1) [b](c) \\input{z} 北京",
        "models": ["transe"],
        "seeds": 2,
        "embeddings": {"dim": 16, "epochs": 10},
        "qa": {"questions": questions, "dim": 16, "epochs": 1, "learning_rate": 0.03, "beam": [1, 2]},
        "qg": {"questions": questions, "model": "enc-dec", "hidden": 16, "epochs": 1, "beam": 1, "round_trip": False},
    }


@pytest.fixture(scope="session")
def study(study_arguments, build_once):
    return kg.Study(build_once("study", lambda directory: kg.ablate(**study_arguments, out=directory, workers=1)))


@pytest.fixture
def copied_study(study, tmp_path):
    """A copy of `study` that the test may modify."""
    return kg.Study(shutil.copytree(study.path, tmp_path / "study"))
