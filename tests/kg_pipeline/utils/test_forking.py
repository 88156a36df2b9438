import os

import pytest

import kg_pipeline as kg
from kg_pipeline.utils import forking


@pytest.mark.parametrize(
    ("call_guarded", "expected_name"),
    [
        (lambda kb, subgraph: kb.entity_index("a"), "KnowledgeBase.entity_index"),
        (lambda kb, subgraph: kb.from_splits("", kb.entities, kb.relations, []), "KnowledgeBase.from_splits"),
        (lambda kb, subgraph: subgraph.entities, "Subgraph.entities"),
        (lambda kb, subgraph: kg.load("sample"), "load"),
    ],
)
def test_fork_error_names_the_public_class_of_an_inherited_member(monkeypatch, call_guarded, expected_name):
    kb = kg.load([("a", "r", "b")])
    subgraph = kb.subgraph("a")
    monkeypatch.setattr(forking, "_pool_owner_pid", os.getpid() + 1)
    with pytest.raises(kg.InputError) as error:
        call_guarded(kb, subgraph)
    assert str(error.value).startswith(f"{expected_name} cannot run")
