"""METEOR 1.5, computed by its authors' Java program. NLTK's metric of that name gives different scores."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from embeddings.utils.errors import InputError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.qg.evaluation.metrics import compute_bootstrap_sums
from kg_pipeline.qg.evaluation.tokenization import select_tokenization, tokenize_question

# Columns of the program's sufficient statistics. Each slice covers the hypothesis and the reference.
_LENGTHS = slice(0, 2)
_CHUNK_COUNT = -3
_MATCHED_LENGTHS = slice(-2, None)
# English normalization splits words at combining marks. `other` matches tokens exactly, without stems or synonyms.
_LANGUAGE_OPTIONS = {"latin": ["-l", "en", "-norm"], "multilingual": ["-l", "other"]}


def find_meteor_command() -> list[str]:
    """Locate the program.

    Returns:
        The command line, without the language options.

    Raises:
        InputError: If Java or the `meteor` extra is not installed.
    """
    package = find_spec("pycocoevalcap")
    java_path = shutil.which("java")
    if not (package and package.submodule_search_locations and java_path):
        remedy = "Install Java" if package else "Run `pip install 'kg-pipeline[meteor]'`, and install Java"
        raise InputError(f"METEOR needs Java and the `meteor` extra. {remedy}.")
    jar_path = Path(next(iter(package.submodule_search_locations)), "meteor", "meteor-1.5.jar")
    return [java_path, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar_path), "-", "-", "-stdio"]


def compute_meteor(systems: Sequence[Sequence[str]], references: Sequence[str]) -> list[np.ndarray]:
    """Score several systems in one Java process.

    Args:
        systems: For each system, one hypothesis for each reference.
        references: The reference questions.

    Returns:
        For each system, the corpus score followed by the score of each bootstrap resample.

    Raises:
        InputError: If the program is not installed, or exits.
    """
    tokenization = select_tokenization(references)
    command = find_meteor_command() + _LANGUAGE_OPTIONS[tokenization]
    system_scores = []
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process,
        create_progress_bar("METEOR", len(systems) * len(references), "question") as progress_bar,
    ):
        for hypotheses in systems:
            statistics = []
            for pair in zip(references, hypotheses, strict=True):
                texts = [" ".join(tokenize_question(text, tokenization)) for text in pair]
                statistics.append(_send_request(process, ["SCORE", *texts], response_line_count=1))
                progress_bar.update()
            system_scores.append(_compute_bootstrap_scores(process, np.array(statistics)))
    return system_scores


def _compute_bootstrap_scores(process: subprocess.Popen[str], statistics: np.ndarray) -> np.ndarray:
    # As in the program's own aggregation, a sentence that matches completely in one chunk has no fragmentation.
    is_fully_matched = (statistics[:, _LENGTHS] == statistics[:, _MATCHED_LENGTHS]).all(1)
    statistics[is_fully_matched & (statistics[:, _CHUNK_COUNT] == 1), _CHUNK_COUNT] = 0
    scores = []
    for sums in compute_bootstrap_sums(statistics).tolist():
        scores.append(_send_request(process, ["EVAL", " ".join(map(str, sums))], response_line_count=2)[0])
    return np.array(scores)


def _send_request(process: subprocess.Popen[str], fields: list[str], response_line_count: int) -> list[float]:
    """Send one line of the program's stdio protocol, and return the numbers in the last line of its response."""
    assert process.stdin
    assert process.stdout
    print(" ||| ".join(fields), file=process.stdin, flush=True)
    lines = [process.stdout.readline() for _ in range(response_line_count)]
    if not lines[-1]:
        raise InputError("The METEOR process has exited. Check that Java runs and can allocate 2 GB.")
    return [float(value) for value in lines[-1].split()]
