"""Small, distinct groups, which are clusters before a large, uniform one is divided.

Their borders are not the highest: in few dimensions a large cluster is cheap to cut anywhere.
"""

import numpy as np

from bigspectral.labels.border_linkage import Merges
from bigspectral.labels.chance import Chance
from bigspectral.labels.dendrogram import renumber

# Fewer rows than this are outliers, not a group.
_LEAST_ROWS = 3
# An island loses less than this weight, and the log density falls by the second at its shore.
_LEAK, _DEEP = 0.3, 1.2
# Or its rows reach this many times as far for their neighbours as those beside it.
_FAR = 2.5


def find_islands(merges: Merges, chance: Chance, n_undone: int, most: int) -> list[np.ndarray]:
    """The largest islands inside the clusters that undoing so many merges gives, as masks."""
    children = merges.children[: max(len(merges.children) - n_undone, 0) * (most > 0)]
    order = np.argsort(merges.branches["mass"][children], axis=1)
    island, shore = merges.branches[np.take_along_axis(children, order, axis=1)].T
    gaps = shore["density"] / shore["mass"] - island["density"] / island["mass"]
    is_far = gaps > (chance.dimension or np.inf) * np.log(_FAR)
    is_island = is_far | (merges.borders["fall"][: len(children)] > _DEEP)
    found = np.flatnonzero(is_island & (island["cut"] < _LEAK) & (island["rows"] >= _LEAST_ROWS))
    largest = found[np.argsort(-island["rows"][found], kind="stable")[:most]]
    return [merges.members(merge, order[merge, 0]) for merge in largest]


def carve(labels: np.ndarray, islands: list[np.ndarray]) -> np.ndarray:
    """The labels with a cluster for each island."""
    for number, is_inside in enumerate(islands, len(labels)):
        labels = np.where(is_inside, number, labels)
    return renumber(labels)
