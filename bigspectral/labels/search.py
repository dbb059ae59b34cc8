"""The global search for k clusters, on a graph in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from bigspectral.blocks import Block
from bigspectral.graph.blocked import entry_rows, size_of, volumes
from bigspectral.labels.dendrogram import Dendrogram, link, merged, per_group, renumber
from bigspectral.labels.natural import THIN, Evidence
from bigspectral.labels.objective import Objective, Partition, improve
from bigspectral.labels.regroup import regroup
from bigspectral.numerics import kmeans

# β, and the floor in mean degrees, where clear borders decide whatever the sizes.
_FREE_BALANCE, _FREE_FLOOR = 1.0, 0.03
# The same where the borders leave a choice.
_EVEN_BALANCE, _EVEN_FLOOR = 3.0, 1.0
# A cluster as thin as a plane is cheap to split, so there sizes must count for less.
_THIN_BALANCE = 2.0
# β is at most this over the share of the weight that is cut: a heavy cut barely changes on a log
# scale, and would have no say.
_HEAVY_CUT, _LEAST_BALANCE = 0.2, 0.6
# A border this much thinner than the average, or than 0.3%, is as clean as none at all. That takes
# over from the floor, which is lost among this many rows.
_SLACK, _MOST_SLACK, _SLACK_ROWS = 0.2, 0.003, 30_000

# In a clear partition the weakest cluster has this much more contrast than any split inside one.
_CLEAR_LEAD = 0.65
# A clump of this mass owes half of its contrast to chance.
_CLUMP = 50

_GROUPS_PER_CLUSTER = 8
_TRIALS_PER_CLUSTER = 50
# Trials × (nodes per cluster)².
_MOST_WORK = 2e6
# Each level of a cycle has this many times the nodes of the one above.
_STEP = 4
# The linkage's power for groups of even size.
_EVEN_POWER = 1.5
# Eigenvectors come from a dense solve on a contraction to at most this many nodes. A graph that is
# smaller already is searched well enough from one start.
_SPECTRAL_NODES = 400
# The power of the weights between single rows, in the tree that counts the clusters.
_SOFTENING = 0.35


@dataclass(frozen=True)
class Facts:
    """What the finest level shows and a contraction of it does not."""

    mean_degree: float
    #: For a network: how many equal edges per row would carry as much information as its own.
    edges_per_row: float
    #: Whether the nodes have no positions, and so no radii.
    is_network: bool
    #: The most rows that a stray component has.
    stray_size: int


@dataclass(frozen=True)
class Search:
    """A graph with no self-loops, and per node `rows` and a `mass` that averages 1 per row."""

    graph: Block
    facts: Facts
    rng: np.random.Generator

    @cached_property
    def total(self) -> float:
        return float(self.graph["mass"].sum())

    @cached_property
    def tree(self) -> Dendrogram:
        """Average linkage. Between single rows the weights are softened, being mostly chance."""
        weights = self.graph["weights"]
        if self.facts.is_network or self.graph["rows"].max() > 1 or not len(weights):
            return link(self.graph)
        softened = weights ** np.float32(_SOFTENING)
        return link(self.graph | {"weights": softened * (weights.sum() / softened.sum())})

    @cached_property
    def natural(self) -> Evidence:
        return Evidence.of(self.tree, self.facts.mean_degree, self.facts.stray_size)

    def run(self, count: int) -> tuple[np.ndarray, Objective]:
        """Labels, and the objective under which to refine them.

        Sizes have little say if the graph falls into just `count` clear clusters. Otherwise
        many partitions cut about equally well, and the more even ones are the better guess.
        """
        free = self.objective(count, _FREE_BALANCE, _FREE_FLOOR)
        for labels in self.free_partitions(count, free):
            tree = link(self.graph, labels)
            if self.is_clear(tree, labels):
                return self.cycle(tree, labels, free, regrouping=False).labels, free
        found = self.cycle(tree, labels, self.even_objective(count, 0.0))
        even = self.even_objective(count, found.cuts.sum() / (self.facts.mean_degree * self.total))
        if (groups := self.spectral_groups(count)) is not None:
            other = self.start(link(self.graph, groups, _EVEN_POWER), count, even)
            found = min(found, other, key=lambda partition: partition.cost(even))
        tree = link(self.graph, found.labels, _EVEN_POWER)
        return self.cycle(tree, found.labels, even).labels, even

    def objective(self, count: int, balance: float, floor: float, slack: float = 0) -> Objective:
        least = min(self.facts.stray_size + 1, self.total / (4 * count))
        values = (
            balance,
            floor * self.facts.mean_degree,
            slack * self.facts.mean_degree,
            least,
            self.total,
        )
        return Objective(*map(float, values))

    def even_objective(self, count: int, leak: float) -> Objective:
        """For partitions that cut about the share `leak` of the weight."""
        widest = self.tree.links.max(initial=0) / self.facts.mean_degree
        most = _THIN_BALANCE if widest**2 < THIN * self.total else _EVEN_BALANCE
        balance = max(_HEAVY_CUT / max(leak, _HEAVY_CUT / most), _LEAST_BALANCE)
        slack = min(_SLACK * leak, _MOST_SLACK) * min(self.total / _SLACK_ROWS, 1) ** 2
        return self.objective(count, balance, _EVEN_FLOOR, slack)

    def free_partitions(self, count: int, objective: Objective) -> Iterator[np.ndarray]:
        """The natural clusters if there are just `count`, then the best under the objective."""
        if self.natural.count == count:
            counts = self.natural.counts
            owners = self.tree.branch_owners(counts <= 1)[: self.tree.n_nodes]
            pieces = renumber(owners)
            # Pieces that hold no cluster start in the first one, and move to where they belong.
            is_cluster = per_group(pieces, counts[owners])
            labels = (np.cumsum(is_cluster, dtype=np.int32) - 1) * is_cluster
            coarse = merged(self.graph, pieces)
            found = improve(coarse, Partition.of(coarse, labels, count), objective)
            yield improve(self.graph, found.relabelled(found.labels[pieces]), objective).labels
        yield self.start(self.tree, count, objective).labels

    def shows_clearly(self, count: int) -> bool:
        """Whether the natural clusters are this many, and clear."""
        if self.natural.count != count:
            return False
        labels = next(
            self.free_partitions(count, self.objective(count, _FREE_BALANCE, _FREE_FLOOR))
        )
        return self.is_clear(link(self.graph, labels), labels)

    def is_clear(self, tree: Dendrogram, labels: np.ndarray) -> bool:
        """Whether the clusters, of which `tree` is the forest, outshine every split inside them."""
        sizes, roots = np.bincount(labels, self.graph["mass"]), tree.roots()
        main = roots[tree.sizes[roots] > 0.9 * sizes[per_group(tree.groups(0), labels)]]
        if len(main) < len(sizes):
            return False
        contrast = Evidence.of(tree, self.facts.mean_degree, self.facts.stray_size).contrast
        strength = contrast * tree.sizes / (tree.sizes + _CLUMP)
        return bool(strength[main].min() > tree.strongest_split(strength) + _CLEAR_LEAD)

    def n_groups(self, count: int) -> int:
        wanted = min(max(_GROUPS_PER_CLUSTER * count, 64), size_of(self.graph) // 4, 2000)
        return max(wanted, 2 * count, 16)

    def start(self, tree: Dendrogram, count: int, objective: Objective) -> Partition:
        """A cycle from the tree's top branches; any beyond `count` are dealt out in turn."""
        return self.cycle(tree, tree.groups(count) % np.int32(count), objective)

    def cycle(
        self, tree: Dendrogram, labels: np.ndarray, objective: Objective, regrouping: bool = True
    ) -> Partition:
        """Contract along the tree, regroup the smallest graph, and refine on the way back.

        Only the tree's top few merges may cross a border of `labels`.
        """
        count, n = int(labels.max()) + 1, size_of(self.graph)
        # Pieces that lie apart from their cluster must not use up all its groups.
        sizes = [self.n_groups(count) + max(tree.n_roots - count, 0) // 2]
        while 1.5 * _STEP * sizes[-1] < n:
            sizes.append(_STEP * sizes[-1])
        graphs, steps, nodes = [self.graph], [], np.arange(n)
        for size in reversed(sizes):
            groups = tree.groups(size)
            steps.append(per_group(nodes, groups))
            graphs.append(merged(graphs[-1], steps[-1]))
            nodes = groups
        top = graphs.pop()
        partition = improve(top, Partition.of(top, per_group(nodes, labels), count), objective)
        if regrouping:
            # Small graphs get few trials, so that they cost milliseconds.
            trials = min(_TRIALS_PER_CLUSTER * count, 600 + 2 * count, 10 + n // 8)
            # A trial is quadratic in its nodes, which are many where clusters lie in pieces.
            trials = min(trials, int(_MOST_WORK * (count / size_of(top)) ** 2))
            partition = regroup(top, partition, objective, trials, self.rng)
        while graphs:
            finer = partition.relabelled(partition.labels[steps.pop()])
            partition = improve(graphs.pop(), finer, objective)
        return partition

    def spectral_groups(self, count: int) -> np.ndarray | None:
        """Many small groups, by k-means on the rows of 3·count rough eigenvectors."""
        n_groups = self.n_groups(count)
        if size_of(self.graph) < _SPECTRAL_NODES:
            return None
        nodes = self.tree.groups(min(3 * n_groups, _SPECTRAL_NODES))
        if not n_groups <= nodes.max() < _SPECTRAL_NODES:
            return None
        coarse = merged(self.graph, nodes)
        laplacian = np.diag(volumes(coarse))
        laplacian[entry_rows(coarse), coarse["indices"]] = -coarse["weights"]
        laplacian /= np.sqrt(coarse["mass"] * coarse["mass"][:, None])
        rows = eigh(laplacian, driver="evd", check_finite=False)[1][:, : 3 * count]
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        centers = kmeans.lloyd(rows, self.rng.choice(rows, n_groups, replace=False), 4)
        return kmeans.nearest(rows, centers)[nodes]
