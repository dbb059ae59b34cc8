"""Merges the groups two at a time, the lowest border first, until each component is one.

The border between clusters of masses a and b, with h = ab / (a + b), has the height

    log(h / tie) + growth · log h + valley weight · valley.

`tie` is the weight between them, and `valley` how far the log density falls there. In few
dimensions a large cluster is cheap to cut anywhere, so size counts less and the valley more.
In a network, log(a + b) takes the place of log h as it thickens, which gives average linkage.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.labels.chance import Chance
from bigspectral.labels.edge_chains import Chains, compact, join
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.hierarchy import apply_merges, first_leaves
from bigspectral.numerics.kernels import njit

# `growth` in many dimensions and in a plane, and the valley's weight in a plane.
_GROWTH, _FLAT_GROWTH, _FLAT_VALLEY = 0.55, 0.25, 1.4
# Bounds the height of a border with no weight, as a share of the criterion's floor.
_FLOOR_SHARE = 0.3
# A valley counts up to this depth, and by half where h is the second: a few rows say little.
_DEEPEST, _VALLEY_ROWS = 1.5, 5.0
# Added to the borders between given clusters, so that they come after all others.
_ACROSS = 1000.0

#: What is known of each branch: its mass, the sum of its log densities, its distinct rows, the sum
#: of their degrees, the weight that leaves it, and the cluster that it was given.
_BRANCH = np.dtype(
    [(name, float) for name in ("mass", "density", "rows", "volume", "cut", "label")]
)
#: Of the border between two branches. `fall` is the valley as measured, before any cap.
_BORDER = np.dtype([(name, float) for name in ("height", "tie", "fall", "valley")])


@dataclass(frozen=True)
class Merges:
    """A forest over n groups. Merge t joins the two `children[t]` into branch n + t."""

    children: np.ndarray
    #: Records per merge, and per branch, the groups included.
    borders: np.ndarray
    branches: np.ndarray
    #: The last so many merges join different clusters of those that were given.
    n_across: int

    @property
    def n_groups(self) -> int:
        return len(self.branches) - len(self.children)

    def labels(self, n_undone: int) -> np.ndarray:
        """Each group's cluster, without the last merges."""
        return apply_merges(self.children[: len(self.children) - n_undone], self.n_groups)

    def members(self, merge: int, side: int) -> np.ndarray:
        """Whether each group is in that child of the merge."""
        labels, group = (
            apply_merges(self.children[:merge], self.n_groups),
            self.children[merge, side],
        )
        while group >= self.n_groups:
            group = self.children[group - self.n_groups, 0]
        return labels == labels[group]

    def pairs(self) -> np.ndarray:
        """For each merge, one group from each of its children."""
        return first_leaves(self.children, self.n_groups)


class _Weights(NamedTuple):
    floor: float
    #: Of log h, of log(a + b), which makes the merging average linkage, and of the valley.
    growth: float
    bulk: float
    valley: float


def merge_groups(groups: GroupGraph, chance: Chance, labels: np.ndarray) -> Merges:
    """Groups that share a label merge before any others do."""
    graph, (inside, along), flat = groups.graph, groups.densities, chance.flatness
    n, degrees = graph.n_nodes, graph.degrees()
    # In many dimensions single rows' densities are mostly noise, and their groups' say more.
    along = flat * along + (1 - flat) * (inside[graph.tails()] + inside[graph.indices]) / 2
    chains = Chains.of(graph, np.column_stack([graph.weights, graph.weights * along]))

    totals = graph.masses, graph.masses * inside, groups.rows, groups.volumes, degrees, labels
    branches = np.zeros(2 * n, _BRANCH)
    branches.view(float).reshape(2 * n, -1).T[:, :n] = totals
    # A network's nodes tie to all of their community, so a large part would draw in strangers too.
    growth, bulk = (0, 1) if chance.dimension is None else (_GROWTH, 0)
    mixed = (1 - flat) * np.array([growth, bulk, 0]) + flat * np.array(
        [_FLAT_GROWTH, 0, _FLAT_VALLEY]
    )
    weights = _Weights(_FLOOR_SHARE * chance.floor, *mixed)
    children, lowest = np.empty((n, 2), np.int32), np.zeros(2 * n, _BORDER)
    borders = np.empty(n, _BORDER)
    count = _merge(chains, branches, weights, lowest, children, borders)
    is_across = borders["height"][:count] > _ACROSS / 2
    borders["height"][:count] -= _ACROSS * is_across
    # Two pieces of one cluster may meet only later, through the cluster that one of them joined.
    n_across = int(np.logical_or.accumulate(is_across).sum())
    return Merges(children[:count], borders[:count], branches[: n + count], n_across)


@njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _scan(
    chains: Chains, branches: np.ndarray, weights: _Weights, lowest: np.ndarray, branch: int
) -> int:
    """Put the branch's lowest border in `lowest`, and return the branch across it."""
    compact(chains, branch)
    first, _, following, targets, sums, _, places = chains
    own, best, entry, partner = branches[branch], lowest[branch], first[branch], -1
    best.height = np.inf
    while entry >= 0:
        other, tie = branches[targets[entry]], sums[entry, 0]
        size = own.mass * other.mass / (own.mass + other.mass)
        fall = (own.density / own.mass + other.density / other.mass) / 2 - sums[entry, 1] / tie
        valley = min(max(fall, -1.0), _DEEPEST) * size / (size + _VALLEY_ROWS)
        height = (1 + weights.growth) * np.log(size) - np.log(tie + weights.floor)
        if weights.bulk:
            height += weights.bulk * np.log(own.mass + other.mass)
        height += weights.valley * valley + _ACROSS * (own.label != other.label)
        if height < best.height:
            best.height, best.tie, best.fall, best.valley = height, tie, fall, valley
            partner = targets[entry]
        places[targets[entry]], entry = -1, following[entry]
    return partner


@njit(nogil=True, cache=True, no_cfunc_wrapper=True)
def _merge(
    chains: Chains,
    branches: np.ndarray,
    weights: _Weights,
    lowest: np.ndarray,
    children: np.ndarray,
    borders: np.ndarray,
) -> int:
    """A border changes only when one side merges, and the new branch's scan then sees it."""
    n = made = len(children)
    # A tournament: node i holds the lower of nodes 2i and 2i + 1, and the branches are its leaves.
    winners, partners = np.full(4 * n, 2 * n - 1, np.int32), np.empty(2 * n, np.int32)
    lowest[2 * n - 1].height, n_scanned = np.inf, 0
    while True:
        branch = n_scanned if n_scanned < made else np.int64(winners[1])
        if branch == n_scanned:
            n_scanned += 1
        elif lowest[branch].height == np.inf:
            return made - n
        elif (
            chains.parents[branch] == branch
            and chains.parents[partners[branch]] == partners[branch]
        ):
            other = partners[branch]
            children[made - n, 0], children[made - n, 1] = branch, other
            borders[made - n] = lowest[branch]
            new, a, b = branches[made], branches[branch], branches[other]
            new.mass, new.density, new.rows = (
                a.mass + b.mass,
                a.density + b.density,
                a.rows + b.rows,
            )
            new.volume, new.cut = a.volume + b.volume, a.cut + b.cut - 2 * lowest[branch].tie
            new.label = a.label
            join(chains, branch, other, made)
            made += 1
            continue
        partners[branch] = _scan(chains, branches, weights, lowest, branch)
        node = 2 * n + branch
        winners[node] = branch
        while node > 1:
            left, right, node = winners[node & -2], winners[node | 1], node // 2
            winners[node] = left if lowest[left].height <= lowest[right].height else right
