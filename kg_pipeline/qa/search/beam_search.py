"""UHop's hop-by-hop beam search, and the baseline that scores every path up to a length."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kg_pipeline.qa.models.base import RelationScorer, ScorerState, select_state
from kg_pipeline.qa.models.layers import PADDING_ID
from kg_pipeline.qa.search.states import (
    EMPTY_IDS,
    CandidatePathState,
    Frontier,
    SearchState,
    enumerate_paths,
    follow_path,
)
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.relation_paths import RelationPath
from kg_pipeline.utils.ragged import pad_sequences

_STOP_ACTION = PADDING_ID  # so the scorer ignores it
_MAX_CANDIDATES_PER_CHUNK = 1 << 15  # including padding
_PRUNING_THRESHOLD = 6.0  # in log probability, below the best expansion


class Hypothesis(NamedTuple):
    """A relation path in the beam.

    Attributes:
        batch_index: The index of its question in the batch.
        search_state: The state at the end of the path.
        path: The directed relations followed so far.
        score: The score of the last relation when it was selected, which is also the score of stopping.
        log_probability: The sum of the log probabilities of its actions.
        penalty: The sum of the penalties of its missing relations.
        is_tied: Whether one of its actions had the same probability as another.
        is_truncated: Whether it was ended by `max_hops` instead of by the stop action.
    """

    batch_index: int
    search_state: SearchState
    path: RelationPath = ()
    score: float = -math.inf
    log_probability: float = 0.0
    penalty: float = 0.0
    is_tied: bool = False
    is_truncated: bool = False

    def rank_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `Frontier.rank_entities` at the end of the path, or empty arrays if there is no path or no graph."""
        if self.path and isinstance(self.search_state, Frontier):
            return self.search_state.rank_entities()
        return EMPTY_IDS, EMPTY_IDS


# The result for a question that has no state to start from.
NULL_HYPOTHESIS = Hypothesis(0, CandidatePathState(()), log_probability=-math.inf)


class _Expansion(NamedTuple):
    """A hypothesis and one action that it can take. `log_probability` and `is_tied` include that action."""

    parent: Hypothesis
    parent_row: int  # in the scorer state
    action: int  # a directed relation, or `_STOP_ACTION`
    score: float
    log_probability: float
    is_tied: bool


