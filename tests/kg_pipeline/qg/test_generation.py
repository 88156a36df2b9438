import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kg_pipeline as kg
from kg_pipeline.qg.generation import job, streaming
from kg_pipeline.questions.loading import read_question_list

ENTITIES = st.sampled_from(["Rome", "Rome City", "home", "Boss", "Zoë", "Town 1", "the boss", "<unk>!", "-1", "C++"])
RELATIONS = st.sampled_from(["home", "works_for", "directed_by"])


def normalize_words(text):
    """Pad with spaces, so that a substring test matches only whole words."""
    return " {} ".format(" ".join(re.findall(r"\w+", text.lower())))


def list_file_names():
    return [path.name for path in Path().iterdir()]


@settings(max_examples=25)
@given(triples=st.sets(st.tuples(ENTITIES, RELATIONS, ENTITIES), min_size=1))
def test_generate_yields_distinct_questions_with_all_answers_and_no_leakage(neural_run, triples):
    triples = {*triples, ("Ann", "home", "Oslo")}
    directed_triples = triples | {(tail, f"^{relation}", head) for head, relation, tail in triples}
    questions = neural_run.generate(sorted(triples))
    assert questions.group_by("topic", "path").len()["len"].max() <= 3
    assert not questions.select("topic", "question").is_duplicated().any()
    for text, topic, (path,), answers in questions.select("question", "topic", "path", "answers").rows():
        assert topic in text
        assert "<" not in text.replace(topic, "")
        expected = {target for source, relation, target in directed_triples if (source, relation) == (topic, path)}
        assert set(answers) == expected
        masked_text = normalize_words(" _ ".join(text.rsplit(topic, 1)))
        assert not any(normalize_words(answer) in masked_text for answer in answers)


def test_generate_uses_network_for_trained_relations_and_rules_otherwise(neural_run):
    assert neural_run.generate(topics="Person Av", ask="object", num=2).select("question", "made_by").rows() == [
        ("What is the friend of Person Av?", "words"),
        ("What is Person Av's friend?", "words"),
        ("Where is the home of Person Av?", "network"),
        ("What is the home of Person Av?", "words"),
        ("Who is the boss of Person Av?", "network"),
        ("Who is Person Av's boss?", "network"),
    ]


def test_generate_skips_second_relation_with_same_name(rule_based_run):
    triples = [("Ann", "/a/b/genre", "Jazz"), ("Ann", "/a/c/genre", "Horror")]
    assert rule_based_run.generate(triples, ask="object", num=1)["answers"].to_list() == [["Jazz"]]


def test_generate_limit_counts_only_named_topics_and_warns_of_opaque_relations(rule_based_run, caplog):
    triples = [(f"/m/0{index}", "P19", "Rome") for index in range(300)]
    names = {"/m/07": "Ann", "/m/09": "Bob"}
    assert len(rule_based_run.generate(triples, names=names, limit=2, num=1, ask="object")) == 2
    assert "such as 'P19', have no words" in caplog.text


def test_generate_applies_training_relation_names_to_new_graph(tmp_path):
    run = kg.train_qg(kb=[("Ann", "P19", "Rome")], names={"P19": "place of birth"}, out=tmp_path / "run")
    for graph, topic in [(None, "Ann"), ([("Bob", "P19", "Oslo")], "Bob")]:
        questions = run.generate(graph, ask="object", num=1).select("question", "path")
        assert questions.rows() == [(f"What is the place of birth of {topic}?", ["P19"])]


def test_generate_per_relation_keeps_rare_relations(rule_based_run):
    triples = [(f"Film {index}", "genre", "Drama") for index in range(200)] + [("Jaws", "composer", "Williams")]
    for options, expected_genre_count in [({}, 5), ({"limit": 3}, 2)]:
        questions = rule_based_run.generate(triples, per_relation=5, num=1, ask="object", **options)
        assert sorted(questions["path"].list.first()) == ["composer"] + ["genre"] * expected_genre_count


def test_generate_limit_samples_by_seed(rule_based_run):
    samples = [rule_based_run.generate(limit=5, num=1, seed=seed) for seed in (1, 1, 2)]
    assert len(samples[0]) == 5
    assert samples[0].equals(samples[1])
    assert not samples[0].equals(samples[2])


