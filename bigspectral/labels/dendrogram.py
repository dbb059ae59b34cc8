"""Average linkage on a sparse graph: the tree that gives the groups, and merges clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigspectral.labels.small_graph import SmallGraph
from bigspectral.numerics.groups import find_root, number_in_order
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
    n, indptr = graph.n_nodes, graph.indptr
    # Each branch's edges are a linked list, which a merge joins and the next scan compacts.
    filled = indptr[1:] > indptr[:-1]
    following = np.arange(1, indptr[-1] + 1, dtype=np.int32)
    following[indptr[1:][filled] - 1] = -1
    first, last, places = np.full((3, 2 * n), -1, np.int32)
    first[:n] = np.where(filled, indptr[:-1], -1)
    sizes, bulks = np.zeros((2, 2 * n))
    sizes[:n], bulks[:n] = graph.masses, graph.masses**power
    children, (links, scores) = np.empty((n, 2), np.int32), np.empty((2, n))
    credits = np.pad(_SCANS * np.diff(indptr).astype(np.int64), (0, n))
    count = _link(
        (first, last, following, graph.indices.copy(), graph.weights.astype(np.float64)),
        (children, links, sizes, scores),
        (np.arange(2 * n, dtype=np.int32), places, np.empty(n + 1, np.int32), bulks, credits),
        float(power),
    )
    branches = slice(n + count)
    return Dendrogram(children[:count], links[:count], sizes[branches], scores[:count])


@njit(nogil=True, cache=True, error_model="numpy")
def _link(edges: tuple, tree: tuple, scratch: tuple, power: float) -> int:
    """The nearest-neighbour chain: follow best partners until two choose each other."""
    first, last, following, targets, weights = edges
    children, links, sizes, scores = tree
    parents, places, chain, bulks, credits = scratch
    n = made = len(children)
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
            chain[0], depth = start, 1
        branch = chain[depth - 1]
        if credits[branch] < floor:
            depth -= 1
            start += depth == 0
            continue
        entry, tail, length, first[branch] = first[branch], -1, 0, -1
        while entry >= 0:
            other = find_root(parents, targets[entry])
            if places[other] >= 0:
                weights[places[other]] += weights[entry]
            elif other != branch:
                places[other], targets[entry] = entry, other
                if tail < 0:
                    first[branch] = entry
                else:
                    following[tail] = entry
                tail = entry
            entry, length = following[entry], length + 1
        credits[branch] -= length * (length > _LONG_LIST)
        if tail < 0:
            depth -= 1
            continue
        following[tail], last[branch] = -1, tail
        before = chain[depth - 2] if depth > 1 else -1
        entry, best, highest = first[branch], tail, -1.0
        while entry >= 0:
            other = targets[entry]
            places[other] = -1
            # Favouring the way back ends the chain despite ties and rounding.
            score = weights[entry] / bulks[other] * (1.001 if other == before else 1.0)
            if score > highest:
                best, highest = entry, score
            entry = following[entry]
        other = targets[best]
        if other != before and credits[other] >= floor:
            chain[depth] = other
            depth += 1
            continue
        depth -= 1 + (other == before)
        children[made - n, 0], children[made - n, 1] = branch, other
        links[made - n], score = weights[best], highest / bulks[branch]
        for child in (branch, other):
            if child >= n:
                score = min(score, scores[child - n])
        scores[made - n] = score
        sizes[made] = sizes[branch] + sizes[other]
        bulks[made], credits[made] = sizes[made] ** power, credits[branch] + credits[other]
        parents[branch] = parents[other] = made
        first[made], following[tail], last[made] = first[branch], first[other], last[other]
        made += 1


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
