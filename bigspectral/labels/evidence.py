"""How well a partition matches the data's own clusters, and whether its borders are real."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, xlogy

from bigspectral.labels.borders import Borders
from bigspectral.labels.criterion import FLOOR, NEARLY_EVEN

# The score's weights: of a cluster's inner conductance against its outer one, of the entropy and
# the spread of the sizes, of their being nearly even, and of a border that chance could explain.
_INNER, _ENTROPY, _SPREAD, _EVEN, _DOUBT = 0.62, 0.22, 1.2, 0.16, 3.7
# The inner conductance of a cluster that is a single group.
_UNDIVIDED = 0.3
# A border's height is the fall in log density at it, plus this much of the log of the narrowing.
_NARROWING = 0.45
# Chance gives heights of up to about the first of these over the dimension, less the second.
# Under the third over the dimension, less twice the second, a border still counts against a score.
_CHANCE_HEIGHT, _OFFSET, _DOUBTFUL_HEIGHT = 1.3, 0.35, 4.8
# A border this far above chance is certain. Among real borders in many dimensions, one this far
# under it stays too.
_LEEWAY = 0.6
# A network's cluster is thin if a typical split cuts less than the first share of what a random
# one would. Chance then gives a narrowing of the second times its thinness, less 1.
_THICK, _THINNESS = 0.55, 5.0


@dataclass(frozen=True)
class Chance:
    """What decides how strong a border chance alone would give."""

    #: The intrinsic dimension of the rows; None for a network.
    dimension: float | None
    #: For a network, how many equal edges per row would say as much as its own.
    edges_per_row: float = 0.0
    #: Whether many nodes have few edges, as in a social network and never in a neighbour graph.
    is_ragged: bool = False


class Insides(NamedTuple):
    """Per cluster: the conductance of its best split and of a typical one, or NaN; its distinct
    rows, and the sum of their degrees.
    """

    weakest: np.ndarray
    typical: np.ndarray
    rows: np.ndarray
    volumes: np.ndarray


class Evidence(NamedTuple):
    #: Higher for a better partition of the same graph.
    score: float
    #: The share of the mass whose strongest border is real, and whether every one is certain.
    real: float
    is_certain: bool
    #: Per cluster: the one that it is tied to most, and a margin that is positive if the border
    #: between them is real.
    partners: np.ndarray
    margins: np.ndarray


def weigh(borders: Borders, insides: Insides, counted: np.ndarray, chance: Chance) -> Evidence:
    """The evidence for the `counted` clusters."""
    weakest, typical = (np.where(np.isnan(x), _UNDIVIDED, x) for x in insides[:2])
    partners, widths = borders.partners, typical * borders.sizes / 4
    narrowing = np.log(np.minimum(widths, widths[partners]) / (borders.strongest + FLOOR))
    masses, is_tied = borders.sizes[counted], borders.cuts > 0
    shares = masses / masses.sum()
    if chance.dimension is None:
        insides = insides._replace(typical=typical)
        margins = doubts = _network_margins(borders, insides, narrowing, chance)
    else:
        fall = (borders.inner + borders.inner[partners]) / 2 - borders.saddles
        heights = fall + _NARROWING * narrowing + _OFFSET
        doubts = heights + _OFFSET - _DOUBTFUL_HEIGHT / chance.dimension
        margins = heights - _CHANCE_HEIGHT / chance.dimension
    # The search chose each border from many, and those of few rows look best by chance.
    smaller = np.minimum(borders.sizes, borders.sizes[partners])
    luck = np.log1p(masses.sum()) / 2 / np.sqrt(smaller * smaller / (smaller + 8))
    strict = np.where(is_tied, margins - luck * (chance.dimension is not None), np.inf)
    tied = shares * is_tied[counted]
    if is_tied.sum() > 2 and (chance.dimension or np.inf) < 3 and strict[is_tied].max() < _LEEWAY:
        # Several borders, and none of them certain, are what noise looks like in a plane.
        strict -= _LEEWAY
    leeway = _LEEWAY * max(1 - 2 / (chance.dimension or 1), 0)
    is_structured = tied @ (strict[counted] > 0) > tied.sum() / 3
    margins = np.where(is_tied & is_structured, margins + leeway, strict)

    ties = np.sqrt(borders.squares[counted]) + FLOOR / 2
    contrast = _INNER * np.log(weakest[counted] + FLOOR / masses)
    contrast -= np.log(ties / (masses * np.maximum(1 - shares, 1e-9)))
    entropy = entr(shares).sum()
    score = shares @ contrast + _DOUBT * tied @ np.minimum(doubts[counted], 0)
    score += _ENTROPY * entropy + _SPREAD * np.log(max(1 - shares @ shares, 1e-30))
    score -= _EVEN * np.log(np.log(len(shares)) - entropy + NEARLY_EVEN)
    real, is_certain = shares @ (margins[counted] > 0), strict[counted].min() > _LEEWAY
    return Evidence(float(score), float(real), bool(is_certain), partners, margins)


def _network_margins(
    borders: Borders, insides: Insides, narrowing: np.ndarray, chance: Chance
) -> np.ndarray:
    """Telling the two apart must save more in describing their edges than their labels cost."""
    partners, between = borders.partners, borders.strongest + 1e-300
    inner = np.maximum(insides.volumes - borders.cuts, 0)
    counts = np.array([[inner, between], [between, inner[partners]]])
    ends = counts.sum(axis=1)
    expected = np.maximum(ends * ends[:, None] / ends.sum(axis=0), 1e-300)
    saved = chance.edges_per_row * xlogy(counts, counts / expected).sum(axis=(0, 1))
    sizes = np.array([insides.rows, insides.rows[partners]])
    spent = -xlogy(sizes, sizes / sizes.sum(axis=0)).sum(axis=0)
    gain = np.where(between < expected[0, 1], saved / spent - 1, -1)
    if chance.is_ragged:
        # Its groups are less pure than its communities will be, so half the saving is enough.
        return gain + 0.5
    # A graph whose clusters are thin, as a mesh is, passes that test anywhere. It must narrow.
    inside = np.minimum(insides.typical * borders.sizes / np.maximum(inner, 1e-30), 1)
    inside = np.maximum(inside, inside[partners])
    thinness = -np.log(inside) / np.log(1 + sizes.max(axis=0))
    return np.minimum(gain, np.where(inside > _THICK, np.inf, narrowing - _THINNESS * thinness + 1))