@pytest.mark.parametrize("file_name", ["questions.jsonl", "questions.csv"])
def test_generate_to_round_trips_quotes_and_formulas(rule_based_run, file_name):
    triples = [("=SUM(1)", "owner", "-5"), ('Say "hi", Zoë', "owner", "007"), ('Say "hi", Zoë', "owner", "NA")]
    expected = rule_based_run.generate(triples).select("question", "topic", "path", "answers").rows()
    assert rule_based_run.generate_to(file_name, triples)["questions"] == len(expected) > 10
    actual = [
        (question.text, question.topic, list(question.paths[0]), list(question.answers))
        for question in read_question_list(file_name)
    ]
    assert actual == expected
    if file_name.endswith(".csv"):
        assert not re.search(r"(^|,)\"?[=-]", Path(file_name).read_text("utf-8-sig"), re.MULTILINE)
    assert list_file_names() == [file_name]


def test_rule_based_questions_suffice_to_train_qa(rule_based_run, office_kb):
    rule_based_run.generate_to("questions.jsonl")
    qa_run = kg.train_qa("questions.jsonl", office_kb, dim=32, epochs=8, learning_rate=0.02)
    assert qa_run.results["skipped"] == {}
    assert qa_run.ask("Person Av has which home?").reasoning == "Person Av -[home]-> Town 1"


def test_generate_to_resumes_to_identical_file(rule_based_run, monkeypatch):
    monkeypatch.setattr(job, "CHUNK_SIZE", 20)
    expected_report = rule_based_run.generate_to("uninterrupted.csv")
    save_json = streaming.save_json

    def save_progress_or_interrupt(path, progress):
        if progress["chunks"] == 3:  # the third chunk is written but not yet recorded
            raise KeyboardInterrupt
        save_json(path, progress)

    with monkeypatch.context() as patch:
        patch.setattr(streaming, "save_json", save_progress_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            rule_based_run.generate_to("questions.csv")
    assert not Path("questions.csv").exists()
    with pytest.raises(kg.InputError, match="--resume"):
        rule_based_run.generate_to("questions.csv")
    with pytest.raises(kg.InputError, match="another run, graph or options"):
        rule_based_run.generate_to("questions.csv", resume=True, num=1)
    assert rule_based_run.generate_to("questions.csv", resume=True) == expected_report
    assert Path("questions.csv").read_bytes() == Path("uninterrupted.csv").read_bytes()


def test_generate_to_reports_skipped_triples(rule_based_run, caplog):
    triples = [("/m/01", "genre", "/m/02"), ("/m/03", "genre", "/m/02"), ("Jazz", "genre", "Genre")]
    names = {"/m/01": "Up", "/m/02": "Comedy"}
    report = rule_based_run.generate_to("questions.jsonl", triples, names=names, max_answers=1)
    assert report["facts"] == 2
    assert report["skipped"] == {"no_name": 1, "too_many_answers": 1, "no_question": 1}
    assert "Skipped 1 of 5 triples, such as (/m/03, genre): the topic has no name" in caplog.text
    with pytest.raises(kg.InputError, match="Give --names"):
        rule_based_run.generate_to("empty.jsonl", triples[:2])
    assert list_file_names() == ["questions.jsonl"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num": 0}, "from 1 to 20"),
        ({"ask": "tail"}, "Choose from object"),
        ({"limt": 3}, "Did you mean limit"),
        ({"topics": "Town 1", "ask": "object"}, "No triple of .* matches topics, relations and ask='object'"),
        ({"graph": [("a|b", "r", "c")]}, "Write .jsonl"),
        ({"out": "existing.csv/questions.csv"}, "cannot be written"),
        ({"out": "existing.csv", "graph": "existing.csv", "overwrite": True}, "is an input"),
        ({"out": "questions.xlsx"}, "ends in .jsonl"),
        ({"out": "existing.csv"}, "already exists"),
    ],
)
def test_generate_to_rejects_invalid_arguments_without_changing_files(rule_based_run, options, message):
    Path("existing.csv").write_text("original")
    with pytest.raises(kg.InputError, match=message):
        rule_based_run.generate_to(**{"out": "questions.csv"} | options)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"existing.csv": "original"}
