from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import kg_pipeline as kg
from kg_pipeline.qg.data.examples import build_qg_examples
from kg_pipeline.qg.evaluation.word_bonus import tune_word_bonuses
from kg_pipeline.qg.generation.generator import DEFAULT_WORD_BONUSES
from kg_pipeline.questions.loading import read_question_list

REFERENCES = [
    {"question": "Who is the boss of Person Au?", "topic": "Person Au", "path": "works_for", "answers": "Person Av"},
    {"question": "And that one's boss?", "topic": "Person Au", "path": "works_for|works_for", "answers": ""},
    {"question": "Who is a friend of Person Av?", "topic": "Person Av", "path": "friend", "answers": "Person Au"},
]


def test_evaluate_template_model_equals_its_baseline(train_tiny_model):
    evaluation = train_tiny_model(model="template").evaluate()
    assert evaluation.metrics == evaluation.template
    assert set(map(tuple, evaluation.lead_intervals.values())) == {(0, 0)}
    assert evaluation.variety["model"]["self_bleu"] == 1


def test_evaluate_reproduces_stored_test_results(neural_run):
    evaluation = neural_run.evaluate()
    assert evaluation.summary() == neural_run.results["test"]
    assert "BLEU-4" in neural_run._repr_html_()
    assert "BLEU-4" in evaluation._repr_html_()


def test_saved_predictions_keep_input_order_and_can_be_rescored(neural_run):
    evaluation = neural_run.evaluate(REFERENCES, checked=True)
    lines = evaluation.save("predictions.txt").read_text().splitlines()
    assert lines == ["Who is the boss of Person Au?", "", "What is the friend of Person Av?"]
    assert evaluation.questions == 2
    assert sum(evaluation.left_out.values()) == 1
    assert neural_run.evaluate(REFERENCES, score="predictions.txt").metrics == evaluation.metrics
    with pytest.raises(kg.InputError, match="score has 2 lines, but the references have 3 rows"):
        neural_run.evaluate(REFERENCES, score=lines[:2])
    with pytest.raises(kg.InputError, match="already exists"):
        evaluation.save("predictions.txt")


def test_evaluate_computes_diversity_and_groups(neural_run):
    hypotheses = ["Who is a boss of Person Au?", "", "Is Person Au in the town of Person Av?"]
    evaluation = neural_run.evaluate(REFERENCES, score=hypotheses)
    assert evaluation.variety["model"] == pytest.approx(
        {
            "near_identical": 0.5,
            "distinct_1": 11 / 14,
            "distinct_2": 11 / 12,
            "self_bleu": None,
            "described": 0.5,
            "gives_away": 0.5,
        }
    )
    group_sizes = {group["group"]: group["questions"] for group in evaluation.groups}
    assert group_sizes == {"topic has 1 to 9": 2, "relation has examples": 1, "relation has none": 1}


def test_report_shows_titles_instead_of_stored_keys(rule_based_run):
    evaluation = rule_based_run.evaluate(REFERENCES)
    assert evaluation.left_out == {"the path has several steps": 1}
    html = evaluation._repr_html_()
    for text in ("Skipped 1 because the path has several hops.", "topic has 1 to 9 other triples", "answer leakage"):
        assert text in html


def test_save_sheet_hides_systems_in_key_file_and_escapes_formulas(neural_run):
    evaluation = neural_run.evaluate("train", score=["=1+1"] * neural_run.results["trained_on"])
    sheet = pl.read_csv(evaluation.save_sheet("sheet.csv", size=20))
    key = pl.read_csv("sheet.key.csv")
    assert "by" not in sheet
    assert key["by"].to_list()[:20].count("model") not in (0, 20)
    assert sheet.join(key, "item").filter(by="model")["question"].to_list() == ["'=1+1"] * 20
    Path("sheet.key.csv").unlink()
    with pytest.raises(kg.InputError, match="already exists"):
        evaluation.save_sheet("sheet.csv")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_evaluate_keeps_rows_that_differ_only_in_answer(rule_based_run, office_questions, suffix, tmp_path):
    rows = pl.DataFrame(office_questions).filter(path="^home")
    assert rows["question"].is_duplicated().all()
    path = tmp_path / f"questions.{suffix}"
    writers = {"csv": rows.write_csv, "jsonl": rows.write_ndjson, "parquet": rows.write_parquet}
    writers[suffix](path)
    for source in (path, rows):
        assert rule_based_run.evaluate(source).predictions["reference"].to_list() == rows["question"].to_list()


class StubModel:
    """Prefers the short template by 1.3, so the four extra tokens of the long one need a bonus above 0.325."""

    def decode_templates(self, triples, context, settings):
        return [{("where", "<e>"): -1.0, ("where", "is", "the", "home", "of", "<e>"): -2.3}] * len(triples)


@pytest.mark.parametrize(("question_count", "expected_bonus"), [(199, 0.3), (200, 0.33)])
def test_tune_word_bonuses_matches_reference_length_given_enough_examples(
    rule_based_run, question_count, expected_bonus
):
    row = {"question": "Where is the home of Person Au?", "topic": "Person Au", "path": "home", "answers": "Town 0"}
    examples = build_qg_examples(read_question_list([row]) * question_count, rule_based_run.kb)
    generator = replace(rule_based_run.get_generator({"search": "likeliest"}), model=StubModel())
    assert tune_word_bonuses(generator, examples) == DEFAULT_WORD_BONUSES | {"likeliest": expected_bonus}
