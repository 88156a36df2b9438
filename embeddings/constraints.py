"""The norm constraints of a translational model, which every backend applies from this one description."""

from typing import NamedTuple


class Constraints(NamedTuple):
    """What the setting `constraints` enforces besides ||e|| <= 1 for entities. All norms are L2.

    Attributes:
        unit_entities: ||e|| = 1, so short entity vectors are scaled up too.
        bounded_translations: ||d|| <= 1.
        orthogonal_translations: d . w = 0 for the relation's projection vector w. It requires `unit_projections`.
        bounded_projected_entities: ||P(e)|| <= 1. It ties entities to relations, so it is a penalty in the loss:
            max(0, ||P(e)||^2 - 1) / 2.
        unit_projections: ||w|| = 1 for the projection vector w. This one holds with `constraints = false` too.
    """

    unit_entities: bool = False
    bounded_translations: bool = False
    orthogonal_translations: bool = False
    bounded_projected_entities: bool = False
    unit_projections: bool = False
