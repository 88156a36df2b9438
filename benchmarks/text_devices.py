"""Time one epoch of QA or QG training, and then evaluation, on several thread counts and devices in one run."""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import DATA_DIRECTORY_HELP, parse_hardware, parse_settings, print_table
from question_datasets import DATASET_LOADERS

import kg_pipeline as kg

_TEST_QUESTION_COUNT = 500


def _load_inputs(task: str, data: Path, max_questions: int | None) -> dict[str, Any]:
    """Return the training arguments: PathQuestion's 3-hop set for QA, and SimpleQuestions for QG."""
    if task == "qa":
        inputs = DATASET_LOADERS["pq3"](data)
    else:
        splits = kg.read_questions(data / "simplequestions")
        kb = kg.load(data / "fb2m" / "freebase-slice.txt", names=data / "fb2m" / "names.tsv")
        inputs = {"questions": splits["train"], "valid": splits["valid"], "test": splits["test"], "kb": kb}
    return inputs | {"questions": inputs["questions"][:max_questions], "valid": inputs["valid"][:16]}


def _measure_rates(task: str, inputs: dict[str, Any], settings: dict[str, Any]) -> tuple[float, float]:
    """Return the questions per second of the last training epoch, and those of evaluation."""
    train = kg.train_qa if task == "qa" else kg.train_qg
    test = inputs["test"][:_TEST_QUESTION_COUNT]
    with tempfile.TemporaryDirectory() as output_directory:
        run = train(**inputs | {"test": test[:1]}, **{"epochs": 1} | settings, out=output_directory)
        run.evaluate(test[:8])  # loads the weights
        start = time.perf_counter()
        run.evaluate(test)
        return len(inputs["questions"]) / run.curve["seconds"][-1], len(test) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["qa", "qg"])
    parser.add_argument("data", type=Path, help=DATA_DIRECTORY_HELP)
    parser.add_argument("--settings", default="", help="""as in a TOML table: 'preset="paper", epochs=2'""")
    parser.add_argument("--on", default="2,cuda", help="thread counts and devices; ratios are to the first")
    parser.add_argument("--questions", type=int, help="train on only this many")
    arguments = parser.parse_args()
    logging.getLogger("kg_pipeline").setLevel(logging.ERROR)
    settings = parse_settings(arguments.settings)
    inputs = _load_inputs(arguments.task, arguments.data, arguments.questions)

    def iter_rows():
        baseline = None
        for hardware in arguments.on.split(","):
            rates = _measure_rates(arguments.task, inputs, settings | parse_hardware(hardware))
            baseline = baseline or rates
            yield {
                "On": hardware,
                "Training, questions/s": f"{rates[0]:,.0f} ({rates[0] / baseline[0]:.1f}x)",
                "Evaluation, questions/s": f"{rates[1]:,.0f} ({rates[1] / baseline[1]:.1f}x)",
            }

    print_table(iter_rows())


if __name__ == "__main__":
    main()
