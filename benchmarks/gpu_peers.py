"""TransE's training rate on one GPU, beside PyKEEN, PyG and SparseTransX, each at its fastest batch size.

The peers' timings exclude what can be prepared in advance, and PyKEEN trains on a sample of the triples.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from harness import DATA_HELP, print_table
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
from torch_geometric.nn import TransE as GeometricTransE

import kg_pipeline as kg
from embeddings.presets import resolve_settings
from embeddings.training import TrainingState, train_embeddings
from embeddings.triple_index import TripleIndex

DIM = 250
DEFAULT_NEGATIVES = 128
STEP_COUNT = 6


def _measure_kg_pipeline_rate(train_index: TripleIndex, preset: str, device: str) -> float:
    overrides = {"dim": DIM, "epochs": 4, "validations": 1, "device": device}
    settings = resolve_settings(len(train_index.triples), train_index.num_relations, preset, overrides)
    *_, state = train_embeddings(settings, train_index, train_index.triples[:0], TrainingState())
    return len(train_index.triples) / np.median([record.seconds for record in state.history])


def _sample_triples(train_index: TripleIndex, count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).choice(train_index.triples, count)).long()


def _measure_gpu_seconds(function: Callable[[], object], call_count: int) -> float:
    """Return the mean duration of a call, after one call to warm up."""
    function()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(call_count):
        function()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / call_count


def _measure_pykeen_rate(train_index: TripleIndex, device: str, batch_size: int) -> float:
    triples = _sample_triples(train_index, max(STEP_COUNT * batch_size, 1 << 15))
    factory = CoreTriplesFactory(triples, train_index.num_entities, train_index.num_relations)
    with torch.device(device):
        model = TransE(triples_factory=factory, embedding_dim=DIM, loss="nssa", random_seed=0)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer="adagrad",
        negative_sampler_kwargs={"num_negs_per_pos": DEFAULT_NEGATIVES},
        automatic_memory_optimization=False,
    )
    epoch_seconds = []
    train_epoch = loop._train_epoch

    def time_epoch(*arguments: object, **options: object) -> float:
        start = time.perf_counter()
        loss = train_epoch(*arguments, **options)
        epoch_seconds.append(time.perf_counter() - start)
        return loss

    loop._train_epoch = time_epoch
    loop.train(factory, 2, batch_size=batch_size, use_tqdm=False)
    return len(triples) / epoch_seconds[-1]


def _measure_sgd_rate(model: torch.nn.Module, compute_loss: Callable[[], Tensor], batch_size: int) -> float:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

    def run_step() -> None:
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()

    return batch_size / _measure_gpu_seconds(run_step, STEP_COUNT)


def _measure_pyg_rate(train_index: TripleIndex, device: str, batch_size: int, sparse: bool) -> float:
    with torch.device(device):
        model = GeometricTransE(train_index.num_entities, train_index.num_relations, DIM, sparse=sparse)
    columns = _sample_triples(train_index, batch_size).T.contiguous().to(device)
    return _measure_sgd_rate(model, lambda: model.loss(*columns), batch_size)


def _measure_sparse_transx_rate(train_index: TripleIndex, device: str, batch_size: int) -> float:
    import pandas as pd
    from fastkg import SparseTransE
    from fastkg.utils import sparsify

    with torch.device(device):
        model = SparseTransE(train_index.num_entities, train_index.num_relations, DIM, norm_order=1)
    positives = pd.DataFrame(_sample_triples(train_index, batch_size).numpy(), columns=["from", "rel", "to"])
    negatives = positives.assign(to=np.random.default_rng(0).integers(train_index.num_entities, size=batch_size))
    matrices = [
        sparsify(train_index.num_entities, train_index.num_relations, frame).to(device)
        for frame in (positives, negatives)
    ]
    labels = torch.ones(batch_size, device=device)
    loss = torch.nn.MarginRankingLoss(margin=1)
    return _measure_sgd_rate(model, lambda: loss(*model(*matrices), labels), batch_size)


def _find_best_rate(measure_rate: Callable[[int], float], batch_sizes: list[int]) -> tuple[float, int]:
    results = []
    with suppress(torch.OutOfMemoryError):
        for batch_size in batch_sizes:
            results.append((measure_rate(batch_size), batch_size))
    torch.cuda.empty_cache()
    return max(results)


def _compare_rates(train_index: TripleIndex, device: str, has_sparse_transx: bool) -> Iterator[dict[str, str]]:
    one_negative_peers = {
        "PyG": partial(_measure_pyg_rate, sparse=False),
        "PyG, sparse": partial(_measure_pyg_rate, sparse=True),
    }
    if has_sparse_transx:
        one_negative_peers["SparseTransX"] = _measure_sparse_transx_rate
    comparisons = [
        ("default", DEFAULT_NEGATIVES, {"PyKEEN": _measure_pykeen_rate}, range(10, 17, 2)),
        ("paper", 1, one_negative_peers, range(15, 22, 2)),
    ]
    for preset, negative_count, peers, exponents in comparisons:
        kg_pipeline_rate = _measure_kg_pipeline_rate(train_index, preset, device)
        batch_sizes = [min(2**exponent, len(train_index.triples)) for exponent in exponents]
        for name, measure_rate in peers.items():
            rate, batch_size = _find_best_rate(partial(measure_rate, train_index, device), sorted(set(batch_sizes)))
            yield {
                "Negatives": str(negative_count),
                "Peer": name,
                "Peer batch size": f"{batch_size:,}",
                "Peer triples/s": f"{rate:,.0f}",
                "kg-pipeline": f"{kg_pipeline_rate:,.0f}",
                "Ratio": f"{kg_pipeline_rate / rate:.1f}x",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help=DATA_HELP)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sparse-transx", help="the directory that holds its package, fastkg")
    arguments = parser.parse_args()
    if arguments.sparse_transx:
        sys.path.append(arguments.sparse_transx)
    kb = kg.load(arguments.data)
    train_index = TripleIndex(kb.train, kb.num_train_entities, kb.num_train_relations)
    print_table(_compare_rates(train_index, arguments.device, bool(arguments.sparse_transx)))


if __name__ == "__main__":
    main()
