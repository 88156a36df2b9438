"""The `paper` preset beside Fast-TransX, with equal dimension, negatives, epochs and threads.

Only the epochs are timed. Both programs' weights are ranked by this project's evaluator, on the validation split.
Each program's TransR is pretrained as its TransE. The peer runs with its default margin and learning rate, and with the
preset's. It corrupts heads and tails equally often, as its command line has no option for Bernoulli sampling.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import DATA_HELP, print_table

import kg_pipeline as kg
from embeddings.settings import ModelSettings
from kg_pipeline.kge.evaluation import rank_split, summarize_ranks

PROGRAMS = {"transe": "transE", "transh": "transH", "transr": "transR"}


def _write_peer_input(kb: kg.KnowledgeBase, directory: Path) -> None:
    (directory / "entity2id.txt").write_text(f"{kb.num_train_entities}\n")
    (directory / "relation2id.txt").write_text(f"{kb.num_train_relations}\n")
    with (directory / "train2id.txt").open("wb") as file:
        file.write(b"%d\n" % len(kb.train))
        pl.DataFrame(kb.train[:, [0, 2, 1]]).write_csv(file, separator=" ", include_header=False)


def _run_peer(program: Path, directory: Path, options: dict[str, object]) -> float:
    """Return the mean seconds between the lines that the peer prints after each epoch."""
    options = {"input": f"{directory}/", "output": f"{directory}/"} | options
    flags = []
    for name, value in options.items():
        flags += [f"-{name}", str(value)]
    with subprocess.Popen(["stdbuf", "-oL", program, *flags], stdout=subprocess.PIPE) as process:
        assert process.stdout
        epoch_end_times = [time.perf_counter() for line in process.stdout if line.startswith(b"epoch")]
    if process.returncode:
        raise SystemExit(f"{program} failed with status {process.returncode}")
    return (epoch_end_times[-1] - epoch_end_times[0]) / (len(epoch_end_times) - 1)


def _load_peer_weights(directory: Path, model: str, dim: int) -> dict[str, np.ndarray]:
    def load_table(name: str) -> np.ndarray:
        return np.fromfile(directory / f"{name}.bin", np.float32).reshape(-1, dim)

    weights = {"entities": load_table("entity2vec"), "relations": load_table("relation2vec")}
    if model == "transh":
        weights["projections"] = load_table("A")
    if model == "transr":  # the peer multiplies from the left
        weights["projections"] = load_table("A").reshape(-1, dim, dim).mT.copy()
    return weights


def _compare_programs(
    kb: kg.KnowledgeBase, directory: Path, model: str, arguments: argparse.Namespace
) -> list[dict[str, str]]:
    dim = arguments.dim
    epochs = arguments.epochs
    pretrain_epochs = arguments.pretrain_epochs if model == "transr" else 0
    settings = {"dim": dim, "epochs": epochs, "pretrain_epochs": pretrain_epochs, "threads": arguments.threads}
    run = kg.train(kb, model, preset="paper", validations=1, out=directory / model, **settings)
    baseline_seconds = run.curve["seconds"].tail(epochs).mean()

    def build_row(name: str, seconds: float, settings: ModelSettings, weights: dict[str, np.ndarray]) -> dict[str, str]:
        ranked = rank_split(kb, settings, weights, "valid", arguments.sample, "cpu", arguments.threads)
        result = summarize_ranks(kb, "valid", ranked)
        speed = {"Triples/s": f"{len(kb.train) / seconds:,.0f}", "Time per epoch": f"{seconds / baseline_seconds:.1f}x"}
        return {"Model": model, "Program": name} | speed | {"Valid MRR": f"{result.metrics['mrr']:.3f}"}

    rows = [build_row("kg-pipeline", baseline_seconds, run.settings, run.weights)]
    for margin, learning_rate in dict.fromkeys([(1, 0.001), (run.settings.margin, run.settings.learning_rate)]):
        options = {"size": dim, "sizeR": dim, "thread": arguments.threads, "margin": margin, "alpha": learning_rate}
        if pretrain_epochs:
            _run_peer(arguments.peer / PROGRAMS["transe"], directory, options | {"epochs": pretrain_epochs})
            options["init"] = f"{directory}/"
        seconds = _run_peer(arguments.peer / PROGRAMS[model], directory, options | {"epochs": epochs, "out-binary": 1})
        name = f"Fast-TransX, margin {margin:g}, rate {learning_rate:g}"
        rows.append(
            build_row(name, seconds, ModelSettings(model=model, dim=dim), _load_peer_weights(directory, model, dim))
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--peer", type=Path, required=True, help="a directory with the programs transE, transH, transR")
    parser.add_argument("--model", choices=PROGRAMS, default="transe")
    parser.add_argument("--dim", type=int, default=250)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--pretrain-epochs", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--sample", type=int, help="rank only this many validation triples")
    arguments = parser.parse_args()
    kb = kg.load(arguments.data).split()
    with tempfile.TemporaryDirectory() as temp_directory:
        _write_peer_input(kb, Path(temp_directory))
        print_table(_compare_programs(kb, Path(temp_directory), arguments.model, arguments))


if __name__ == "__main__":
    main()
