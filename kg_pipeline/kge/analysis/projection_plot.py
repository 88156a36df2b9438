"""A two-dimensional projection of entity vectors, colored by cluster or by type."""

import logging
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from embeddings.utils.errors import InputError, build_choice_error, validate_integer
from embeddings.weights import validate_weights_bounded
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.store import get_relation_triples_all_splits
from kg_pipeline.kge.analysis import MAX_SEED
from kg_pipeline.kge.model import TrainedEmbeddings
from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.plots.embedding_plots import MAX_GROUPS, draw_entity_scatter
from kg_pipeline.visualization.plots.label_placement import MAX_LABELS
from kg_pipeline.visualization.plots.plot import Plot

logger = logging.getLogger(__name__)

_DEFAULT_SAMPLE_SIZES = {"pca": 5_000, "tsne": 1_000}
_MAX_SAMPLE_SIZES = {"pca": 100_000, "tsne": 10_000}
_MIN_POINTS = 2
_DEFAULT_CLUSTER_COUNT = 6
_MAX_PERPLEXITY = 30


def plot_entities(
    model: TrainedEmbeddings,
    method: str,
    color_by: str | Mapping[str, object] | None,
    cluster_count: int | None,
    entities: Iterable[str] | None,
    label_count: int,
    sample_size: int | None,
    seed: int,
) -> Plot:
    """Project the directions of entity vectors to two dimensions, and draw them.

    Args:
        model: The embeddings.
        method: pca or tsne.
        color_by: A relation whose tails are types, a mapping from entity to type, or None for k-means clusters.
        cluster_count: The number of clusters, or None for the default. It must be None if `color_by` is set.
        entities: The labels of the entities to plot, or None for all that have vectors.
        label_count: How many entities of highest degree to label.
        sample_size: The maximum number of points, or None for the method's default.
        seed: The seed of the sample, k-means and t-SNE.

    Returns:
        The plot, whose frame is in descending order of degree.

    Raises:
        InputError: If an argument is invalid. Messages use the parameter names of `EmbeddingRun.map`.
    """
    if method not in _DEFAULT_SAMPLE_SIZES:
        raise build_choice_error("method", method, _DEFAULT_SAMPLE_SIZES)
    if color_by is not None and cluster_count is not None:
        raise InputError("Points are colored by type or by cluster. Pass colour or clusters, not both.")
    if sample_size is None:
        sample_size = _DEFAULT_SAMPLE_SIZES[method]
    if cluster_count is None:
        cluster_count = _DEFAULT_CLUSTER_COUNT
    sample_size = validate_integer("sample", sample_size, _MIN_POINTS, _MAX_SAMPLE_SIZES[method])
    cluster_count = validate_integer("clusters", cluster_count, 1, MAX_GROUPS)
    validate_integer("labels", label_count, 0, MAX_LABELS)
    validate_integer("seed", seed, 0, MAX_SEED)

    kb = model.kb
    population = _select_entities(model, entities)
    population_name = "entities"
    types = None if color_by is None else _find_types(kb, color_by, population)
    if types is not None and len(population) > sample_size and len(types) > 1:  # or the sample could miss a rare type
        population = types["entity"].to_numpy()
        population_name = "entities with a type"
    hub_count = min(label_count, sample_size // 2)
    indices = _sample_entities(kb, population, sample_size, hub_count, seed)
    caption = f"{len(population):,} {population_name}."
    if len(indices) < len(population):
        strategy = f"the {hub_count} of highest degree and a random sample" if hub_count else "a random sample"
        caption = f"{sample_size:,} of {len(population):,} {population_name}: {strategy} (seed {seed})."

    vectors = model.entity_vectors[indices]
    validate_weights_bounded({"entities": vectors})
    vectors = normalize(vectors.astype(np.float64))  # as in `EmbeddingRun.similar`, only directions count
    points, axis_names = _reduce_to_2d(vectors, method, seed)
    degrees = kb.adjacency.get_degrees(indices)
    frame = kb.entities[indices].select("id", "name", x=points[:, 0], y=points[:, 1], degree=degrees)

    if types is None:
        frame = frame.with_columns(group=_cluster_vectors(vectors, cluster_count, seed))
        legend = _build_cluster_legend(frame)
        caption += " Colors are k-means clusters of the embeddings, each named after its entity of highest degree."
    else:
        frame = frame.with_columns(
            group=pl.Series(indices).replace_strict(types["entity"], types["type"], default=None)
        )
        type_counts = frame["group"].drop_nulls().value_counts().sort("count", "group", descending=[True, False])
        legend = {group: group for group in type_counts["group"]}
        caption += f" Colored by {truncate_label(color_by, 30) if isinstance(color_by, str) else 'type'}."
    title = f"Entities of {truncate_label(kb.name, 20)} in {model.settings.model}, dimension {model.settings.dim}"
    return draw_entity_scatter(frame, legend, label_count, title, caption, axis_names)


def _select_entities(model: TrainedEmbeddings, entities: Iterable[str] | None) -> np.ndarray:
    """Return the sorted indices of those `entities` that have vectors. None selects all."""
    if isinstance(entities, str):
        entities = [entities]
    vector_count = len(model.entity_vectors)
    indices = np.arange(vector_count) if entities is None else np.unique(_find_entity_indices(model.kb, entities))
    missing_count = np.count_nonzero(indices >= vector_count)
    if missing_count:
        logger.warning(
            f"{missing_count:,} of these entities occur only in held-out triples, and have no vector to plot."
        )
    indices = indices[indices < vector_count]
    if len(indices) < _MIN_POINTS:
        raise InputError(f"A plot needs {_MIN_POINTS} entities with vectors, got {len(indices)}. Pass more entities.")
    return indices


def _find_entity_indices(kb: KnowledgeBase, entities: Iterable[str]) -> np.ndarray:
    """Look up ids in one batch, since there may be millions, and names and aliases one by one."""
    texts = pl.Series("id", list(map(str, entities)), pl.String)
    indices = kb.entity_terms.find_ids(texts).cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    is_name = indices < 0
    indices[is_name] = [kb.entity_index(text) for text in texts.filter(is_name)]
    return indices


def _find_types(kb: KnowledgeBase, color_by: str | Mapping[str, object], entities: np.ndarray) -> pl.DataFrame:
    """Return the `entity` index and `type` of each of `entities` that has a type. Of several, the most frequent."""
    if isinstance(color_by, str):
        triples = get_relation_triples_all_splits(kb, kb.relation_index(color_by))
        indices = triples[:, 0]
        type_names = kb.entities[triples[:, 2]].select(pl.coalesce("name", "id")).to_series()
    elif isinstance(color_by, Mapping):
        indices = _find_entity_indices(kb, color_by)
        type_names = pl.Series([None if value is None else str(value) for value in color_by.values()], dtype=pl.String)
    else:
        raise InputError(f"colour must be a relation or a mapping from entity to type, got {type(color_by).__name__}.")
    types = pl.DataFrame({"entity": indices.astype(np.int64), "type": type_names})
    types = types.filter(np.isin(indices, entities)).drop_nulls()
    if types.is_empty():
        raise InputError("None of these entities has a type. Set colour to a relation that they are heads of.")
    types = types.sort(pl.len().over("type"), "type", descending=[True, False])
    return types.filter(pl.col("entity").is_first_distinct()).sort("entity")


def _sample_entities(kb: KnowledgeBase, entities: np.ndarray, size: int, hub_count: int, seed: int) -> np.ndarray:
    """Return up to `size` of `entities`, by descending degree: the first `hub_count`, and a sample of the others."""
    entities = entities[np.argsort(-kb.adjacency.get_degrees(entities), kind="stable")]
    if len(entities) <= size:
        return entities
    hubs, others = np.split(entities, [hub_count])
    sampled_indices = np.random.default_rng(seed).choice(len(others), size - hub_count, replace=False)
    return np.concatenate([hubs, others[np.sort(sampled_indices)]])


def _reduce_to_2d(vectors: np.ndarray, method: str, seed: int) -> tuple[np.ndarray, list[str]]:
    """Return points of shape (num_vectors, 2), and the names of the two axes."""
    vectors = np.pad(vectors, [(0, 0), (0, 1)])  # a dimension of 1 still gets two axes
    if not np.ptp(vectors, axis=0).any():
        raise InputError("These entities' vectors all have the same direction. Pass other entities, or train longer.")
    if method == "tsne":
        perplexity = min(_MAX_PERPLEXITY, max(1, (len(vectors) - 1) / 3))
        return TSNE(perplexity=perplexity, random_state=seed).fit_transform(vectors), ["t-SNE 1", "t-SNE 2"]
    pca = PCA(2, random_state=seed)
    points = pca.fit_transform(vectors)
    variance_ratios = enumerate(pca.explained_variance_ratio_, 1)
    return points, [f"Principal component {number} ({ratio:.0%} of the variance)" for number, ratio in variance_ratios]


def _cluster_vectors(vectors: np.ndarray, cluster_count: int, seed: int) -> pl.Series:
    """Return each vector's k-means cluster as a string. Clusters are numbered from 1, by descending size."""
    kmeans = KMeans(min(cluster_count, len(vectors) // 2), n_init=4, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # equal vectors give fewer clusters
        assignments = kmeans.fit_predict(vectors)
    size_ranks = np.argsort(-np.bincount(assignments), kind="stable").argsort()
    return pl.Series(size_ranks[assignments] + 1).cast(pl.String)


def _build_cluster_legend(frame: pl.DataFrame) -> dict[str, str]:
    """Name each cluster after its first entity in `frame`."""
    first_members = frame.group_by("group", maintain_order=True).agg(pl.coalesce("name", "id").first())
    first_members = first_members.sort(pl.col("group").cast(int))
    return {group: f"{group}: {truncate_label(name, 14)}" for group, name in first_members.rows()}
