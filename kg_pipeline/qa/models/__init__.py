"""Relation scorers: models that score the next relation of a path against a question."""

from collections.abc import Callable
from pathlib import Path

from kg_pipeline.qa.models.abwim import ABWIM
from kg_pipeline.qa.models.base import RelationScorer
from kg_pipeline.qa.models.coverage_attention import RecurrentCoverageScorer
from kg_pipeline.qa.models.irn import IRN
from kg_pipeline.qa.models.siamese import BiCNN, HRBiLSTM
from kg_pipeline.qa.models.stored_names import STORED_NAMES
from kg_pipeline.qa.models.vocabulary import ScorerVocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.text_models.stored_names import register_stored_names

__all__ = ["RelationScorer", "ScorerVocabulary", "build_scorer"]

_SCORERS_WITHOUT_ENCODER: dict[str, Callable[[QASettings, ScorerVocabulary], RelationScorer]] = {
    "reader": RecurrentCoverageScorer,
    "hr-bilstm": HRBiLSTM,
    "abwim": ABWIM,
    "bicnn": BiCNN,
    "irn": IRN,
}


def build_scorer(
    settings: QASettings, vocabulary: ScorerVocabulary, encoder_directory: Path | None = None
) -> RelationScorer:
    """Construct the scorer that `settings.scorer` names.

    Args:
        settings: The scorer's name and hyperparameters.
        vocabulary: Its words and relations.
        encoder_directory: A run's saved encoder configuration and tokenizer. If not None, the pretrained weights are
            not loaded, and the caller must load the run's. Only the transformer scorer reads it.

    Returns:
        A scorer on the CPU, initialized from torch's global generator, whose state dict has the stored keys.
    """
    if settings.encoder is None:
        scorer = _SCORERS_WITHOUT_ENCODER[settings.scorer](settings, vocabulary)
    else:
        # Importing transformers takes seconds.
        from kg_pipeline.qa.models.transformer import TransformerCoverageScorer

        scorer = TransformerCoverageScorer(settings, vocabulary, encoder_directory)
    register_stored_names(scorer, STORED_NAMES)
    return scorer
