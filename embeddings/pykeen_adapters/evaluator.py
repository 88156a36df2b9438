"""The backends' ranking as a PyKEEN evaluator, with all of its rank-based metrics."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import Model
from tqdm.auto import tqdm

from embeddings.backends.base import ModelHandle, Ranker
from embeddings.backends.registry import select_ranking_backend
from embeddings.model_conversion import find_overridden_methods, infer_model_settings
from embeddings.pykeen_tables import get_embeddings
from embeddings.ranking import compute_rank_counts
from embeddings.triple_index import TripleIndex, to_directed_triples, validate_ids
from embeddings.utils.errors import InputError
from embeddings.weights import validate_weights_bounded


class FusedEvaluator(RankBasedEvaluator):
    """`RankBasedEvaluator`'s results, without a (batch, entities, dim) tensor or a scan of all triples per batch.

    PyKEEN's own evaluation serves a model that the backends cannot score, a ranking among only some entities, an
    inductive `mode`, and a subclass that overrides `process_scores_`.
    """

    def _evaluate_on_device(
        self,
        model: Model,
        mapped_triples: Any,
        batch_size: int | None,
        slice_size: int | None,
        device: torch.device,
        all_pos_triples: Any,
        targets: Collection[Any],
        tqdm_kwargs: Any,
        **kwargs: Any,
    ) -> Any:
        needs_scores = type(self).process_scores_ is not RankBasedEvaluator.process_scores_
        ranks_all_entities = kwargs.get("restrict_entities_to") is None and self.mode is None
        ranker = _build_ranker(model.to(device).eval()) if ranks_all_entities and not needs_scores else None
        if ranker is None:
            return super()._evaluate_on_device(
                model,
                mapped_triples,
                batch_size,
                slice_size,
                device,
                all_pos_triples,
                targets,
                tqdm_kwargs,
                **kwargs,
            )
        triples = mapped_triples.cpu().numpy()
        validate_ids(triples, model.num_entities, model.num_real_relations)
        filter_triples = np.empty((0, 3)) if all_pos_triples is None else all_pos_triples.cpu().numpy()
        filter_index = TripleIndex(filter_triples, model.num_entities, model.num_real_relations)
        self.clear()
        self.num_entities = model.num_entities
        progress_options = {"desc": f"Evaluating on {device}", "total": len(triples) * len(targets), "unit": "query"}
        with tqdm(**progress_options | dict(tqdm_kwargs)) as progress_bar:
            for target in targets:
                queries = to_directed_triples(triples, inverse=target == "head")
                counts = compute_rank_counts(ranker, queries, filter_index, progress_bar.update)
                optimistic, pessimistic, candidate_counts = 1 + counts.T
                self.ranks[target, "optimistic"].append(optimistic)
                self.ranks[target, "pessimistic"].append(pessimistic)
                self.ranks[target, "realistic"].append((optimistic + pessimistic) / 2)
                self.num_candidates[target].append(candidate_counts)
        return self.finalize()


def _build_ranker(model: Any) -> Ranker | None:
    """Return None if no backend would rank as the model's own `predict` does."""
    try:
        model_settings = infer_model_settings(model)
    except InputError:
        return None
    has_extra_rows = get_embeddings(model)["entities"].max_id != model.num_entities
    can_saturate = model.predict_with_sigmoid  # which creates ties
    if has_extra_rows or can_saturate or any(find_overridden_methods(model)):
        return None
    handle = ModelHandle(model, model_settings, str(model.device))
    backend = select_ranking_backend(handle)
    if not backend.uses_pykeen_model:  # the other backends detect NaN scores themselves
        validate_weights_bounded(handle.weights)
    return backend.build_ranker(handle, torch.get_num_threads())
