"""`EmbeddingRun`: the released interface to a finished embedding run."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from embeddings.settings import EmbeddingSettings
from embeddings.utils.errors import InputError
from embeddings.utils.resources import get_available_threads
from embeddings.weights import NamedArrays, compute_weight_shapes
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.file_names import WEIGHTS_FILE
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.input_paths import list_input_paths
from kg_pipeline.kb.subgraphs.subgraph import Subgraph
from kg_pipeline.kge.analysis.annotation import annotate_subgraph
from kg_pipeline.kge.analysis.error_detection import detect_errors
from kg_pipeline.kge.evaluation import Evaluation, get_split_triples, rank_split, summarize_ranks
from kg_pipeline.kge.export import build_triples_factory, export_embeddings
from kg_pipeline.kge.model import TrainedEmbeddings
from kg_pipeline.kge.prediction import find_similar_entities, predict_completions
from kg_pipeline.runs.finished_run import FinishedRun, RunSummary

if TYPE_CHECKING:
    from pykeen.models import ERModel
    from pykeen.triples import TriplesFactory

    from kg_pipeline.visualization.plots.plot import Plot

RUN_KIND = "embeddings"


def load_weight_tables(path: Path, expected_shapes: dict[str, tuple[int, ...]], mapped: bool = True) -> NamedArrays:
    """Load float32 tables and validate their shapes, because the kernels index them without bounds checks.

    Args:
        path: A safetensors file.
        expected_shapes: The name and shape of every table.
        mapped: Memory-map the file instead of reading it.

    Returns:
        The tables, in the order of `expected_shapes`.

    Raises:
        InputError: If the file is corrupt or has other tables.
    """
    tables = load_arrays(path, mapped)
    shapes = {name: table.shape for name, table in tables.items() if table.dtype == np.float32}
    if shapes != expected_shapes:
        raise InputError(f"{path} does not match its run's graph and settings. Restore the run from a copy.")
    return {name: tables[name] for name in expected_shapes}


class EmbeddingRun(FinishedRun, TrainedEmbeddings):
    """Trained embeddings of a graph, loaded from the run directory `path`.

    Methods take an entity by id, name or alias. They raise `InputError` for an invalid argument, and for a label
    that is unknown or has no vector.

    Attributes:
        path: The run directory.
        settings: Every setting, as resolved for this graph.
        kb: The graph, split as it was for training.
        weights: The model's tables by name. With reciprocal relations, each relation has two rows.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        FinishedRun.__init__(self, path, RUN_KIND, "train")
        self.settings = EmbeddingSettings.parse(self._manifest["settings"])
        self.weights = self._load_weights()
        self._validate_results()

    @cached_property
    def kb(self) -> KnowledgeBase:  # type: ignore[override]  # a cached property is writable
        """The graph, split as it was for training."""
        return self._load_graph()

    @cached_property
    def weights(self) -> NamedArrays:  # type: ignore[override]  # a cached property is writable
        """The model's tables by name."""
        return self._load_weights()

    def _load_weights(self) -> NamedArrays:
        with ThreadPoolExecutor(1) as executor:  # hash the weights while the graph loads
            verification = executor.submit(self._verify_outputs, WEIGHTS_FILE)
            shapes = compute_weight_shapes(self.settings, self.kb.num_train_entities, self.kb.num_train_relations)
            weights = load_weight_tables(self.path / WEIGHTS_FILE, shapes)
            verification.result()
        return weights

    def _get_result_types(self) -> dict[str, Any]:
        return {"triples_per_second": Real} if self.results["epochs"] else {}

    def __repr__(self) -> str:
        mrr_text = f", test MRR {self.metrics['mrr']:.3f}" if self.metrics else ""
        return f"<EmbeddingRun {self.path}: {self.settings.model}, dimension {self.settings.dim}{mrr_text}>"

    def _build_summary(self) -> RunSummary:
        evaluation = Evaluation(**self.results["test"])
        description = (
            f"{self.settings.model} on {self.kb.name}, dimension {self.settings.dim}. "
            f"Trained for {self.results['epochs']:,} epochs in {self.results['train_seconds']:,.1f} s, "
            f"and kept epoch {self.results['kept_epoch']:,}."
        )
        return [description, *evaluation.build_notes()], [evaluation.build_table(by_category=False)]

    def vector(self, entity: str) -> np.ndarray:
        """Return a copy of the row of `entity_vectors` that belongs to `entity`."""
        return self.entity_vectors[self.resolve_entity(entity)].copy()

    def score(self, head: str, relation: str, tail: str) -> float:
        """Score the triple (`head`, `relation`, `tail`). Higher is more plausible, on a scale specific to this run."""
        triple = [self.resolve_entity(head), self.resolve_relation(relation), self.resolve_entity(tail)]
        return float(self.score_rows(np.array([triple]))[0])

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        exclude_known: bool = False,
    ) -> pl.DataFrame:
        """Complete a triple from two of its parts. A self-loop is a candidate only if its relation has one in train.

        Args:
            head: The head entity, or None to predict it.
            relation: The relation, or None to predict it.
            tail: The tail entity, or None to predict it.
            top: The maximum number of results.
            exclude_known: Omit the triples that some split contains.

        Returns:
            In descending order of score: `id`, `name`, `score`, whether the triple is `known`, and its `split`. If the
            relation is symmetric, a triple that is stored only in reverse is known, with the reverse's `split`.
        """
        return predict_completions(self, (head, relation, tail), top, exclude_known)

    def similar(self, entity: str, *, top: int = 10) -> pl.DataFrame:
        """Find an entity's nearest neighbors by cosine similarity.

        Args:
            entity: The entity, which is excluded from the results.
            top: The maximum number of results.

        Returns:
            In descending order of similarity: `id`, `name`, and the cosine as `score`.
        """
        return find_similar_entities(self, self.resolve_entity(entity), top)

    def suspects(self, top: int = 20, relation: str | None = None) -> pl.DataFrame:
        """Find the stored triples that are most likely to be errors.

        Args:
            top: The maximum number of results.
            relation: Examine only this relation. By default, all.

        Returns:
            In descending order of anomaly score: `head`, `relation`, `tail`, `head_name`, `tail_name`, that score as
            `suspicion`, its main `reason`, `plausibility` in [0, 1], `split`, `expected_tail` and `expected_tail_name`.
        """
        return detect_errors(self, top, None if relation is None else self.resolve_relation(relation))

    def annotate(self, subgraph: Subgraph, predictions: int = 5) -> Subgraph:
        """Rate a subgraph's triples, and predict those that it lacks.

        Args:
            subgraph: From `KnowledgeBase.subgraph` of any copy of the graph. Labels are matched by id.
            predictions: The maximum number of predicted triples.

        Returns:
            A copy that shows each triple's plausibility, and the predicted triples as dashed edges.
        """
        return annotate_subgraph(self, subgraph, predictions)

    def map(
        self,
        method: str = "pca",
        *,
        colour: str | Mapping[str, object] | None = None,
        clusters: int | None = None,
        entities: Iterable[str] | None = None,
        labels: int = 30,
        sample: int | None = None,
        seed: int = 0,
    ) -> "Plot":
        """Plot the entity vectors in two dimensions.

        Args:
            method: pca or tsne.
            colour: A relation whose tails are types, or a mapping from entity to type. By default, k-means clusters.
            clusters: The number of clusters. By default 6.
            entities: The entities to plot. By default, all that have vectors.
            labels: How many entities of highest degree to label.
            sample: The maximum number of points. By default 5,000 for pca and 1,000 for tsne.
            seed: The seed of the sample, k-means and t-SNE.

        Returns:
            A plot whose frame has `id`, `name`, `x`, `y`, `degree` and `group`.
        """
        # scikit-learn and matplotlib are slow to import.
        from kg_pipeline.kge.analysis.projection_plot import plot_entities

        return plot_entities(self, method, colour, clusters, entities, labels, sample, seed)

    def translations(self, relation: str, *, labels: int = 40, sample: int = 20, seed: int = 0) -> "Plot":
        """Plot a relation's training triples as arrows, beside its translation. It needs a translational model.

        Args:
            relation: The relation.
            labels: The maximum number of labeled entities.
            sample: The maximum number of triples.
            seed: The seed of the sample.

        Returns:
            A plot whose frame has each triple's labels, coordinates and `cosine` with the translation.
        """
        from kg_pipeline.kge.analysis.translation_plot import plot_translations

        return plot_translations(self, self.resolve_relation(relation), labels, sample, seed)

    def evaluate(
        self,
        split: str = "test",
        *,
        sample: int | Literal["all"] | None = None,
        device: str = "cpu",
        threads: int | None = None,
    ) -> Evaluation:
        """Rank each triple's head and tail among all entities, with the triples of all splits filtered out.

        Args:
            split: train, valid or test.
            sample: The number of triples to sample for an estimate, or "all". By default all, unless it takes minutes.
            device: cpu or cuda.
            threads: The number of CPU threads. By default, one for each core.

        Returns:
            The metrics.
        """
        if not len(get_split_triples(self.kb, split)):
            raise InputError(f"{self.path} has no {split} triples. Evaluate its train split, or another run.")
        threads = threads or get_available_threads()
        ranked = rank_split(self.kb, self.settings, self.weights, split, sample, device, threads)
        return summarize_ranks(self.kb, split, ranked)

    def export(
        self, out: str | PathLike[str], format: str | None = None, *, table: str = "entities", overwrite: bool = False
    ) -> Path:
        """Write the vectors for other tools.

        Args:
            out: The output file or, for pykeen, directory.
            format: parquet, npy, word2vec or pykeen. By default, it is inferred from the suffix of `out`.
            table: entities or relations. A pykeen export contains both.
            overwrite: Replace an existing file or PyKEEN export, unless it is an input or belongs to a run or a study.

        Returns:
            The path that was written.
        """
        output_path = expand_user(out)
        export_embeddings(
            self,
            output_path,
            format,
            table,
            overwrite=overwrite,
            input_paths=list_input_paths(self.path, self),
            build_pykeen_model=self.to_pykeen,
        )
        return output_path

    def to_pykeen(self, device: str = "cpu") -> "ERModel":
        """Build a PyKEEN model on `device` with this run's scores. Training it leaves the run unchanged."""
        from embeddings.model_conversion import build_model

        return build_model(self.settings, self._load_weights(), device)

    def triples_factory(self, split: str = "train") -> "TriplesFactory":
        """Return the evaluable triples of `split` for PyKEEN, with the ids that the model of `to_pykeen` uses."""
        return build_triples_factory(self, split)
