"""Time the default QA model: on published data sets, and on a generated FB2M-shaped graph with generated names.

Every question is plain text, so the times include entity linking and listing the answers.
"""

import os
import tempfile
import time
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from generate import build_parser, generate_triples
from generate_names import generate_names
from harness import DATA_DIRECTORY_HELP, measure_seconds, print_table
from question_datasets import DATASET_LOADERS

import kg_pipeline as kg
from embeddings.relation_ids import get_relation, is_inverse
from kg_pipeline.kb.relation_names import split_relation_phrases
from kg_pipeline.qa.search.states import Frontier
from kg_pipeline.questions.relation_paths import decode_relation_path

LATENCY_SAMPLE_SIZE = 300
HUB_COUNT = 100
TRAIN_SIZE = 5_000
TEST_SIZE = 2_000


def _generate_question(
    kb: kg.KnowledgeBase, topic: int, rng: np.random.Generator, use_most_frequent_relation: bool = False
) -> dict[str, Any]:
    """Ask about a random path of one or two hops, which may start with the topic's most frequent relation."""
    frontier = Frontier.from_topic(kb.adjacency, topic, return_to_topic=True)
    phrase = kb.get_display_names([topic])[0]
    path = []
    for hop in range(rng.integers(1, 3)):
        if use_most_frequent_relation and hop == 0:
            directed_relation = int(np.bincount(kb.adjacency.get_edges(topic)[0]).argmax())
        else:
            directed_relation = int(rng.choice(frontier.directed_relations))
        frontier = frontier.follow_relation(directed_relation)
        path.append(directed_relation)
        words = " ".join(split_relation_phrases(kb.relations["id"][get_relation(directed_relation)])[-2:])
        phrase = (
            f"whatever has as its {words} {phrase}" if is_inverse(directed_relation) else f"the {words} of {phrase}"
        )
    return {
        "question": f"What is {phrase}?",
        "topic": kb.entities["id"][topic],
        "path": list(decode_relation_path(kb.relations["id"], tuple(path))),
        "answers": kb.entities["id"][frontier.entities[:5]].to_list(),
    }


def _train_model(train_arguments: dict[str, Any], output_directory: Path) -> tuple[kg.QARun, str]:
    """Return the run, and its formatted training time."""
    start = time.perf_counter()
    run = kg.train_qa(**train_arguments, out=output_directory)
    return run, f"{time.perf_counter() - start:.0f}"


def _measure_answering(name: str, run: kg.QARun, training_seconds: str, examples: pl.DataFrame) -> dict[str, str]:
    """`examples` has the columns `question`, `topic` and `path`."""
    questions = examples["question"].str.replace_all(r"[\[\]]", "").to_list()
    run.ask(questions[-1])  # warm-up

    batch_seconds = []
    for _ in range(1 if len(questions) > 1_000 else 5):
        start = time.perf_counter()
        predictions = []
        for answer in run.ask_many(questions):
            _ = answer.answers  # built on first use
            predictions.append((answer.topic, answer.path))
        batch_seconds.append(time.perf_counter() - start)
    correct_count = sum(map(eq, predictions, examples.select("topic", "path").rows()))

    def ask_question(question: str) -> pl.DataFrame:
        return run.ask(question).answers

    milliseconds = [1000 * measure_seconds(ask_question, question) for question in questions[:LATENCY_SAMPLE_SIZE]]
    return {
        "Data set": name,
        "Training, s": training_seconds,
        "Expected topic and path": f"{correct_count:,} of {len(questions):,}",
        "Questions/s": f"{len(questions) / np.median(batch_seconds):,.0f}",
        "One question: median ms": f"{np.median(milliseconds):.1f}",
        "95th percentile": f"{np.percentile(milliseconds, 95):.1f}",
        "Slowest ms": f"{max(milliseconds):.1f}",
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("data", type=Path, help=DATA_DIRECTORY_HELP)
    parser.add_argument("--graph", type=Path, help="a graph to use instead of the generated one")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["KG_PIPELINE_CACHE"] = temp_directory
        for name in ("pq3", "pql3", "metaqa3"):
            run, seconds = _train_model(DATASET_LOADERS[name](arguments.data), Path(temp_directory, name))
            rows.append(_measure_answering(name, run, seconds, run.evaluate().predictions))

        kb = kg.load(arguments.graph or generate_triples(arguments.scale, arguments.seed))
        kb = kg.load(kb, names=generate_names(kb.entities["id"], arguments.seed))
        rng = np.random.default_rng(arguments.seed)
        topics = rng.choice(kb.num_entities, TRAIN_SIZE + TEST_SIZE).tolist()
        questions = [_generate_question(kb, topic, rng) for topic in topics]
        run, seconds = _train_model({"questions": questions[:TRAIN_SIZE], "kb": kb}, Path(temp_directory, "large"))
        rows.append(_measure_answering("FB2M-shaped", run, seconds, pl.DataFrame(questions[TRAIN_SIZE:])))
        hubs = np.argsort(-np.diff(kb.adjacency.offsets))[:HUB_COUNT].tolist()
        hub_questions = [_generate_question(kb, hub, rng, use_most_frequent_relation=True) for hub in hubs]
        rows.append(_measure_answering(f"Its {HUB_COUNT} largest hubs", run, "", pl.DataFrame(hub_questions)))
    print_table(rows)


if __name__ == "__main__":
    main()
