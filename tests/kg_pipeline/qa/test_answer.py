import logging

import networkx as nx
import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.cli import main


@pytest.mark.parametrize(
    ("question", "topic", "path", "first_answer"),
    [
        ("Where was Marie Curie born?", "Marie_Curie", ["born_in"], "Warsaw"),
        ("WHERE WAS MARIE CURIE BORN", "Marie_Curie", ["born_in"], "Warsaw"),
        ("which country is peking in", "Beijing", ["located_in"], "China"),
        ("Where was [Marie Curie] born?", "Marie_Curie", ["born_in"], "Warsaw"),
        ("Where was Irene Joliot Curie born?", "Irene_Joliot-Curie", ["born_in"], "Paris"),
        ("What is Poland’s capital?", "Poland", ["capital"], "Warsaw"),  # noqa: RUF001
        ("Which city is the capital of poland?", "Poland", ["capital"], "Warsaw"),
        ("Where was Professor Marie Curie born?", "Marie_Curie", ["born_in"], "Warsaw"),
        ("Where was [Marie Curie] born [1]?", "Marie_Curie", ["born_in"], "Warsaw"),
        ("Where was Marie Curie born [1]?", "Marie_Curie", ["born_in"], "Warsaw"),
        ("Which people died in Zurich?", "Zurich", ["^died_in"], "James_Joyce"),
        ("Which country is 北京 in?", "Beijing", ["located_in"], "China"),
    ],
)
def test_ask_links_the_topic_and_answers(sample_run, question, topic, path, first_answer):
    answer = sample_run.ask(question)
    assert (answer.topic, answer.path, answer.answers["id"][0]) == (topic, path, first_answer)
    assert answer.notes == []


@pytest.mark.parametrize(
    "question",
    [
        "Which city is the capital of Atlantis?",
        "which city is the capital of atlantis",
        "What is the capital of North Poland?",
        "North Poland has which capital?",
        "what is the capital of north poland",
        "What is the capital of [Atlantis]?",
        "",
        "?!",
        "caf\udce9",
    ],
)
def test_ask_reports_a_question_without_an_entity(sample_run, question):
    answer = sample_run.ask(question)
    assert (answer.topic, answer.path, len(answer.answers)) == (None, [], 0)
    assert "names no entity" in answer.notes[0]


def test_ask_suggests_a_correction_for_a_misspelled_name(sample_run):
    answer = sample_run.ask("Where was Marie Curei born?")
    assert answer.topic is None
    assert "Did you mean Marie Curie" in repr(answer)


def test_ask_command_accepts_a_device(sample_run):
    arguments = ["qa", "ask", str(sample_run.path), "Where was Marie Curie born?", "--device"]
    assert "Warsaw" in CliRunner().invoke(main, [*arguments, "cpu"]).stdout
    assert "Device cuda:99 is missing" in CliRunner().invoke(main, [*arguments, "cuda:99"]).stderr


def test_ask_disambiguates_homonyms_by_their_relations(sample_run):
    triples = [("planet", "instance_of", "Thing"), ("planet", "located_in", "Sky"), ("planet", "born_in", "Dust")]
    triples += [("land", "capital", "Port")]
    other_run = sample_run.with_graph(triples, names={"planet": "Mercury", "land": "Mercury"})
    assert other_run.ask("What is the capital of Mercury?").topic == "land"
    assert other_run.ask("Where was Mercury born?").topic == "planet"


def test_ask_lists_homonyms_with_similar_scores(sample_run):
    (note,) = sample_run.ask("Which country is Cambridge in?").notes
    assert "Cambridge_England" in note
    assert "Cambridge_Massachusetts" in note


def test_ask_reports_a_missing_triple_instead_of_following_another_relation(sample_run):
    triples = [(head, relation, tail) for head, tail, relation in sample_run.kb.graph.edges(keys=True)]
    triples.remove(("Marie_Curie", "born_in", "Warsaw"))
    answer = sample_run.with_graph(triples).ask("Where was Marie Curie born?")
    assert (answer.path, len(answer.answers), answer.predicted) == (["born_in"], 0, False)
    assert repr(answer) == "The graph has no born_in triple for Marie Curie."


def test_with_graph_inherits_entity_names(sample_run):
    assert (
        sample_run.with_graph([("Beijing", "located_in", "China")]).ask("Which country is Peking in?").topic
        == "Beijing"
    )


