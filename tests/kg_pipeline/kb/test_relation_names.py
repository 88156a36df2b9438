from kg_pipeline.kb import load
from kg_pipeline.kb.relation_names import abbreviate_relations


def test_abbreviate_relations_shortens_paths_and_iris_only_while_they_stay_distinct():
    ids = ["/film/film/genre", "/music/artist/genre", "/a/b/born", "http://x.org/terms#knows", "and/or", "/x/in", "in"]
    assert abbreviate_relations(ids) == ["film/genre", "artist/genre", "born", "knows", "and/or", "x/in", "in"]


def test_abbreviations_do_not_shadow_an_id():
    relations = ["Nationality", "/a/b/nationality", "/a/b/c./d/e/f"]
    kb = load([("Lodz", relation, "Łódź") for relation in relations])
    relation_indices = [kb.relation_index(text) for text in ("nationality", "b/nationality", "c.f")]
    assert kb.relations["id"][relation_indices].to_list() == relations
    assert kb.entities["id"][kb.entity_index("lodz")] == "Lodz"
