"""TransE's training with one negative and SGD, and exact ranking, beside PyKEEN on the same device.

PyKEEN gets a random subset of the triples, as all would take hours. Its cost per triple is the same.
"""

import argparse
import tempfile

import torch
from harness import DATA_HELP, measure_seconds, print_table
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory

import kg_pipeline as kg
from embeddings.ranking import sample_triples
from kg_pipeline.kge.evaluation import get_evaluable_triples


def _build_row(task: str, pykeen_rate: float, rate: float) -> dict[str, str]:
    ratio = rate / pykeen_rate
    return {
        "Triples/s": task,
        "PyKEEN": f"{pykeen_rate:,.2f}",
        "kg-pipeline": f"{rate:,.0f}",
        "Ratio": f"{ratio:,.0f}x",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dim", type=int, default=250)
    parser.add_argument("--batch-size", type=int, default=1024, help="PyKEEN's, in training")
    parser.add_argument("--steps", type=int, default=200, help="batches that PyKEEN trains on")
    parser.add_argument("--ranked", type=int, default=300, help="triples that PyKEEN ranks")
    parser.add_argument("--ranking-batch", type=int, default=4, help="PyKEEN's")
    arguments = parser.parse_args()
    kb = kg.load(arguments.data).split()
    device = arguments.device
    test_triples = get_evaluable_triples(kb, "test")

    with tempfile.TemporaryDirectory() as output_directory:
        settings = {"dim": arguments.dim, "epochs": 3, "validations": 1, "device": device}
        run = kg.train(kb, preset="paper", out=output_directory, **settings)
        training_rate = len(kb.train) / run.curve["seconds"][-1]
        ranking_rate = len(test_triples) / measure_seconds(run.evaluate, sample="all", device=device)
        factory = run.triples_factory()

    def sample_factory(batch_count: int) -> CoreTriplesFactory:
        triples = sample_triples(kb.train, batch_count * arguments.batch_size, seed=0)
        return factory.clone_and_exchange_triples(torch.from_numpy(triples).long())

    model = TransE(triples_factory=factory, embedding_dim=arguments.dim, random_seed=0).to(device)
    loop = SLCWATrainingLoop(model=model, triples_factory=factory, optimizer="sgd", automatic_memory_optimization=False)
    options = {"batch_size": arguments.batch_size, "use_tqdm": False}
    loop.train(sample_factory(1), 1, **options)  # warm-up
    loop.optimizer.state["trained"] = {}  # SGD has no state, without which PyKEEN refuses to continue
    subset = sample_factory(arguments.steps)
    pykeen_training_rate = subset.num_triples / measure_seconds(
        loop.train, subset, 2, continue_training=True, **options
    )
    loop.optimizer = None
    test_subset = torch.from_numpy(test_triples[: arguments.ranked]).long()
    options |= {"batch_size": arguments.ranking_batch, "additional_filter_triples": factory.mapped_triples}
    pykeen_ranking_rate = len(test_subset) / measure_seconds(
        RankBasedEvaluator().evaluate, model, test_subset, **options
    )

    training_row = _build_row("Training", pykeen_training_rate, training_rate)
    print_table([training_row, _build_row("Ranking", pykeen_ranking_rate, ranking_rate)])


if __name__ == "__main__":
    main()
