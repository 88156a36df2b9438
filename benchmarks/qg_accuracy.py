"""Train a question generator on SimpleQuestions, and score it on every test row beside the template table."""

import argparse
import logging
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from harness import DATA_DIRECTORY_HELP, parse_settings, print_table
from question_datasets import get_freebase_slice, hold_out_groups

import kg_pipeline as kg
from kg_pipeline.qg.data.examples import build_qg_examples
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.evaluation.report import build_report_tables
from kg_pipeline.questions.question import Question, QuestionSplits

EVALUATION_OPTIONS = {
    "default": {},
    "filtered": {"checked": True},
    "greedy": {"beam": 1},
    "likeliest": {"search": "likeliest"},
    "no-answer-names": {},
    "most-frequent": {},
}
FALLBACK_TEMPLATE = ("what", "is", "<e>")


def _predict_most_frequent_templates(run: kg.QGRun, splits: QuestionSplits) -> list[str]:
    """Predict with a baseline that has no hyperparameter, so that its published scores verify the metrics."""
    train = build_qg_examples(splits["train"], run.kb).filter_trainable()
    test = build_qg_examples(splits["test"], run.kb)
    template_counts = defaultdict(Counter)
    for directed_relation, template in zip(train.triples.directed_relations, train.templates, strict=True):
        template_counts[directed_relation][template] += 1
    questions = []
    for directed_relation, topic_name in zip(test.triples.directed_relations, test.triples.topic_names, strict=True):
        counts = template_counts[directed_relation]
        questions.append(Detokenizer().detokenize(max(counts, key=counts.get, default=FALLBACK_TEMPLATE), topic_name))
    return questions


def _remove_answer_names(run: kg.QGRun, questions: list[Question]) -> kg.QGRun:
    """Reopen the run with names only for topic entities. Answers keep their neighbors and their embeddings."""
    topics = set(build_qg_examples(questions, run.kb).triples.indices[:, 0].tolist())
    other_entities = [entity for entity in range(run.kb.num_entities) if entity not in topics]
    run = kg.QGRun(run.path)
    names = run.kb.entities["name"].clone().scatter(other_entities, None)
    run.kb = replace(run.kb, entities=run.kb.entities.with_columns(names))
    return run


def _evaluate_mode(run: kg.QGRun, splits: QuestionSplits, mode: str, meteor: bool) -> kg.QGEvaluation:
    if mode == "no-answer-names":
        run = _remove_answer_names(run, splits["test"])
    hypotheses = _predict_most_frequent_templates(run, splits) if mode == "most-frequent" else None
    return run.evaluate(splits["test"], score=hypotheses, meteor=meteor, **EVALUATION_OPTIONS[mode])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=DATA_DIRECTORY_HELP)
    parser.add_argument("--settings", default="", help="""as in a TOML table: 'model="gt-kbqg", embeddings="RUN"'""")
    parser.add_argument("--hold-out", action="store_true", help="test on a fifth of the relations, unseen in training")
    parser.add_argument("--modes", default="default", help=f"any of {', '.join(EVALUATION_OPTIONS)}, joined by commas")
    parser.add_argument("--no-meteor", action="store_true")
    parser.add_argument("--out", help="keep the run in this directory, or use the one that is there")
    arguments = parser.parse_args()
    logging.getLogger("kg_pipeline").setLevel(logging.ERROR)
    splits = kg.read_questions(arguments.data / "simplequestions")
    if arguments.hold_out:
        paths = sorted({question.paths for question in chain.from_iterable(splits.values())})
        splits = hold_out_groups(splits, paths, lambda question: question.paths)

    with tempfile.TemporaryDirectory() as temp_directory:
        run = kg.train_qg(
            splits["train"],
            valid=splits["valid"],
            test=splits["test"][:1],  # the whole split is scored below
            **get_freebase_slice(arguments.data),
            **parse_settings(arguments.settings),
            out=arguments.out or temp_directory,
            resume=True,
        )
        print(f"{arguments.settings}: {run.results['train_seconds']:.0f} s of training, {run.results['word_bonuses']}")
        for mode in arguments.modes.split(","):
            start = time.perf_counter()
            result = _evaluate_mode(run, splits, mode, not arguments.no_meteor)
            print(f"\n{mode}: {result.questions:,} questions in {time.perf_counter() - start:.0f} s")
            for table in build_report_tables(result.summary(), digits=2):
                print_table(table)


if __name__ == "__main__":
    main()
