"""The registered models as PyKEEN models.

PyKEEN's own TransH swaps the normal and the translation, and its TransR clamps projections in the scoring norm.

Exported pickles refer to the concrete classes, constrainers and initializers by name, so none can move or be renamed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from pykeen.models import ERModel
from pykeen.nn.modules import NormBasedInteraction, TransEInteraction
from pykeen.triples import KGInfo
from pykeen.utils import clamp_norm, negative_norm, negative_norm_of_sum
from torch import Tensor
from torch.nn.functional import normalize

from embeddings.interactions import get_interaction
from embeddings.interactions.array_ops import remove_component
from embeddings.pykeen_tables import get_embeddings, get_parameter
from embeddings.relation_ids import to_directed_relation
from embeddings.utils.errors import InputError


def unit_length(rows: Tensor) -> Tensor:
    """Return `rows`, of shape (..., dim), scaled to unit L2 norm."""
    return normalize(rows, dim=-1)


def unit_ball(rows: Tensor) -> Tensor:
    """Return `rows`, of shape (..., dim), with their L2 norms clamped to 1."""
    return clamp_norm(rows, maxnorm=1, p=2, dim=-1)


def _spread(rows: Tensor) -> Tensor:
    """Initialize vectors from U(-8 / dim, 8 / dim)."""
    bound = 8 / rows.shape[-1]
    return rows.uniform_(-bound, bound)


def _identity(matrices: Tensor) -> Tensor:
    """Initialize square matrices to the identity."""
    return matrices.copy_(torch.eye(matrices.shape[-1]))


def _initialize_projections(model_name: str, projections: Tensor) -> Tensor:
    """Initialize projections as the registered model does, from torch's seed."""
    rng = np.random.default_rng(torch.initial_seed())
    values = get_interaction(model_name).initialize_projections(tuple(projections.shape), rng)
    return projections.copy_(torch.from_numpy(values))


class RegisteredInteraction(NormBasedInteraction):
    """PyKEEN's module for the score function of a registered model.

    Attributes:
        model_name: The model's name in the registry.
    """

    model_name: str

    def forward(self, h: Tensor, r: Any, t: Tensor) -> Tensor:
        interaction = get_interaction(self.model_name)
        if interaction.has_projection:
            r, projections = r
            h = interaction.project_entities(h, projections)
            t = interaction.project_entities(t, projections)
        if interaction.is_translational:  # this adds the terms in the order that broadcasts least
            return negative_norm_of_sum(h, r, -t, p=self.p, power_norm=self.power_norm)
        queries = interaction.apply_relation(h, r, is_inverse=False)
        return negative_norm(queries - t) if interaction.is_distance else (queries * t.conj()).real.sum(-1)


class HyperplaneInteraction(RegisteredInteraction):
    """TransH's interaction module."""

    model_name = "transh"
    relation_shape = ("d", "d")


class MatrixInteraction(RegisteredInteraction):
    """TransR's interaction module."""

    model_name = "transr"
    relation_shape = ("d", "dd")


