"""One path of partitions of the groups, from few clusters to many."""

import numpy as np

from bigspectral.labels.criterion import (
    Criterion,
    Partition,
    size_costs,
    total_cost,
)
from bigspectral.labels.dendrogram import renumber
from bigspectral.labels.evidence import Chance, Evidence, Insides, weigh
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.moves import Moves
from bigspectral.labels.regroup import Splits, State, Trial, divide, find_splits, regroup
from bigspectral.labels.small_graph import contract
from bigspectral.labels.spectral_start import SpectralStart

#: Counts are compared while the clusters have at least this many groups each.
LEAST_GROUPS = 3
# Each step adds one cluster, and one more for every this many that there are.
_STRIDE = 16
# Attempts to divide each cluster, and to deal clusters out anew after each step.
_SPLIT_ATTEMPTS, _REGROUP_ATTEMPTS = 6, 40
# Dealing anew must gain this much, so that one more cluster seldom rearranges the others.
_MARGIN = 0.1

# Up to this count, k-means on the eigenvectors of at most so many groups competes at each step.
_RIVAL_CLUSTERS, _RIVAL_GROUPS = 24, 500
# Per cluster, its attempts to regroup: first under this slope for even sizes, then as usual.
_RIVAL_ATTEMPTS, _RIVAL_SLOPE = 3, 2.0


class Division:
    """Clusters 0 to `n_clusters` − 1, of which `waiting` are strays that do not count as yet."""

    def __init__(
        self,
        groups: GroupGraph,
        labels: np.ndarray,
        n_waiting: int,
        chance: Chance,
        rng: np.random.Generator,
    ) -> None:
        """The last `n_waiting` of the clusters given are strays, the largest first."""
        graph, self.groups, self.chance, self.rng = groups.graph, groups, chance, rng
        n, room = graph.n_nodes, graph.n_nodes + 1
        self.n_clusters = int(labels.max()) + 1
        self.waiting = range(self.n_clusters - n_waiting, self.n_clusters)
        partition = Partition(labels.astype(np.int32), *groups.borders(labels, room)[:3])
        work = Splits.of(n, room), Trial.of(graph, partition), Moves.of(n, room, False)
        self.state = State(graph, groups.densities, partition, *work)
        self._spectral: SpectralStart | None = None

    def restarted(self, labels: np.ndarray, n_waiting: int = 0) -> "Division":
        """A search of the same groups from other clusters."""
        return Division(self.groups, labels, n_waiting, self.chance, self.rng)

    def relabelled(self, labels: np.ndarray, is_waiting: np.ndarray | None = None) -> "Division":
        """As `restarted`, with the groups that wait, by default the same ones, kept as strays."""
        if is_waiting is None:
            is_waiting = np.isin(self.labels, self.waiting)
        labels = renumber(np.where(is_waiting, 2 * len(labels) + labels, labels))
        return self.restarted(labels, len(np.unique(labels[is_waiting])))

    @property
    def labels(self) -> np.ndarray:
        return self.state.partition.labels

    @property
    def sizes(self) -> np.ndarray:
        return self.state.partition.sizes

    @property
    def count(self) -> int:
        return self.n_clusters - len(self.waiting)

    def clusters(self) -> np.ndarray:
        """Those that count."""
        numbers = np.arange(self.count)
        numbers[self.waiting.start :] += len(self.waiting)
        return numbers

    def criterion(self, more: int = 0) -> Criterion:
        criterion = Criterion.of(self.sizes[self.clusters()], 1.0, more, self.chance.is_ragged)
        return criterion.in_space(self.chance.dimension) if self.chance.dimension else criterion

    @property
    def stride(self) -> int:
        return 1 + self.count // _STRIDE

    def splits(self) -> Splits:
        """The best split of each cluster that counts."""
        clusters, splits = self.clusters(), self.state.splits
        if len(stale := clusters[splits.is_stale[clusters]]):
            find_splits(self.state, self.criterion(1), stale, _SPLIT_ATTEMPTS, self.rng)
        return splits

    def insides(self) -> Insides:
        splits = self.splits()
        found = (
            values[: self.n_clusters].copy() for values in (splits.conductances, splits.typical)
        )
        return self.groups.insides(self.labels, *found)

    def evidence(self) -> Evidence:
        return weigh(
            self.groups.borders(self.labels, self.n_clusters),
            self.insides(),
            self.clusters(),
            self.chance,
        )

    def divide(self, wanted: int) -> np.ndarray:
        """Make the cheapest splits, and return their clusters. The new parts come last, in turn."""
        clusters, splits, criterion = self.clusters(), self.splits(), self.criterion(1)
        costs = splits.rises[clusters] + size_costs(splits.changes[clusters], criterion)
        best = np.argsort(costs, kind="stable")[:wanted]
        divided = clusters[best[np.isfinite(costs[best])]]
        divide(self.state, criterion, divided, self.n_clusters)
        self.n_clusters += len(divided)
        return divided

    def admit_strays(self, count: int) -> None:
        """Let the largest strays count, as far as there are fewer clusters than this."""
        self.waiting = self.waiting[max(count - self.count, 0) :]

    def advance(self, limit: int) -> bool:
        """One step, after which neighbours are dealt out anew. False if nothing divides."""
        before = self.count
        self.divide(min(self.stride, limit - self.count))
        attempts = min(4 * self.count, _REGROUP_ATTEMPTS + self.count // 2)
        regroup(self.state, self.criterion(), self.clusters(), attempts, _MARGIN, self.rng)
        if before < self.count <= _RIVAL_CLUSTERS:
            self._admit_rival()
        return self.count > before

    def cost(self) -> float:
        return total_cost(
            self.groups.borders(self.labels, self.n_clusters), self.clusters(), self.criterion()
        )

    def _admit_rival(self) -> None:
        """Dividing reaches clusters of even size only by luck, and k-means often starts there."""
        counts = (self.labels < self.waiting.start) | (self.labels >= self.waiting.stop)
        if (size := np.count_nonzero(counts)) > _RIVAL_GROUPS:
            return
        if self._spectral is None or self._spectral.graph.n_nodes != size:
            graph = contract(self.groups.graph, np.where(counts, np.cumsum(counts) - 1, -1))
            self._spectral = SpectralStart.of(graph, _RIVAL_CLUSTERS)
        if (found := self._spectral.labels(self.count, self.rng)) is None:
            return
        labels = self.labels + (self.count - self.waiting.start)
        labels[counts] = found
        rival = self.restarted(labels, len(self.waiting))
        how = rival.clusters(), _RIVAL_ATTEMPTS * self.count, 0.0, self.rng
        regroup(rival.state, rival.criterion()._replace(slope=_RIVAL_SLOPE), *how)
        regroup(rival.state, rival.criterion(), *how)
        if rival.cost() < self.cost() - _MARGIN:
            self.state, self.waiting = rival.state, rival.waiting
