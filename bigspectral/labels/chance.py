"""What chance alone would make of a graph."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from bigspectral.labels.criterion import FLOOR, RAGGED_FLOOR

# The groups of a random graph keep the edges that made them, and those of a mesh have rough rims.
_RANDOM_THINNESS, _MESH_THINNESS = 0.2, 0.42


@dataclass(frozen=True)
class Chance:
    """What decides how strong a border chance alone would give."""

    #: The intrinsic dimension of the rows; None for a network.
    dimension: float | None
    #: For a network, how many equal edges per row would say as much as its own.
    edges_per_row: float = 0.0
    #: Whether many nodes have few edges, as in a social network and never in a neighbour graph.
    is_ragged: bool = False
    #: For a network, 1 / the dimension of a mesh whose groups would leak as little as its own.
    thinness: float = 0.0

    @property
    def flatness(self) -> float:
        """1 in a plane or on a line, falling to 0 in many dimensions."""
        if self.dimension is not None:
            return min(2 / self.dimension, 1.0)
        return float(np.interp(self.thinness, (_RANDOM_THINNESS, _MESH_THINNESS), (0, 1)))

    @property
    def floor(self) -> float:
        return RAGGED_FLOOR if self.is_ragged else FLOOR

    def explains(self, sides: np.ndarray, ties: np.ndarray) -> np.ndarray:
        """Whether telling two sides of a network apart saves less in describing their edges than
        their labels cost. `sides` has a pair of branches for each tie between them.
        """
        if self.dimension is not None:
            return np.zeros(len(ties), bool)
        inner, between = np.maximum(sides["volume"] - sides["cut"], 0).T, ties + 1e-300
        counts = np.array([[inner[0], between], [between, inner[1]]])
        ends = counts.sum(axis=1)
        expected = np.maximum(ends * ends[:, None] / ends.sum(axis=0), 1e-300)
        saved = self.edges_per_row * xlogy(counts, counts / expected).sum(axis=(0, 1))
        spent = -xlogy(sides["rows"], sides["rows"] / sides["rows"].sum(axis=1)[:, None]).sum(1)
        # A ragged network's groups are less pure than its communities will be, so half is enough.
        return (between >= expected[0, 1]) | (saved < spent / (1 + self.is_ragged))
