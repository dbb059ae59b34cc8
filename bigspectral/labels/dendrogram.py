"""Average linkage on a sparse graph: the tree that gives the groups, and merges clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bigspectral.labels.edge_chains import Chains, compact, join
from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.groups import number_in_order
from bigspectral.numerics.kernels import njit

#: The power that gives branches of about even size.
EVEN_POWER = 1.5
# Twice the clusters cut up to twice the weight on a line, and less in more dimensions.
_JUMP = 3.0
# Exact linkage rescans a hub for each neighbour that it takes in. So a list longer than the first
# may be scanned the second times over, and then its neighbours join it in the order that they come.
_LONG_LIST, _SCANS = 512, 16


@dataclass(frozen=True)
class Dendrogram:
    """A forest over n nodes. Merge t joins the two `children[t]` into branch n + t."""

    children: np.ndarray
    #: Per merge, the weight between its two children.
    links: np.ndarray
    #: Per branch, the n nodes included: its mass.
    sizes: np.ndarray
    #: Per merge, the score by which it was chosen; it falls towards the roots.
    scores: np.ndarray

    @property
    def n_nodes(self) -> int:
        return len(self.sizes) - len(self.children)

    @property
    def n_roots(self) -> int:
        return self.n_nodes - len(self.children)

    @cached_property
    def _weakest_first(self) -> np.ndarray:
        # Among equal scores the later merge, which may be the parent, comes first.
        return len(self.sizes) - 1 - np.argsort(self.scores[::-1], kind="stable")

    def branches(self, count: int) -> np.ndarray:
        """Each node's branch, after undoing the weakest merges until there are `count`."""
        owners = np.arange(len(self.sizes), dtype=np.int32)
        owners[self._weakest_first[: max(count - self.n_roots, 0)]] = -1
        _hand_down(self.children, owners)
        return owners[: self.n_nodes]

    def groups(self, count: int) -> np.ndarray:
        """As `branches`, but numbered from 0 in the order of their first nodes."""
        return number_in_order(self.branches(count))

    def last_gap(self, floor: float) -> int:
        """The largest count past which dividing suddenly cuts much more weight; 0 if none."""
        links = self.links[self._weakest_first - self.n_nodes] + floor
        cuts = floor * self.n_roots + np.append(0, np.cumsum(links))
        counts = np.arange(self.n_roots, self.n_nodes // 3)
        jumps = cuts[2 * counts - self.n_roots] / cuts[counts - self.n_roots]
        return int(counts[jumps > _JUMP].max(initial=0))

    @property
    def strongest_first(self) -> np.ndarray:
        """The merges in the order in which they are made, from the nodes to the roots."""
        return self._weakest_first[::-1] - self.n_nodes

    def totals(self, per_node: np.ndarray, per_merge: np.ndarray | float = 0.0) -> np.ndarray:
        """Per branch, the sum of the values of the nodes and merges in it."""
        totals = np.empty(len(self.sizes))
        totals[: self.n_nodes], totals[self.n_nodes :] = per_node, per_merge
        _hand_up(self.children, totals)
        return totals

    def pairs(self) -> np.ndarray:
        """For each merge, the strongest first, one node from each of its children."""
        nodes = np.r_[: self.n_nodes, self.children[:, 0]]
        while (nodes >= self.n_nodes).any():
            nodes = nodes[nodes]
        return nodes[self.children[self.strongest_first]]


def renumber(labels: np.ndarray) -> np.ndarray:
    """The labels as consecutive numbers from 0, in the same order. −1 stays −1."""
    used = np.bincount(labels + 1) > 0
    used[0] = False
    return (np.cumsum(used, dtype=np.int32) - np.int32(1))[labels + 1]


def link(graph: SmallGraph, power: float = 1.0) -> Dendrogram:
    """Merge the pair with the highest weight / (mass · mass)^power, until no edge is left.

    A power above 1 keeps the branches more even.
    """
    n, chains = graph.n_nodes, Chains.of(graph, graph.weights.astype(np.float64).reshape(-1, 1))
    sizes, bulks = np.zeros((2, 2 * n))
    sizes[:n], bulks[:n] = graph.masses, graph.masses**power
    children, (links, scores) = np.empty((n, 2), np.int32), np.empty((2, n))
    credits = np.pad(_SCANS * np.diff(graph.indptr).astype(np.int64), (0, n))
    forest = _Forest(children, links, sizes, scores, bulks, credits)
    count = _link(chains, forest, np.empty(n + 1, np.int32), float(power))
    return Dendrogram(children[:count], links[:count], sizes[: n + count], scores[:count])


class _Forest(NamedTuple):
    """A `Dendrogram` as it grows."""

    children: np.ndarray
    links: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    #: Per branch: its mass to the power, and how many more entries of long lists it may scan.
    bulks: np.ndarray
    credits: np.ndarray


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _link(chains: Chains, forest: _Forest, path: np.ndarray, power: float) -> int:
    """The nearest-neighbour chain: follow best partners until two choose each other."""
    first, parents, credits = chains.first, chains.parents, forest.credits
    n = made = len(forest.children)
    depth = start = floor = 0
    while True:
        if depth == 0:
            while start < made and (parents[start] != start or first[start] < 0):
                start += 1
            if start == made:
                if floor:
                    return made - n
                # Only hubs are left, and they join one another whatever their credit.
                start, floor = 0, -(1 << 62)
                continue
            path[0], depth = start, 1
        branch = path[depth - 1]
        if credits[branch] < floor:
            depth -= 1
            start += depth == 0
            continue
        length = compact(chains, branch)
        credits[branch] -= length * (length > _LONG_LIST)
        if first[branch] < 0:
            depth -= 1
            continue
        before = path[depth - 2] if depth > 1 else -1
        best, highest = _best_entry(chains, forest.bulks, branch, before)
        other = chains.targets[best]
        if other != before and credits[other] >= floor:
            path[depth] = other
            depth += 1
            continue
        depth -= 1 + (other == before)
        forest.children[made - n, 0], forest.children[made - n, 1] = branch, other
        forest.links[made - n] = chains.sums[best, 0]
        _record(forest, made, highest / forest.bulks[branch], power)
        join(chains, branch, other, made)
        made += 1


@njit(forceinline=True, _nrt=False, error_model="numpy")
def _best_entry(chains: Chains, bulks: np.ndarray, branch: int, before: int) -> tuple[int, float]:
    entry, best, highest = chains.first[branch], chains.last[branch], -1.0
    while entry >= 0:
        at = np.uint32(entry)
        other = np.uint32(chains.targets[at])
        chains.places[other] = -1
        # Favouring the way back ends the chain despite ties and rounding.
        score = chains.sums[at, 0] / bulks[other] * (1.001 if other == before else 1.0)
        best, highest = entry if score > highest else best, max(highest, score)
        entry = chains.following[at]
    return best, highest


@njit(forceinline=True, _nrt=False, error_model="numpy")
def _record(forest: _Forest, made: int, score: float, power: float) -> None:
    """Describe a new branch from its children. It never scores above them."""
    n = len(forest.children)
    branch, other = forest.children[made - n, 0], forest.children[made - n, 1]
    for child in (branch, other):
        if child >= n:
            score = min(score, forest.scores[child - n])
    forest.scores[made - n] = score
    forest.sizes[made] = forest.sizes[branch] + forest.sizes[other]
    forest.bulks[made] = forest.sizes[made] ** power
    forest.credits[made] = forest.credits[branch] + forest.credits[other]


@njit(nogil=True, cache=True)
def _hand_down(children: np.ndarray, owners: np.ndarray) -> None:
    n = len(owners) - len(children)
    for merge in range(len(children) - 1, -1, -1):
        if owners[n + merge] >= 0:
            owners[children[merge, 0]] = owners[children[merge, 1]] = owners[n + merge]


@njit(nogil=True, cache=True)
def _hand_up(children: np.ndarray, totals: np.ndarray) -> None:
    n = len(totals) - len(children)
    for merge in range(len(children)):
        totals[n + merge] += totals[children[merge, 0]] + totals[children[merge, 1]]
