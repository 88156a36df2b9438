import polars as pl

import kg_pipeline as kg


def test_close_loop_answers_real_questions_after_training_on_generated_ones(tmp_path):
    splits = kg.read_questions("sample")
    one_hop_questions = [question for question in splits["test"] if len(question.paths[0]) == 1]
    loop = kg.close_loop(
        "sample",
        one_hop_questions,
        questions=splits,
        scorer="reader",
        qa={"dim": 32, "epochs": 3, "learning_rate": 0.02, "train_size": 20, "valid_size": 20},
        generate={"per_relation": 10},
        out=tmp_path,
        workers=1,
    )
    real, generated, both = (kg.load_run(tmp_path / run_path).results for run_path in loop.study.results["run"])
    assert real["trained_on"] == 20 == both["trained_on"] - generated["trained_on"]
    assert [results["generated"] for results in (real, generated, both)] == [False, True, False]
    assert loop.study.results["hits_at_1"][1] > 0.6
    assert loop.study.results["round_trip"].is_null().to_list() == [True, False, False]
    assert loop.metrics["hits_at_1"] == loop.answerer.evaluate(one_hop_questions).metrics["hits_at_1"]
    assert pl.read_ndjson(loop.questions).group_by("path").agg(pl.col("topic").n_unique())["topic"].max() == 10
    assert "that a QA model trained on real questions answers correctly" in loop.study.report.read_text()
