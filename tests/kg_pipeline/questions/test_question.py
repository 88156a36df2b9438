import polars as pl

from kg_pipeline.questions.question import Question, compute_splits_digest, load_split, save_splits

QUESTIONS = [
    Question('Who\'s "北京"?', ("x", "007"), "t", (("r", "^s"), ("r",)), (("r",),), "f.csv", 7, is_generated=True),
    Question("b?", ("y",)),
]


def test_saved_splits_round_trip(tmp_path):
    questions = [*QUESTIONS, Question("c?")]
    save_splits({"train": questions, "test": []}, tmp_path / "q")
    assert load_split(tmp_path / "q", "train") == questions
    assert load_split(tmp_path / "q", "test") == []


def test_saved_splits_have_the_released_columns(tmp_path):
    save_splits({"train": QUESTIONS}, tmp_path / "q")
    table = pl.read_parquet(tmp_path / "q" / "train.parquet")
    assert table.columns == ["text", "answers", "topic", "paths", "pool", "file", "line", "is_generated"]
    assert table["pool"].to_list() == [[["r"]], []]


def test_splits_digest_matches_the_released_format():
    # Another digest would rename the jobs of every stored study.
    digest = compute_splits_digest({"train": QUESTIONS, "valid": [], "test": [Question("c?")]})
    assert digest == "7face5a7963f34d67227ca8395c84e76d70e629bf9680b8f8093e12f0da9333e"
