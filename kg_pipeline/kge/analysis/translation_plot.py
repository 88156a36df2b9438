"""A plot of a relation's triples as arrows, beside the relation's learned translation."""

import numpy as np

from embeddings import ranking
from embeddings.interactions import get_translational_model_names
from embeddings.relation_ids import to_directed_relation
from embeddings.scoring import project_entities
from embeddings.utils.errors import InputError, validate_integer
from embeddings.weights import validate_weights_bounded
from kg_pipeline.kb.frames import build_label_frame
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.analysis import MAX_SEED
from kg_pipeline.kge.model import TrainedEmbeddings
from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.plots.embedding_plots import draw_translation_arrows
from kg_pipeline.visualization.plots.label_placement import MAX_LABELS
from kg_pipeline.visualization.plots.plot import Plot

_MAX_ARROWS = 1_000
_MIN_ARROW_LENGTH = 1e-12


def plot_translations(model: TrainedEmbeddings, relation: int, label_count: int, sample_size: int, seed: int) -> Plot:
    """Draw training triples in the plane of the translation and of the first principal component orthogonal to it.

    Args:
        model: Embeddings of a translational model.
        relation: The relation's index.
        label_count: The maximum number of labeled entities.
        sample_size: The maximum number of triples.
        seed: The seed of the sample.

    Returns:
        The plot, whose frame has one row for each triple.

    Raises:
        InputError: If the model is not translational, or an argument is out of range.
    """
    interaction = model.settings.interaction
    if not interaction.is_translational:
        raise InputError(
            f"{interaction.name} is not a translational model, so it has no translation to plot. "
            f"Use map(), or train one of {', '.join(get_translational_model_names())}."
        )
    validate_integer("sample", sample_size, 1, _MAX_ARROWS)
    validate_integer("labels", label_count, 0, MAX_LABELS)
    validate_integer("seed", seed, 0, MAX_SEED)
    all_triples = get_relation_triples(model.kb.train, relation)
    triples = ranking.sample_triples(all_triples, sample_size, seed)
    vectors = model.entity_vectors[triples[:, ::2].T]  # (2, num_triples, dim): heads, then tails
    vectors = project_entities(model.settings, model.weights, to_directed_relation(relation), vectors)
    translation = model.relation_vectors[relation]
    validate_weights_bounded({"entities": vectors, "relations": translation})

    translation_length = float(np.linalg.norm(translation))
    x_axis = translation / (translation_length or 1)
    centered = vectors - vectors.mean(axis=(0, 1))
    x = centered @ x_axis
    residuals = centered - x[..., None] * x_axis
    y_axis = np.linalg.svd(np.concatenate(residuals), full_matrices=False).Vh[0]
    head_x, tail_x = x
    head_y, tail_y = residuals @ y_axis
    # This plane overstates the model's fit, so the caption gives the cosine in all dimensions.
    arrow_lengths = np.maximum(np.linalg.norm(vectors[1] - vectors[0], axis=1), _MIN_ARROW_LENGTH)
    cosines = (tail_x - head_x) / arrow_lengths
    frame = build_label_frame(model.kb, triples).with_columns(
        head_x=head_x, head_y=head_y, tail_x=tail_x, tail_y=tail_y, cosine=cosines
    )

    caption = f"All training triples ({len(all_triples):,})"
    if sample_size < len(all_triples):
        caption = f"{sample_size:,} of {len(all_triples):,} training triples, at random (seed {seed})"
    if interaction.projection_caption:
        caption += f", {interaction.projection_caption}"
    caption += (
        f". In all {model.settings.dim} dimensions, their mean cosine with the translation is {cosines.mean():.2f}."
    )
    title = f"{truncate_label(frame['relation'][0], 35)} in {interaction.name}"
    return draw_translation_arrows(frame, translation_length, label_count, title, caption)