def test_ask_treats_punctuation_in_names_as_optional_but_significant(sample_run):
    other_run = sample_run.with_graph(
        [("C", "born_in", "A"), ("C", "field", "F"), ("C++", "born_in", "B"), ("St. Ives", "born_in", "D")]
    )
    topics = [other_run.ask(f"Where was {name} born?").topic for name in ("C", "c++", "st ives")]
    assert topics == ["C", "C++", "St. Ives"]


def test_topic_argument_overrides_entity_linking(sample_run):
    assert sample_run.ask("Which country is Cambridge in?", topic="Cambridge_England").topic == "Cambridge_England"
    with pytest.raises(kg.InputError, match="could be Cambridge_"):
        sample_run.ask("Which country is it in?", topic="Cambridge")


def test_ask_many_and_a_networkx_copy_match_ask(sample_run):
    questions = [question.text for question in kg.read_questions("sample")["test"]]
    graph = nx.MultiDiGraph(sample_run.kb.graph)
    assert type(graph) is nx.MultiDiGraph

    def summarize_answers(answers):
        return [(answer.topic, answer.path, answer.answers.drop("name").rows()) for answer in answers]

    expected = summarize_answers(map(sample_run.ask, questions))
    assert summarize_answers(sample_run.ask_many(questions)) == expected
    assert summarize_answers(sample_run.with_graph(graph).ask_many(questions)) == expected


def test_with_graph_drops_unknown_relations_with_a_warning(sample_run, caplog):
    with caplog.at_level(logging.WARNING):
        other_run = sample_run.with_graph([("Mars", "aaa", "Red"), ("Mars", "capital", "Olympus")])
    assert "1 of 2, such as 'aaa'" in caplog.text
    assert other_run.ask("What is the capital of Mars?").reasoning == "Mars -[capital]-> Olympus"
    assert sample_run.ask("What is the capital of Mars?").topic is None
    with pytest.raises(kg.InputError, match="not trained on this graph"):
        sample_run.with_graph("umls")


def test_ask_reports_truncation_at_max_hops(sample_run):
    answer = sample_run.ask("What is the birthplace of the person who married Pierre Curie?", max_hops=1)
    assert (answer.path, answer.cut_short) == (["spouse"], True)
    assert "max_hops" in answer.notes[0]


def test_subgraph_and_reasoning_contain_the_supporting_triples(sample_run):
    answer = sample_run.ask("What is the birthplace of the person who married Pierre Curie?")
    triples = answer.subgraph().to_frame().select("head", "relation", "tail").rows()
    assert triples == [("Pierre_Curie", "spouse", "Marie_Curie"), ("Marie_Curie", "born_in", "Warsaw")]
    assert answer.reasoning == "Pierre Curie -[spouse]-> Marie Curie -[born_in]-> Warsaw"


@pytest.mark.parametrize("name", ["Marie Curie-Smith", "Marie Curie Smith", "Anne-Marie Curie", "北京烤"])
def test_ask_does_not_link_part_of_a_longer_name(sample_run, name):
    assert sample_run.ask(f"Where was {name} born?").topic is None


def test_notebook_output_draws_the_path_and_escapes_labels(sample_run, browser_page, tmp_path):
    label = "<img src=x onerror=alert(1)>"
    answer = sample_run.with_graph([("Mars", "capital", label)]).ask("What is the capital of Mars? <b>")
    html_path = tmp_path / "cell.html"
    html_path.write_text("<meta charset=utf-8>" + answer._repr_mimebundle_()["text/html"])
    browser_page.goto(html_path.as_uri())
    assert browser_page.locator("p").inner_text() == f"What is the capital of Mars? <b>: {label}"
    browser_page.frame_locator("iframe").locator("main:not([aria-busy]) canvas").first.wait_for()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.ask("x" * 1001), "at most 1,000"),
        (lambda run: run.ask(None), "question must be a string.* got None"),
        (lambda run: run.ask_many("Who?"), "call ask"),
        (lambda run: run.ask("Who?", bean=2), "Did you mean beam"),
        (lambda run: run.ask("Who?", beam=0), "beam = 0"),
        (lambda run: run.ask("Who?").subgraph(), "no path to draw"),
    ],
)
def test_ask_rejects_invalid_arguments(sample_run, call, message):
    with pytest.raises(kg.InputError, match=message):
        call(sample_run)
