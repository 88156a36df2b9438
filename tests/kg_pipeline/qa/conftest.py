import pytest
import torch

import kg_pipeline as kg
from kg_pipeline.qa.entity_linking import EntityLinker
from kg_pipeline.qa.models import RelationScorer
from kg_pipeline.qa.pipeline import QAPipeline
from kg_pipeline.questions.relation_paths import decode_relation_path

DEFAULT_PATH_SCORE = -9


@pytest.fixture(autouse=True)
def _change_to_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def sample_run(build_once):
    return kg.QARun(build_once("qa", lambda directory: kg.train_qa(epochs=10, out=directory)))


class StubScorer(RelationScorer):
    """Scores each path with a function of its text, such as `a|^b`."""

    def __init__(self, relations, score_path):
        super().__init__()
        self.relations = relations
        self.score_path = score_path
        self.device_marker = torch.nn.Parameter(torch.zeros(1))

    def encode_relations(self, directed_relations):
        return directed_relations

    def encode_questions(self, questions):
        return {"path": torch.empty(len(questions), 0, dtype=torch.int64)}

    def score_candidates(self, state, relation_table, candidates):
        scores = []
        for prefix, relations in zip(state["path"].tolist(), relation_table[candidates].tolist(), strict=True):
            paths = [decode_relation_path(self.relations, (*prefix, relation)) for relation in relations]
            scores.append([float(self.score_path("|".join(path))) for path in paths])
        return torch.tensor(scores)

    def advance_state(self, state, relation_table, relation_indices):
        return {"path": torch.cat([state["path"], relation_table[relation_indices, None]], dim=1)}


@pytest.fixture(scope="session")
def build_stub_pipeline():
    """Return a function of `head relation tail` strings and of path scores, as a function or a dictionary."""

    def build_pipeline(triples, scores):
        kb = kg.load([triple.split() for triple in triples])
        relations = kb.relations["id"].to_list()
        score_path = scores if callable(scores) else lambda path: scores.get(path, DEFAULT_PATH_SCORE)
        return QAPipeline(kb, relations, StubScorer(relations, score_path), EntityLinker({}))

    return build_pipeline


@pytest.fixture(scope="session")
def people_dataset():
    """A graph, and questions about it whose paths differ in order, direction and length."""
    people = [f"p{index}" for index in range(24)]
    triples = [(person, "boss", people[(index + 1) % 24]) for index, person in enumerate(people)]
    triples += [(person, "friend", people[(5 * index + 3) % 24]) for index, person in enumerate(people)]
    triples += [(person, "home", f"town{index % 5}") for index, person in enumerate(people)]
    edges = triples + [(tail, f"^{relation}", head) for head, relation, tail in triples]
    paths_by_template = {
        "who is the boss of {}": "boss",
        "who works for {}": "^boss",
        "where is the home of {}": "home",
        "where is the home of the boss of {}": "boss|home",
        "where is the home of the friend of {}": "friend|home",
    }

    def find_answers(topic, path):
        frontier = {topic}
        for label in path.split("|"):
            frontier = {target for source, relation, target in edges if relation == label and source in frontier}
        return sorted(frontier)

    questions = []
    for person in people:
        for template, path in paths_by_template.items():
            answers = find_answers(person, path)
            questions.append({"question": template.format(person), "topic": person, "path": path, "answers": answers})
    return kg.load(triples), questions
