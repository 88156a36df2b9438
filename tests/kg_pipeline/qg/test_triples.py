import numpy as np

import kg_pipeline as kg
from kg_pipeline.qg.data.triples import get_surface_names


def test_get_surface_names_verbalizes_ids_unless_opaque():
    expected = {
        "Marie_Curie": "Marie Curie",
        "http://example.org/S%C3%A3o_Paulo": "São Paulo",
        "1994": "1994",
        "R2D2": "R2D2",
        "67000000": "67000000",
        "P53": "P53",
        "wd:Q42": "",
        "/m/0abc": "",
        "00260881": "",
        "x" * 300: "",
    }
    kb = kg.load([(entity_id, "r", entity_id) for entity_id in expected])
    assert dict(zip(kb.entities["id"], get_surface_names(kb, np.arange(kb.num_entities)), strict=True)) == expected


def test_get_surface_names_ignores_code_ids_if_most_entities_are_named():
    kb = kg.load([("E1", "r", "E2"), ("E3", "r", "E1")], names={"E1": "One\nline", "E2": "Two"})
    assert get_surface_names(kb, np.array([0, 1, 2, -1])) == ["One line", "Two", "", ""]