class InteractionModel(ERModel):
    """A PyKEEN model whose tables and constraints are those of a registered model.

    Args:
        triples_factory: The numbers of entities and relations.
        embedding_dim: The dimension of entities and relations.
        scoring_fct_norm: 1 or 2.
        power_norm: Whether to square the L2 distance.
        constraints: Whether to apply the norm constraints of the model's paper.
        reciprocal: Whether heads are predicted with a second copy of each relation. Unlike PyKEEN's inverse
            triples, this leaves relation ids as they are, in every `score_*` and `predict_*` method.
        kwargs: `ERModel`'s, such as `loss` and `random_seed`.

    Raises:
        InputError: If `reciprocal` is set and `triples_factory` creates inverse triples.
    """

    hpo_default: ClassVar[dict[str, Any]] = {
        "embedding_dim": {"type": int, "low": 16, "high": 512, "q": 16},
        "scoring_fct_norm": {"type": int, "low": 1, "high": 2},
    }
    model_name: str
    interaction_class: ClassVar[type[NormBasedInteraction]] = TransEInteraction
    projection_initializer: Callable[[Tensor], Tensor]

    def __init__(
        self,
        *,
        triples_factory: KGInfo,
        embedding_dim: int = 250,
        scoring_fct_norm: int = 1,
        power_norm: bool = False,
        constraints: bool = False,
        reciprocal: bool = False,
        **kwargs: Any,
    ) -> None:
        if reciprocal and triples_factory.create_inverse_triples:
            raise InputError("`reciprocal` and `create_inverse_triples` both add inverse relations. Use one of them.")
        self.constraints = constraints
        self.reciprocal = reciprocal
        num_relations = triples_factory.real_num_relations
        if reciprocal:
            triples_factory = KGInfo(triples_factory.num_entities, num_relations, create_inverse_triples=True)
        entity_kwargs, *relation_kwargs = self._build_embedding_kwargs(embedding_dim)
        super().__init__(
            triples_factory=triples_factory,
            interaction=self._build_interaction_module(embedding_dim, p=scoring_fct_norm, power_norm=power_norm),
            entity_representations_kwargs=entity_kwargs,
            relation_representations_kwargs=relation_kwargs,
            **kwargs,
        )
        if reciprocal:
            self.use_inverse_triples = False
            self.num_relations = num_relations

    def _build_interaction_module(self, dim: int, **kwargs: Any) -> NormBasedInteraction:
        return self.interaction_class(**kwargs)

    def _build_embedding_kwargs(self, dim: int) -> list[dict[str, Any]]:
        """Return the arguments of each table's `Embedding`: entities, relations and any projections."""
        interaction = get_interaction(self.model_name)
        entities: dict[str, Any] = {"shape": dim, "initializer": _spread}
        if interaction.is_complex:
            entities = {"shape": dim, "dtype": torch.cfloat}
        relations = dict(entities)
        if self.constraints:
            entities["constrainer"] = unit_length if interaction.constraints.unit_entities else unit_ball
        if self.constraints and interaction.constraints.bounded_translations:
            relations["constrainer"] = unit_ball
        if not interaction.has_projection:
            return [entities, relations]
        projections = {
            "shape": interaction.get_projection_shape(dim),
            "initializer": self.projection_initializer,
            "constrainer": unit_length if interaction.constraints.unit_projections else None,
        }
        return [entities, relations, projections]

    def _get_name(self) -> str:
        """Return the name in `repr`, which PyKEEN hashes to identify a checkpoint's model."""
        return type(self).__qualname__ if type(self) in RELEASED_CLASSES.values() else super()._get_name()

    def _get_representations(self, h: Any, r: Any, t: Any, *, mode: Any) -> Any:
        if self.reciprocal:  # `score_h` requests the inverse of relation r as ~r
            r = torch.arange(self.num_relations, device=self.device) if r is None else r
            r = torch.where(r < 0, to_directed_relation(~r, inverse=True), to_directed_relation(r))
        return super()._get_representations(h, r, t, mode=mode)

    def score_h(self, rt_batch: Any, *, heads: Any = None, **kwargs: Any) -> Any:
        if not self.reciprocal:
            return super().score_h(rt_batch, heads=heads, **kwargs)
        return self.score_t(torch.stack([rt_batch[:, 1], ~rt_batch[:, 0]], dim=1), tails=heads, **kwargs)

    def post_forward_pass(self) -> None:
        if self.reciprocal:  # only PyKEEN's training loops call this
            raise InputError(
                "PyKEEN's training loops would not train this model's reciprocal relations. "
                "Use FusedTrainingLoop, or a model with reciprocal=False."
            )

    def post_parameter_update(self) -> None:
        super().post_parameter_update()
        if self._has_orthogonal_translations and get_parameter(get_embeddings(self)["relations"]).requires_grad:
            self.constrain_translations()

    @property
    def _has_orthogonal_translations(self) -> bool:
        return self.constraints and get_interaction(self.model_name).constraints.orthogonal_translations

    @torch.no_grad()
    def constrain_translations(self) -> None:
        """Make each translation orthogonal to its projection vector, if the model's constraints require that."""
        if self._has_orthogonal_translations:
            embeddings = get_embeddings(self)
            translations = get_parameter(embeddings["relations"])
            translations.copy_(remove_component(translations, get_parameter(embeddings["projections"])))


class TransE(InteractionModel):
    """score = -||h + d - t|| (Bordes et al. 2013). Its constraint is ||h|| = ||t|| = 1."""

    model_name = "transe"


class TransH(InteractionModel):
    """score = -||P(h) + d - P(t)||, with P(e) = e - (e.w) w and ||w|| = 1 (Wang et al. 2014).

    Its constraints are ||h||, ||t|| <= 1 and d.w = 0.
    """

    model_name = "transh"
    interaction_class = HyperplaneInteraction
    projection_initializer = staticmethod(_spread)


class TransR(InteractionModel):
    """score = -||hM + d - tM||, with M starting as the identity (Lin et al. 2015).

    Its constraints are ||h||, ||t||, ||d|| <= 1, and ||hM||, ||tM|| <= 1, which `FusedTrainingLoop` penalizes.
    """

    model_name = "transr"
    interaction_class = MatrixInteraction
    projection_initializer = staticmethod(_identity)


class RegisteredModel(InteractionModel):
    """Any registered model. Its pickles load wherever that model is registered.

    Args:
        model_name: The model's name in the registry.
        kwargs: `InteractionModel`'s.
    """

    def __init__(self, *, model_name: str, **kwargs: Any) -> None:
        self.model_name = model_name
        self.projection_initializer = partial(_initialize_projections, model_name)
        super().__init__(**kwargs)

    def _build_interaction_module(self, dim: int, **kwargs: Any) -> NormBasedInteraction:
        module = RegisteredInteraction(**kwargs)
        module.model_name = self.model_name
        projection_shape = get_interaction(self.model_name).get_projection_shape(dim)
        if projection_shape:
            module.relation_shape = ("d", "d" if len(projection_shape) == 1 else "ed")
        return module


RELEASED_CLASSES = {model_class.model_name: model_class for model_class in (TransE, TransH, TransR)}
MODEL_CLASSES = (*RELEASED_CLASSES.values(), RegisteredModel)

# PyKEEN saves a model in a configuration by `__name__`, and would resolve "TransH" to its own class.
# Pickles use `__qualname__`, which stays.
for _model_class in RELEASED_CLASSES.values():
    _model_class.__name__ = f"Fused{_model_class.__qualname__}"
