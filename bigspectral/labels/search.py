"""The global search for k clusters, on a connected or nearly connected graph in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from bigspectral.blocks import Block
from bigspectral.labels.dendrogram import Dendrogram, link, merged, renumber
from bigspectral.labels.natural import Evidence
from bigspectral.labels.objective import Objective, Partition, improve
from bigspectral.labels.regroup import regroup
from bigspectral.multilevel.graph import entry_rows, size_of, volumes
from bigspectral.numerics import kmeans

# β and the floor, in mean degrees, of the search that follows clear borders whatever the sizes.
_FREE_BALANCE, _FREE_FLOOR = 1.0, 0.03
# The same where the borders leave a choice. β falls to _PRICE / (share of the weight that is
# cut), since a heavy cut barely changes on a log scale and would lose every say.
_EVEN_BALANCE, _EVEN_FLOOR = 3.0, 1.0
_PRICE, _LEAST_BALANCE = 0.2, 0.6
# The contrast that every cluster needs for a partition to stand on its borders alone.
_CLEAR = 0.5
_SMALL=50
_LEAD=1.0
_MAXS=.002
_LEAST=1
_SLACK=0.2

_GROUPS_PER_CLUSTER = 8
_TRIALS_PER_CLUSTER = 50
# Each level of a cycle has this many times the nodes of the one above.
_STEP = 4
# Eigenvectors come from a dense solve on at most this many nodes.
_SPECTRAL_NODES = 600


@dataclass(frozen=True)
class Search:
    """A graph with `mass` in rows and, if its nodes have a position, their relative `density`."""

    graph: Block
    #: Its average-linkage tree.
    tree: Dendrogram
    #: Per unit of mass on the finest level, of which this graph may be a contraction.
    mean_degree: float
    stray_size: int
    rng: np.random.Generator

    @cached_property
    def total(self) -> float:
        return float(self.graph["mass"].sum())

    @cached_property
    def natural(self) -> Evidence:
        return self.evidence(self.tree)

    def evidence(self, tree: Dendrogram) -> Evidence:
        return Evidence.of(tree, self.mean_degree, self.stray_size)

    def run(self, count: int) -> tuple[np.ndarray, Objective]:
        """Labels, and the objective under which to refine them.

        Sizes have little say if the graph falls into just `count` clear clusters. Otherwise
        many partitions cut about equally well, and the more even ones are the better guess.
        """
        free = Objective(_FREE_BALANCE, _FREE_FLOOR * self.mean_degree, self.total, 0.0, min(_LEAST*(self.stray_size + 1.0), self.total / count / 4))
        for labels in self.free_partitions(count, free):
            tree = link(self.graph, labels)
            if self.is_clear(tree, labels):
                return self.cycle(tree, labels, free, regrouping=False).labels, free
        found = self.cycle(tree, labels, self.even_objective(0.0))
        even = self.even_objective(found.cuts.sum() / (self.mean_degree * self.total))
        if (groups := self.spectral_groups(count)) is not None:
            tree = link(self.graph, groups, 1.5)
            other = self.cycle(tree, self.start(tree, count), even)
            found = min(found, other, key=lambda partition: partition.cost(even))
        return self.cycle(link(self.graph, found.labels, 1.5), found.labels, even).labels, even

    def free_partitions(self, count: int, objective: Objective) -> Iterator[np.ndarray]:
        """The natural clusters if there are just `count`, then the best under the objective."""
        counts = self.natural.counts
        if counts[self.tree.roots()].sum() == count:
            owners = self.tree.branch_owners(counts <= 1)[: self.tree.n_nodes]
            pieces = renumber(owners)
            # Pieces that hold no cluster start in the first one, and move to where they belong.
            is_cluster = _per_group(pieces, counts[owners])
            labels = (np.cumsum(is_cluster, dtype=np.int32) - 1) * is_cluster
            coarse = merged(self.graph, pieces)
            labels = improve(coarse, Partition.of(coarse, labels, count), objective).labels
            yield improve(self.graph, Partition.of(self.graph, labels[pieces], count), objective).labels
        yield self.cycle(self.tree, self.start(self.tree, count), objective).labels

    def even_objective(self, leak: float) -> Objective:
        """For partitions that cut about this share of the weight."""
        balance = max(_PRICE / max(leak, _PRICE / _EVEN_BALANCE), _LEAST_BALANCE)
        floor, slack = _EVEN_FLOOR * self.mean_degree, min(_SLACK * leak,_MAXS) * self.mean_degree
        return Objective(float(balance), floor, self.total, float(slack), 1e-9)

    def start(self, tree: Dendrogram, count: int) -> np.ndarray:
        """The tree's top branches, with any beyond `count` dealt out among the others."""
        return tree.groups(count) % np.int32(count)

    def n_groups(self, count: int) -> int:
        wanted = min(max(_GROUPS_PER_CLUSTER * count, 64), size_of(self.graph) // 4, 2000)
        return max(wanted, 2 * count, 16)

    def cycle(self, tree: Dendrogram, labels: np.ndarray, objective: Objective, regrouping: bool = True) -> Partition:
        """Contract along the tree, regroup the smallest graph, and refine on the way back.

        No branch below the top few may cross a border of `labels`.
        """
        count, n = int(labels.max()) + 1, size_of(self.graph)
        # Pieces that a cluster has apart from its main one do not use up its groups.
        sizes = [self.n_groups(count) + max(tree.n_roots - count, 0) // 2]
        while 1.5 * _STEP * sizes[-1] < n:
            sizes.append(_STEP * sizes[-1])
        graphs, steps, nodes = [self.graph], [], np.arange(n)
        for size in reversed(sizes):
            groups = tree.groups(size)
            steps.append(_per_group(nodes, groups))
            graphs.append(merged(graphs[-1], steps[-1]))
            nodes = groups
        top = graphs.pop()
        trials = min(_TRIALS_PER_CLUSTER * count, 2000 + 4 * count, 10 + n // 4)
        partition = Partition.of(top, _per_group(nodes, labels), count)
        partition = regroup(top, partition, objective, trials * regrouping, self.rng)
        partition = improve(top, partition, objective)
        while graphs:
            finer = partition.relabelled(partition.labels[steps.pop()])
            partition = improve(graphs.pop(), finer, objective)
        return partition

    def is_clear(self, tree: Dendrogram, labels: np.ndarray) -> bool:
        """Whether each cluster is nearly all one piece, of good contrast and with no clear split."""
        contrast, roots = self.evidence(tree).contrast, tree.roots()
        sizes = np.bincount(labels, self.graph["mass"])
        clusters = _per_group(tree.groups(0), labels)
        is_main = tree.sizes[roots] > 0.9 * sizes[clusters]
        if np.count_nonzero(is_main) < len(sizes):
            return False
        # Small clumps reach a high contrast by chance.
        strength = contrast * tree.sizes / (tree.sizes + _SMALL)
        bar = max(_CLEAR, _LEAD * tree.strongest_split(strength))
        return bool(strength[roots[is_main]].min() > bar)

    def spectral_groups(self, count: int) -> np.ndarray | None:
        """Many small groups, by k-means on the rows of 3·count rough eigenvectors."""
        n_groups = self.n_groups(count)
        nodes = self.tree.groups(min(3 * n_groups, _SPECTRAL_NODES))
        coarse = merged(self.graph, nodes)
        size = size_of(coarse)
        if not n_groups < size <= _SPECTRAL_NODES:
            return None
        laplacian = np.diag(volumes(coarse))
        laplacian[entry_rows(coarse), coarse["indices"]] = -coarse["weights"]
        laplacian /= np.sqrt(coarse["mass"] * coarse["mass"][:, None])
        rows = eigh(laplacian, driver="evd", check_finite=False)[1][:, : 3 * count]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        centers = kmeans.lloyd(rows, self.rng.choice(rows, n_groups, replace=False), 4)
        return renumber(kmeans.nearest(rows, centers))[nodes]


def _per_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values that are constant within groups, once per group."""
    table = np.empty(groups.max() + 1, np.int32)
    table[groups] = values
    return table