@dataclass(frozen=True)
class PathSearch:
    """Finds the best relation path for each question of a batch.

    Attributes:
        scorer: The relation scorer.
        relation_table: Its encoding of all directed relations, in the order of their ids.
        settings: Provides `search`, `beam`, `max_hops`, `path_hops` and `logit_scale`.
    """

    scorer: RelationScorer
    relation_table: Any
    settings: QASettings

    def find_best_paths(
        self, scorer_state: ScorerState, starts: Sequence[SearchState]
    ) -> tuple[list[Hypothesis], list[int]]:
        """Run the search that `settings.search` names.

        Args:
            scorer_state: The scorer's initial state, with one row for each question.
            starts: The initial search state of each question.

        Returns:
            The best hypothesis for each question, and the number of candidates that were scored for it.
        """
        if self.settings.search == "uhop":
            return self._run_beam_search(scorer_state, starts)
        return self._run_exhaustive_search(scorer_state, starts)

    def _run_beam_search(
        self, scorer_state: ScorerState, starts: Sequence[SearchState]
    ) -> tuple[list[Hypothesis], list[int]]:
        """At each hop, stopping competes with every candidate relation. A beam of one is UHop's greedy search."""
        active = [Hypothesis(batch_index, start) for batch_index, start in enumerate(starts)]
        best_finished = [hypothesis._replace(log_probability=-math.inf) for hypothesis in active]
        candidate_counts = [0] * len(starts)
        while True:
            actions = []
            for hypothesis in active:
                state = hypothesis.search_state
                actions.append(np.concatenate([[_STOP_ACTION], state.directed_relations, state.missing_relations]))
                candidate_counts[hypothesis.batch_index] += len(actions[-1]) - 1  # stopping is not scored
            expansions = self._expand_hypotheses(scorer_state, active, actions)
            beam = self._select_expansions(expansions, best_finished)
            if not beam:
                return best_finished, candidate_counts
            active = [_extend_hypothesis(expansion) for expansion in beam]
            parent_rows = torch.tensor([expansion.parent_row for expansion in beam], device=self.scorer.device)
            relations = torch.tensor([expansion.action for expansion in beam], device=self.scorer.device)
            parent_state = select_state(scorer_state, parent_rows)
            scorer_state = self.scorer.advance_state(parent_state, self.relation_table, relations)

    def _expand_hypotheses(
        self, scorer_state: ScorerState, hypotheses: Sequence[Hypothesis], actions: Sequence[np.ndarray]
    ) -> Iterator[_Expansion]:
        """Yield the most probable expansions of each hypothesis."""
        for rows in _chunk_by_length(np.array([len(row_actions) for row_actions in actions])):
            chunk = [hypotheses[row] for row in rows]
            chunk_actions = pad_sequences([actions[row] for row in rows], PADDING_ID)
            chunk_state = select_state(scorer_state, torch.from_numpy(rows).to(self.scorer.device))
            scores = self._score_actions(chunk_state, chunk_actions)
            # Stopping keeps the last relation's earlier score. If it were rescored, repeating it would always tie.
            scores[:, 0] = [hypothesis.score for hypothesis in chunk]
            log_probabilities, order = self._rank_actions(chunk, scores)
            is_tied = (log_probabilities[:, :, None] == log_probabilities[:, None]).sum(axis=2) > 1
            is_unpruned = log_probabilities > log_probabilities[:, :1] - _PRUNING_THRESHOLD
            chunk_indices, ranks = is_unpruned.nonzero()
            columns = order[chunk_indices, ranks]
            for row, action, score, log_probability, is_action_tied in zip(
                rows[chunk_indices].tolist(),
                chunk_actions[chunk_indices, columns].tolist(),
                scores[chunk_indices, columns].tolist(),
                log_probabilities[is_unpruned].tolist(),
                is_tied[is_unpruned].tolist(),
                strict=True,
            ):
                parent = hypotheses[row]
                total_log_probability = parent.log_probability + log_probability
                yield _Expansion(parent, row, action, score, total_log_probability, parent.is_tied or is_action_tied)

    def _score_actions(self, scorer_state: ScorerState, actions: np.ndarray) -> np.ndarray:
        """Score the relations of a (num_hypotheses, num_actions) matrix. Padding and stopping score -inf."""
        scores = np.full(actions.shape, -np.inf)
        is_relation = actions != PADDING_ID
        if is_relation.any():
            candidates = torch.from_numpy(actions).to(self.scorer.device)
            relation_scores = self.scorer.score_candidates(scorer_state, self.relation_table, candidates)
            scores[is_relation] = relation_scores.cpu().numpy()[is_relation]
        return scores

    def _rank_actions(self, hypotheses: Sequence[Hypothesis], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log probabilities and columns of the top `beam + 1` actions. The extra one reveals ties."""
        states = [hypothesis.search_state for hypothesis in hypotheses]
        relation_counts = np.array([len(state.directed_relations) for state in states])
        penalties = np.array([state.missing_relation_penalty for state in states])
        is_missing = np.arange(scores.shape[1]) > relation_counts[:, None]
        logits = torch.from_numpy(scores * self.settings.logit_scale - penalties[:, None] * is_missing)
        # A stable sort ranks stopping first among equals, so a path is extended only by a strictly better relation.
        log_probabilities, order = logits.log_softmax(dim=1).sort(descending=True, stable=True)
        top_count = self.settings.beam + 1
        return log_probabilities[:, :top_count].numpy(), order[:, :top_count].numpy()

    def _select_expansions(self, expansions: Iterator[_Expansion], best_finished: list[Hypothesis]) -> list[_Expansion]:
        """Return the expansions that stay in each question's beam, and record finished ones in `best_finished`."""
        expansions_by_question = defaultdict(list)
        for expansion in expansions:
            expansions_by_question[expansion.parent.batch_index].append(expansion)
        beam = []
        for batch_index, ranked_expansions in expansions_by_question.items():
            ranked_expansions.sort(key=lambda expansion: -expansion.log_probability)
            pruning_bound = ranked_expansions[0].log_probability - _PRUNING_THRESHOLD
            for expansion in ranked_expansions[: self.settings.beam]:
                if expansion.log_probability <= max(best_finished[batch_index].log_probability, pruning_bound):
                    break
                if expansion.action == _STOP_ACTION or len(expansion.parent.path) == self.settings.max_hops:
                    best_finished[batch_index] = expansion.parent._replace(
                        log_probability=expansion.log_probability,
                        is_tied=expansion.is_tied,
                        is_truncated=expansion.action != _STOP_ACTION,
                    )
                else:
                    beam.append(expansion)
        return beam

    def _run_exhaustive_search(
        self, scorer_state: ScorerState, starts: Sequence[SearchState]
    ) -> tuple[list[Hypothesis], list[int]]:
        """Score every path of up to `path_hops` relations."""
        hypotheses = []
        candidate_counts = []
        for batch_index, start in enumerate(starts):
            paths = enumerate_paths(start, self.settings.path_hops)
            candidate_counts.append(len(paths))
            if not paths:
                hypotheses.append(Hypothesis(batch_index, start))
                continue
            indexed_paths = [(batch_index, path) for path in paths]
            scores = score_paths(self.scorer, self.relation_table, scorer_state, indexed_paths)
            best_index = int(scores.argmax())
            hypothesis = Hypothesis(
                batch_index,
                search_state=follow_path(start, paths[best_index])[-1],
                path=paths[best_index],
                score=float(scores[best_index]),
                log_probability=float((scores * self.settings.logit_scale).log_softmax(dim=0)[best_index]),
                is_tied=bool((scores == scores[best_index]).sum() > 1),
            )
            hypotheses.append(hypothesis)
        return hypotheses, candidate_counts


def score_paths(
    scorer: RelationScorer, relation_table: Any, state: ScorerState, paths: Sequence[tuple[int, RelationPath]]
) -> Tensor:
    """Score whole paths.

    Args:
        scorer: The relation scorer.
        relation_table: A result of its `encode_relations`.
        state: Its initial state for a batch of questions.
        paths: Pairs of a row of `state` and a path of indices into the table. Consecutive paths of one length are
            scored together, so sorting by length is fastest.

    Returns:
        The score of each path's last relation, of shape (num_paths,).
    """
    scores = []
    for _, group in groupby(paths, key=lambda indexed_path: len(indexed_path[1])):
        rows, *prefix_hops, last_hop = torch.tensor([(row, *path) for row, path in group], device=scorer.device).T
        path_state = select_state(state, rows)
        for relation_indices in prefix_hops:
            path_state = scorer.advance_state(path_state, relation_table, relation_indices)
        scores.append(scorer.score_candidates(path_state, relation_table, last_hop[:, None])[:, 0])
    return torch.cat(scores)


def _extend_hypothesis(expansion: _Expansion) -> Hypothesis:
    parent = expansion.parent
    state = parent.search_state
    penalty = parent.penalty
    if state.missing_relation_penalty and expansion.action not in state.directed_relations:
        penalty += state.missing_relation_penalty
    return Hypothesis(
        parent.batch_index,
        search_state=state.follow_relation(expansion.action),
        path=(*parent.path, expansion.action),
        score=expansion.score,
        log_probability=expansion.log_probability,
        penalty=penalty,
        is_tied=expansion.is_tied,
    )


def _chunk_by_length(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of chunks of similar lengths, so that one hub does not determine a whole batch's padding."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        chunk_size = max(1, _MAX_CANDIDATES_PER_CHUNK // lengths[order[0]])
        yield order[:chunk_size]
        order = order[chunk_size:]
