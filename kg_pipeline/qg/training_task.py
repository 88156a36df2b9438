"""The training objective of the networks: token-level cross-entropy with teacher forcing."""

import math

import numpy as np
import torch
from torch import Tensor

from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.triples import count_prior_occurrences
from kg_pipeline.qg.generation.neural_model import NeuralModel
from kg_pipeline.qg.models.networks import GTT5
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.utils.chunking import split_into_chunks

# A bucket is sorted by length and then split into batches, which reduces padding and still mixes relations.
_BATCHES_PER_BUCKET = 16
_MAX_VALIDATION_QUESTIONS = 4_000
_VALIDATION_BATCH_SIZE = 256


class _EncodedDataset:
    """Examples with their input features and target ids."""

    def __init__(self, model: NeuralModel, examples: QGExamples, context: GraphContext) -> None:
        self._model = model
        self._features = model.build_features(examples.triples, context, use_cache=True)
        self._encoded_templates = list(map(self._features.encode_template, examples.templates))
        self.target_lengths = np.array(list(map(len, self._encoded_templates)))
        self._sort_keys = self.target_lengths
        if isinstance(model.network, GTT5):  # T5's encoder computes on source padding, which the BiGRU skips
            self._sort_keys = self.target_lengths + self._features.source_lengths

    def __len__(self) -> int:
        return len(self.target_lengths)

    def compute_total_loss(
        self, example_indices: np.ndarray, rng: np.random.Generator | None = None, input_dropout: float = 0
    ) -> Tensor:
        """Return the negative log likelihood of the examples, summed over their tokens."""
        network = self._model.network
        batch = self._features.build_batch(example_indices, rng, input_dropout)
        targets = self._features.build_targets(batch, [self._encoded_templates[index] for index in example_indices])
        with self._model.enable_autocast():
            return -network.decoder.compute_log_likelihoods(network.encode(batch), targets).sum()

    def split_by_length(self, example_indices: np.ndarray, batch_size: int) -> list[np.ndarray]:
        """Group the examples into batches of similar length."""
        sorted_indices = example_indices[np.argsort(self._sort_keys[example_indices], kind="stable")]
        return split_into_chunks(sorted_indices, batch_size)


class QGTrainingTask:
    """The `TrainingTask` of question generation. A batch is an array of example indices.

    Args:
        model: The model to train.
        train_examples: A nonempty result of `QGExamples.filter_trainable`.
        validation_examples: A result of `QGExamples.filter_trainable`, which may be empty.
        context: The training graph.
        settings: The run's settings, with `batch_size` resolved.
    """

    def __init__(
        self,
        model: NeuralModel,
        train_examples: QGExamples,
        validation_examples: QGExamples,
        context: GraphContext,
        settings: QGSettings,
    ) -> None:
        assert settings.batch_size
        self._batch_size = settings.batch_size
        self._input_dropout = settings.hiding
        self._max_examples_per_relation = settings.repeats
        self._directed_relations = train_examples.triples.directed_relations
        self._train_dataset = _EncodedDataset(model, train_examples, context)
        self._validation_dataset = None
        if len(validation_examples):
            validation_sample = validation_examples.sample_subset(_MAX_VALIDATION_QUESTIONS)
            self._validation_dataset = _EncodedDataset(model, validation_sample, context)

    def build_batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Shuffle and batch the examples of one epoch.

        Args:
            rng: The epoch's random generator.

        Returns:
            Batches of examples with similar lengths, in random order.
        """
        order = rng.permutation(len(self._train_dataset))
        if self._max_examples_per_relation:
            ranks = count_prior_occurrences(self._directed_relations[order]).to_numpy()
            order = order[ranks < self._max_examples_per_relation]
        batches = []
        for bucket in split_into_chunks(order, _BATCHES_PER_BUCKET * self._batch_size):
            batches += self._train_dataset.split_by_length(bucket, self._batch_size)
        return [batches[index] for index in rng.permutation(len(batches))]

    def compute_loss(self, batch: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Compute the training loss.

        Args:
            batch: Example indices of shape (batch_size,).
            rng: Draws the input dropout and the neighbors.

        Returns:
            The scalar cross-entropy per token.
        """
        # Dividing by the actual token count would upweight the tokens of short questions, and shorten the output.
        expected_token_count = len(batch) * self._train_dataset.target_lengths.mean()
        return self._train_dataset.compute_total_loss(batch, rng, self._input_dropout) / expected_token_count

    def compute_validation_score(self) -> float | None:
        """Return the inverse perplexity of the validation examples, or None if there are none."""
        dataset = self._validation_dataset
        if dataset is None:
            return None
        batches = dataset.split_by_length(np.arange(len(dataset)), _VALIDATION_BATCH_SIZE)
        with torch.inference_mode():
            total_loss = sum(dataset.compute_total_loss(batch).item() for batch in batches)
        return math.exp(-total_loss / dataset.target_lengths.sum())
