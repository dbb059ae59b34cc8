"""Chooses the number of clusters, and the other counts worth a look.

Undoing the last merges gives one partition for each count. Each border that it has drawn earns a
margin, which is positive if the border is real. The count whose margins add up to most is chosen,
with a bonus where the next border is much lower, and where the sizes come out nearly even.
The weights were fitted to the sets that docs/quality.md says were in view.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from bigspectral.labels.border_linkage import Merges
from bigspectral.labels.chance import Chance
from bigspectral.labels.criterion import NEARLY_EVEN


class _Weights(NamedTuple):
    #: Of a border's margin: log(h / tie), its valley, the log of h's share of the mass, and 1.
    thinness: float
    valley: float
    share: float
    base: float
    #: Of a count's score: the fall in height to the next border, the lowest border's own height,
    #: nearly even sizes, and dividing at all.
    gap: float
    height: float
    evenness: float
    entry: float


# In many dimensions and in a plane, with the rest between. Chance gives much more in a plane.
_HIGH = _Weights(0.71, 1.9, 1.2, 2.76, 3.7, 0.0, 1.45, -1.27)
_FLAT = _Weights(0.71, 3.8, 1.2, -3.24, 3.7, -0.68, 7.9, -3.47)
# An unreal border costs at most this, so that real ones after it can make up for it.
_DOUBT = 0.6
# The least tie, at these dimensions: along a line, chance leaves gaps that hardly an edge crosses.
_DIMENSIONS, _LEAST_TIES = (1.05, 1.3, 1.8), (0.3, 0.03, 0.002)
# Rows of fewer dimensions than this lie on a line.
_LINE = 1.15
# Smaller shares cost no more, or thousands of clusters could never be real.
_LEAST_SHARE = 0.018
# Sizes are nearly even if log k less their entropy is under this.
_EVEN_BELOW = 0.031
# A network's part is thick if its own split cuts this share of what a random one would. A border
# of two such parts, with under the second share of those splits' weight, has at least this margin.
_THICK, _NARROW, _CERTAIN = 0.55, 0.5, 2.0
# Fewer nodes are thick by chance.
_THICK_ROWS = 4
# A real border is certain too if this share of either side's weight crosses it, or less.
_CLOSED = 0.01

# As many as a report's line has room for.
_MOST_LEVELS, _N_CANDIDATES = 8, 5
# A level has the best score of the counts within this factor of it.
_NEARBY = 1.25


class Evidence(NamedTuple):
    """Entry j is for the partition with the last j + 1 merges undone. With none, the score is 0."""

    scores: np.ndarray
    #: Of the border that it adds to the one before.
    margins: np.ndarray
    is_certain: np.ndarray

    @property
    def n_undone(self) -> int:
        """How many merges the best partition undoes. It never stops before a certain border."""
        best = int(np.append(0, self.scores).argmax())
        return best + int(np.append(self.is_certain[best:], False).argmin())

    def n_spare(self, n_undone: int) -> int:
        """Of so many borders, those past the best count that chance could explain."""
        first = min(self.n_undone, n_undone)
        return n_undone - first - int((self.margins[first:n_undone] > -_DOUBT).sum())


def weigh(merges: Merges, components: np.ndarray, chance: Chance) -> Evidence:
    """`components` has the masses of those that count. Clusters need two groups each on average."""
    w = _Weights._make(_HIGH + chance.flatness * np.subtract(_FLAT, _HIGH))
    floor = np.interp(chance.dimension or _DIMENSIONS[1], _DIMENSIONS, _LEAST_TIES)
    total = components.sum()
    n_scored = len(merges.children) // 2
    heights = merges.borders["height"][::-1][: n_scored + 1]
    borders = merges.borders[::-1][:n_scored]
    sides = merges.branches[merges.children[::-1][:n_scored]]
    masses = sides["mass"]
    sizes = masses.prod(axis=1) / masses.sum(axis=1)

    margins = w.thinness * np.log(sizes / (borders["tie"] + floor))
    margins += w.valley * borders["valley"] + w.base
    margins += w.share * np.log(np.maximum(sizes / total, _LEAST_SHARE))
    is_chance, is_certain = chance.explains(sides, borders["tie"]), np.zeros(n_scored, bool)
    if chance.dimension is None:
        widths = _thick_widths(merges)[merges.children[::-1][:n_scored]].min(axis=1)
        is_certain = borders["tie"] < _NARROW * widths
        margins[is_certain] = margins[is_certain].clip(_CERTAIN)
        is_chance &= ~is_certain
        is_certain |= (borders["tie"] < _CLOSED * sides["volume"].min(axis=1)) & (margins > 0)
    if chance.dimension is None or chance.dimension < _LINE:
        # A mesh or a line divides evenly by its symmetry alone.
        w = w._replace(evenness=0)
    margins = np.where(is_chance, -_DOUBT, np.maximum(margins, -_DOUBT))

    counts = len(components) + 1 + np.arange(n_scored)
    gains = entr(masses / total).sum(axis=1) - entr(masses.sum(axis=1) / total)
    divergence = np.maximum(np.log(counts) - entr(components / total).sum() - np.cumsum(gains), 0)
    evenness = np.log((_EVEN_BELOW + NEARLY_EVEN) / (divergence + NEARLY_EVEN)).clip(0)
    scores = (
        np.cumsum(margins) - w.gap * np.diff(heights) + w.evenness * evenness * (1 - 1 / counts)
    )
    scores += w.entry + w.height * heights[:-1]
    return Evidence(np.where(is_chance, -np.inf, scores), margins, is_certain & ~is_chance)


def _thick_widths(merges: Merges) -> np.ndarray:
    """Per branch, the weight across its own split if it is thick, as a clique is; otherwise 0."""
    volumes, ties = merges.branches["volume"][merges.children], merges.borders["tie"]
    is_thick = ties * volumes.sum(axis=1) > _THICK * volumes.prod(axis=1)
    is_thick &= merges.branches["rows"][merges.n_groups :] >= _THICK_ROWS
    return np.r_[np.zeros(merges.n_groups), ties * is_thick]


def natural_levels(scores: dict[int, float], count: int, others: list[int]) -> list[int]:
    """`count`, the `others`, and the counts that score best among those near them."""
    counts, values = np.array(list(scores), int), np.array(list(scores.values()))
    levels = list(dict.fromkeys([count, *others]))[:_MOST_LEVELS]
    is_free = values > 0
    for level in levels:
        is_free &= abs(np.log(counts / level)) > np.log(_NEARBY)
    while len(levels) < _MOST_LEVELS and is_free.any():
        levels.append(level := int(counts[is_free][values[is_free].argmax()]))
        is_free &= abs(np.log(counts / level)) > np.log(_NEARBY)
    return sorted(levels)


def candidates(scores: dict[int, float], count: int, limit: int) -> list[dict[str, Any]]:
    """The chosen count with an evidence of 1, and the runners-up with their share of that."""
    best = max([0.0, *scores.values()])
    others = sorted((k for k in scores if k != count and k <= limit), key=lambda k: -scores[k])
    ranked = [(k, float(np.exp(scores[k] - best))) for k in others[: _N_CANDIDATES - 1]]
    return [{"n_clusters": k, "evidence": evidence} for k, evidence in [(count, 1.0), *ranked]]
