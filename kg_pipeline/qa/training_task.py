"""Batches, loss and validation for training a relation scorer."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from embeddings.relation_ids import count_directed_relations
from kg_pipeline.qa.data.dataset import QADataset
from kg_pipeline.qa.data.weak_supervision import TrainingExample
from kg_pipeline.qa.losses import compute_all_paths_loss, compute_uhop_loss
from kg_pipeline.qa.metrics import compute_example_metrics
from kg_pipeline.qa.models import RelationScorer
from kg_pipeline.qa.pipeline import QAPipeline
from kg_pipeline.qa.search.link_predictor import LinkPredictor
from kg_pipeline.qa.search.missing_relations import MissingRelationCandidates, MissingRelationPolicy

_PENALTY_CANDIDATES = (6.0, 3.0, 12.0)  # in order of preference, which breaks ties on validation
_UNIFORM_NEGATIVE_FRACTION = 0.25


class QATrainingTask:
    """The `TrainingTask` of a relation scorer.

    Args:
        dataset: The training and validation examples, and the resolved settings.
        scorer: The model to train.
    """

    def __init__(self, dataset: QADataset, scorer: RelationScorer) -> None:
        self.dataset = dataset
        self.scorer = scorer
        self.settings = dataset.settings
        self._gold_relations = np.concatenate([group[0].best_path for group in dataset.example_groups])

    def build_batches(self, rng: np.random.Generator) -> list[list[TrainingExample]]:
        """Sample and shuffle one epoch, with at most `repeats` of the questions that differ only in their topics.

        Args:
            rng: The epoch's generator.

        Returns:
            Batches of nearly equal sizes.
        """
        max_group_size = self.settings.repeats
        examples = []
        for group in self.dataset.example_groups:
            if len(group) <= max_group_size:
                examples += group
            else:
                examples += [group[index] for index in rng.choice(len(group), max_group_size, replace=False)]
        batch_count = math.ceil(len(examples) / self.settings.batch_size)
        batches = []
        for indices in np.array_split(rng.permutation(len(examples)), batch_count):
            batches.append([examples[index] for index in indices])
        return batches

    def compute_loss(self, batch: Sequence[TrainingExample], rng: np.random.Generator) -> Tensor:
        """Compute the loss that matches `settings.search`.

        Args:
            batch: One result of `build_batches`.
            rng: The generator for negative sampling.

        Returns:
            The scalar mean loss over the batch.
        """
        if self.settings.search == "all-paths":
            return compute_all_paths_loss(self.scorer, batch, self.settings, rng)
        return compute_uhop_loss(self.scorer, batch, self._sample_shared_negatives(rng), self.settings, rng)

    def compute_validation_score(self, policy: MissingRelationPolicy | None = None) -> float | None:
        """Answer the validation examples with the current weights.

        Args:
            policy: The treatment of missing relations. If None, they are no candidates.

        Returns:
            The mean over examples of the path accuracy or, without a gold path, the F1. None if there are no examples.
        """
        scores = []
        for prediction in self.build_pipeline(policy).predict_examples(self.dataset.validation_examples, self.settings):
            metrics = compute_example_metrics(prediction)
            scores.append(metrics["path_accuracy" if prediction.example.question.paths else "f1"])
        return float(np.mean(scores)) if scores else None

    def build_pipeline(self, policy: MissingRelationPolicy | None) -> QAPipeline:
        """Return a pipeline for the current weights. It caches relation encodings, so do not reuse it after an update.

        Args:
            policy: The treatment of missing relations. If None, they are no candidates.
        """
        return QAPipeline(self.dataset.kb, self.dataset.relations, self.scorer, self.dataset.linker, policy)

    def tune_missing_relation_penalty(self, link_predictor: LinkPredictor | None) -> MissingRelationPolicy | None:
        """Select the logit penalty for relations that have no edge at the current frontier.

        Evaluates each candidate penalty on the validation set, and also a search without such relations. A scorer that
        was trained without shared `negatives` has not learned to score them, so it is tuned only for a link predictor.

        Args:
            link_predictor: Predicts the target of a missing edge. If None, such a relation yields no answer.

        Returns:
            The policy with the highest validation score, or None if missing relations should be disabled.
        """
        dataset = self.dataset
        if not (dataset.kb and self.settings.search == "uhop" and (self.settings.negatives or link_predictor)):
            return None
        template_model = dataset.linker if dataset.is_generated else None
        candidates = MissingRelationCandidates(dataset.relations, dataset.frequent_relations, template_model)
        policies = [MissingRelationPolicy(candidates, penalty, link_predictor) for penalty in _PENALTY_CANDIDATES]
        if not dataset.validation_examples:
            return policies[0] if self.settings.negatives else None
        return max([*policies, None], key=lambda policy: self.compute_validation_score(policy) or 0)

    def _sample_shared_negatives(self, rng: np.random.Generator) -> np.ndarray:
        """Sample distinct relations: mostly gold relations of other questions, which are the hardest to distinguish."""
        uniform_count = int(self.settings.negatives * _UNIFORM_NEGATIVE_FRACTION)
        uniform_negatives = rng.integers(count_directed_relations(len(self.dataset.relations)), size=uniform_count)
        hard_negatives = rng.choice(self._gold_relations, self.settings.negatives - uniform_count)
        return np.union1d(uniform_negatives, hard_negatives)
