"""Training losses for relation scorers: UHop's per-hop losses, and the all-paths baseline's ranking loss."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from kg_pipeline.qa.data.weak_supervision import TrainingExample, WeightedPath
from kg_pipeline.qa.models.base import RelationScorer
from kg_pipeline.qa.models.layers import MASKED_LOGIT, PADDING_ID, gather_rows
from kg_pipeline.qa.search.beam_search import score_paths
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.utils.ragged import pad_sequences


def compute_uhop_loss(
    scorer: RelationScorer,
    examples: Sequence[TrainingExample],
    shared_negatives: np.ndarray,
    settings: QASettings,
    rng: np.random.Generator,
) -> Tensor:
    """Sum the losses for selecting a relation, continuing and stopping over the hops of all gold paths at once.

    Args:
        scorer: The model.
        examples: A batch.
        shared_negatives: Directed relation ids that are negatives at every hop, in addition to the frontier's.
        settings: Provides `loss`, `margin` and `wrong`.
        rng: The generator for sampling the frontier's negatives.

    Returns:
        The scalar mean loss over the examples.
    """
    # With the longest paths first, those that continue at any hop are a prefix of the batch.
    indexed_paths = sorted(_list_gold_paths(examples), key=lambda indexed_path: -len(indexed_path[1].path))
    example_indices, gold_paths = zip(*indexed_paths, strict=True)
    candidates_by_hop = []
    for hop in range(len(gold_paths[0].path) + 1):
        candidates_by_hop.append(_build_hop_candidates(gold_paths, hop, shared_negatives, settings.wrong, rng))
    relations = np.unique(np.concatenate([candidates[candidates != PADDING_ID] for candidates in candidates_by_hop]))
    relation_table = scorer.encode_relations(torch.from_numpy(relations).to(scorer.device))
    state = scorer.init_state([examples[index].template for index in example_indices])

    path_losses = torch.zeros(len(gold_paths), device=scorer.device)
    stop_scores = torch.full_like(path_losses, MASKED_LOGIT)  # a path cannot stop before its first hop
    for candidates in candidates_by_hop:
        is_padding = candidates == PADDING_ID
        if is_padding.all():
            break
        table_indices = np.where(is_padding, PADDING_ID, relations.searchsorted(candidates))
        candidate_indices = torch.from_numpy(table_indices).to(scorer.device)
        scores = scorer.score_candidates(state, relation_table, candidate_indices)
        scores = scores.masked_fill(candidate_indices == PADDING_ID, MASKED_LOGIT)
        hop_losses = compute_hop_loss(scores, stop_scores, settings)
        path_losses = path_losses + nn.functional.pad(hop_losses, (0, len(gold_paths) - len(candidates)))
        continuing_count = np.count_nonzero(~is_padding[:, 0])
        if continuing_count:
            state = {name: tensor[:continuing_count] for name, tensor in state.items()}
            state = scorer.advance_state(state, relation_table, candidate_indices[:continuing_count, 0])
            stop_scores = scores[:continuing_count, 0]
    return _marginalize_over_paths(path_losses, example_indices, gold_paths)


def compute_hop_loss(scores: Tensor, stop_scores: Tensor, settings: QASettings) -> Tensor:
    """Compute the loss of one hop, in which the gold action should outscore all others.

    Args:
        scores: Scores of shape (num_paths, num_candidates), with `MASKED_LOGIT` for padding. Column 0 is the gold
            relation, or padding if the gold action is to stop. The other columns are negatives.
        stop_scores: The score of each path's previous relation, which is the score of stopping, of shape (num_paths,).
        settings: Provides `loss` and `margin`.

    Returns:
        Losses of shape (num_paths,), in units of logits.
    """
    gold_scores = scores[:, 0]
    negative_scores = scores[:, 1:]
    should_continue = gold_scores > MASKED_LOGIT
    target_scores = torch.where(should_continue, gold_scores, stop_scores)
    if settings.loss == "softmax":
        differences = torch.cat([scores, stop_scores[:, None]], dim=1) - target_scores[:, None]
        return (differences * settings.logit_scale).logsumexp(dim=1)
    hinge_losses = (settings.margin - target_scores[:, None] + negative_scores).relu()
    negative_counts = (negative_scores > MASKED_LOGIT).sum(dim=1).clamp(min=1)
    ranking_losses = hinge_losses.sum(dim=1) / negative_counts
    continuation_losses = (settings.margin - gold_scores + stop_scores).relu() * should_continue
    return (ranking_losses + continuation_losses) * settings.logit_scale


def compute_all_paths_loss(
    scorer: RelationScorer, examples: Sequence[TrainingExample], settings: QASettings, rng: np.random.Generator
) -> Tensor:
    """Compute the baseline's loss, in which a whole gold path should outscore a sample of the candidate paths.

    Args:
        scorer: The model.
        examples: A batch whose examples have `candidate_paths`.
        settings: Provides `loss`, `margin` and `wrong`.
        rng: The generator for sampling negative paths.

    Returns:
        The scalar mean loss over the examples.
    """
    indexed_paths = _list_gold_paths(examples)
    comparisons = []  # for each gold path: (example index, path) for itself and then for its negatives
    for example_index, gold in indexed_paths:
        other_paths = [path for path in examples[example_index].candidate_paths if path != gold.path]
        negative_paths = [other_paths[index] for index in rng.permutation(len(other_paths))[: settings.wrong]]
        comparisons.append([(example_index, path) for path in (gold.path, *negative_paths)])

    distinct_pairs = sorted(set(chain.from_iterable(comparisons)), key=lambda pair: (len(pair[1]), pair))
    relations = sorted(set(chain.from_iterable(path for _, path in distinct_pairs)))
    table_indices = {directed_relation: index for index, directed_relation in enumerate(relations)}
    table_paths = [(index, tuple(map(table_indices.__getitem__, path))) for index, path in distinct_pairs]
    relation_table = scorer.encode_relations(torch.tensor(relations, device=scorer.device))
    state = scorer.init_state([example.template for example in examples])
    pair_scores = score_paths(scorer, relation_table, state, table_paths)

    pair_indices = {pair: index for index, pair in enumerate(distinct_pairs)}
    index_rows = [list(map(pair_indices.__getitem__, pairs)) for pairs in comparisons]
    score_indices = torch.from_numpy(pad_sequences(index_rows, PADDING_ID)).to(scorer.device)
    scores = gather_rows(pair_scores, score_indices).masked_fill(score_indices == PADDING_ID, MASKED_LOGIT)
    path_losses = compute_hop_loss(scores, torch.full_like(scores[:, 0], MASKED_LOGIT), settings)
    example_indices, gold_paths = zip(*indexed_paths, strict=True)
    return _marginalize_over_paths(path_losses, example_indices, gold_paths)


def _list_gold_paths(examples: Sequence[TrainingExample]) -> list[tuple[int, WeightedPath]]:
    """Return every gold path of a batch with the index of its example."""
    indexed_paths = []
    for example_index, example in enumerate(examples):
        indexed_paths += [(example_index, gold) for gold in example.weighted_paths]
    return indexed_paths


def _build_hop_candidates(
    gold_paths: Sequence[WeightedPath],
    hop: int,
    shared_negatives: np.ndarray,
    max_frontier_negatives: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a padded row for each path that reaches `hop`: its next relation, if it has one, and then negatives."""
    active_paths = [gold for gold in gold_paths if len(gold.path) >= hop]
    gold_relations = np.array([[gold.path[hop] if hop < len(gold.path) else PADDING_ID] for gold in active_paths])
    negatives = pad_sequences([gold.candidate_relations[hop] for gold in active_paths], PADDING_ID)
    if negatives.shape[1] > max_frontier_negatives:
        # Sample without replacement by random sort keys. Adding 1 sorts padding and the gold relation last.
        sort_keys = rng.random(negatives.shape) + ((negatives == PADDING_ID) | (negatives == gold_relations))
        negatives = np.take_along_axis(negatives, sort_keys.argsort(axis=1)[:, :max_frontier_negatives], axis=1)
    negatives = np.hstack([negatives, np.tile(shared_negatives, (len(active_paths), 1))])
    return np.hstack([gold_relations, np.where(negatives == gold_relations, PADDING_ID, negatives)])


def _marginalize_over_paths(
    path_losses: Tensor, example_indices: Sequence[int], gold_paths: Sequence[WeightedPath]
) -> Tensor:
    """Average a soft minimum over each example's paths: for the softmax loss, the negative log marginal likelihood.

    A spurious path is consistent with one question, and the true path with all questions of its template. So the true
    path soon has the lowest loss, and then receives nearly all of the gradient.
    """
    all_examples = torch.arange(max(example_indices) + 1, device=path_losses.device)
    is_path_of_example = torch.tensor(example_indices, device=path_losses.device) == all_examples[:, None]
    log_likelihoods = path_losses.new_tensor([gold.log_weight for gold in gold_paths]) - path_losses
    return -torch.where(is_path_of_example, log_likelihoods, MASKED_LOGIT).logsumexp(dim=1).mean()
