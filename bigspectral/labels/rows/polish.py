"""The steps that the criterion decides: which cluster to divide, and how to better a partition."""

from functools import cached_property

import numpy as np

from bigspectral.labels.border_linkage import Merges
from bigspectral.labels.chance import Chance
from bigspectral.labels.criterion import Criterion, Partition, total_cost
from bigspectral.labels.group_graph import GroupGraph
from bigspectral.labels.moves import Moves
from bigspectral.labels.rows.regroup import State, Trial, regroup
from bigspectral.labels.rows.spectral_start import smallest_vectors, spectral_labels

# The clusters whose splits are compared: those with the highest borders inside.
_SPLITS = 4
# Attempts per cluster to deal out a few anew, and the most in all: among many, each matters little.
_ATTEMPTS, _MOST_ATTEMPTS = 8, 600
# Dealing anew and the rival must gain this much, so one more cluster seldom rearranges the others.
_MARGIN, _RIVAL_MARGIN = 0.5, 1.5
#: Up to this count, k-means on the eigenvectors of at most so many groups offers a rival.
_RIVAL_CLUSTERS, FEW_GROUPS = 24, 500
# The rival is first dealt out under this slope for even sizes, and then as usual.
_RIVAL_SLOPE = 2.0


class Polisher:
    def __init__(self, groups: GroupGraph, chance: Chance, rng: np.random.Generator) -> None:
        self.groups, self.chance, self.rng = groups, chance, rng

    @cached_property
    def _vectors(self) -> np.ndarray:
        return smallest_vectors(self.groups.graph, _RIVAL_CLUSTERS)

    def divide(self, merges: Merges) -> np.ndarray:
        """The clusters that the merges were given, and one more: the cheapest of a few splits."""
        labels, n_within = merges.labels(merges.n_across), len(merges.children) - merges.n_across
        is_child = np.bincount(merges.children[:n_within].ravel(), minlength=len(merges.branches))
        last = np.flatnonzero(is_child[merges.n_groups :][:n_within] == 0)
        splits = (np.where(merges.members(t, 0), labels.max() + 1, labels) for t in last[-_SPLITS:])
        return min(splits, key=lambda split: cost(self.groups, split, self.chance))

    def polish(self, labels: np.ndarray) -> np.ndarray:
        """Deal out clusters anew, and take k-means on the eigenvectors instead if that wins."""
        groups, chance, rng, count = self.groups, self.chance, self.rng, int(labels.max()) + 1
        search, attempts = Search(groups, labels, chance), min(_ATTEMPTS * count, _MOST_ATTEMPTS)
        search.regroup(attempts, _MARGIN, rng)
        if count > _RIVAL_CLUSTERS or groups.graph.n_nodes > FEW_GROUPS:
            return search.labels
        # Merging reaches clusters of even size only by luck, and k-means often starts there.
        if (found := spectral_labels(groups.graph, self._vectors[:, :count], rng)) is None:
            return search.labels
        rival = Search(groups, found, chance)
        rival.regroup(attempts // 4, 0.0, rng, slope=_RIVAL_SLOPE)
        rival.regroup(attempts // 4, 0.0, rng)
        gain = cost(groups, search.labels, chance) - cost(groups, rival.labels, chance)
        return rival.labels if gain > _RIVAL_MARGIN else search.labels


def cost(groups: GroupGraph, labels: np.ndarray, chance: Chance) -> float:
    borders = groups.borders(labels, int(labels.max()) + 1)
    return total_cost(borders, _criterion(borders.sizes, chance))


def _criterion(sizes: np.ndarray, chance: Chance) -> Criterion:
    criterion = Criterion.of(sizes, is_ragged=chance.is_ragged)
    return criterion.in_space(chance.dimension) if chance.dimension else criterion


class Search:
    """A partition into connected clusters, and the working arrays that change it."""

    def __init__(self, groups: GroupGraph, labels: np.ndarray, chance: Chance) -> None:
        graph, count, self.chance = groups.graph, int(labels.max()) + 1, chance
        partition = Partition(labels.astype(np.int32), *groups.borders(labels, count)[:3])
        work = Trial.of(graph, partition), Moves.of(graph.n_nodes, count, False)
        self.state = State(graph, groups.densities, partition, *work)

    @property
    def labels(self) -> np.ndarray:
        return self.state.partition.labels

    def regroup(
        self, attempts: int, margin: float, rng: np.random.Generator, **changes: float
    ) -> None:
        criterion = _criterion(self.state.partition.sizes, self.chance)._replace(**changes)
        regroup(self.state, criterion, attempts, margin, rng)
