"""The graph that is to be cut, what is known of it, and its rows in groups of any size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import Components
from bigspectral.graph.contraction import Contraction
from bigspectral.labels.bridges import Bridges, count_solid
from bigspectral.labels.chance import Chance
from bigspectral.labels.degrees import Degrees
from bigspectral.labels.dendrogram import EVEN_POWER, link
from bigspectral.labels.group_graph import GroupGraph, Scale, sum_groups
from bigspectral.labels.leaves import Leaves
from bigspectral.labels.multilevel import CoarseLevel, Masses
from bigspectral.numerics.groups import rank_by_size

# The search sees this many groups, or `_FINER` times more until there are enough for each cluster.
GROUPS, _FINER, _GROUPS_PER_CLUSTER = 200, 4, 6
# From so many on, groups cost too much to grow by more than a quarter at a time.
_MANY_GROUPS = 3200
# Components are placed by the mean rows of at most this many groups more than there are of them.
_LOCATED = 2000
# Where the clusters allow it, groups have this many rows on average, unless that leaves very few.
_GROUP_ROWS, _FEW_GROUPS = 8, 64
# Groups of this many nodes show how thin a network is.
_TELLING_ROWS = 6
# A graph in which a larger share of the pairs have edges is a matrix of similarities.
_DENSE = 0.25
# However few the rows, each cluster has this many groups if they allow it.
_LEAST_GROUPS = 3


@dataclass(frozen=True)
class Grouping:
    """The rows in groups, each inside one component."""

    level: CoarseLevel
    #: The group of each node of the level, and that of each row.
    of_nodes: np.ndarray
    of_rows: Blocks[Values]
    groups: GroupGraph

    @cached_property
    def components(self) -> np.ndarray:
        """Each group's component, the largest first."""
        found = self.groups.graph.components()
        return rank_by_size(np.bincount(found, self.groups.rows))[found]


@dataclass
class CutContext:
    """A graph, its coarsening, and what the labelling needs to know of how it was made."""

    engine: Engine
    #: The graph as the user has it, and as it is cut.
    given: Graph
    graph: Graph
    levels: Callable[[], list[Contraction]]
    components: Components
    #: The most rows that a component can have and be a stray, however small the data.
    stray_rows: int
    #: The rows' intrinsic dimension; None for a network, whose nodes have no positions.
    dimension: float | None
    #: Gives the mean row of each of so many groups, from each row's group.
    locate: Callable[[Blocks, int], np.ndarray] | None
    #: Raises MemoryError if there is no room for so many groups.
    reserve: Callable[[int], None]
    seed: int

    def __post_init__(self) -> None:
        self._groupings: dict[int, Grouping] = {}
        self.n_rows = round(self.components.masses.sum())

    @cached_property
    def degrees(self) -> Degrees:
        return Degrees.of(self.engine, self.graph)

    @cached_property
    def mean_degree(self) -> float:
        volume = (self.components.volumes if self.dimension else self.degrees.of_rows).sum()
        return float(volume / self.n_rows) or 1.0

    @cached_property
    def scale(self) -> Scale | None:
        return None if self.dimension is None else Scale.of(self.engine, self.graph, self.dimension)

    @cached_property
    def chance(self) -> Chance:
        if self.dimension is not None:
            return Chance(self.dimension)
        return Chance(
            None, self.degrees.edges_per_row, self.degrees.is_ragged and not self.is_dense
        )

    @property
    def is_dense(self) -> bool:
        return self.graph.row_entries > _DENSE * self.graph.n_rows

    def chance_among(self, groups: GroupGraph) -> Chance:
        """In d dimensions a group of m nodes loses about m^(−1/d) of its weight."""
        if self.dimension is not None:
            return self.chance
        if (most := self.n_rows // _TELLING_ROWS) < len(groups.rows):
            groups = groups.merged(link(groups.graph, EVEN_POWER).groups(most))
        if not (is_telling := (groups.rows > 2) & ((cuts := groups.graph.degrees()) > 0)).any():
            return self.chance
        leaks, rows = cuts[is_telling] / groups.volumes[is_telling], groups.rows[is_telling]
        return replace(self.chance, thinness=float(np.median(-np.log(leaks) / np.log(rows))))

    def n_solid(self, n_clusters: int | None) -> int:
        return count_solid(self.components.masses, self.stray_rows, n_clusters)

    def n_groups(self, n_clusters: int) -> int:
        """It follows the count only in large steps, so that near counts lie on one path."""
        size = GROUPS
        while size < _GROUPS_PER_CLUSTER * n_clusters:
            size = size * _FINER if size < _MANY_GROUPS else size + size // 4
        size = min(size, max(self.n_rows // _GROUP_ROWS, _FEW_GROUPS))
        while size < _LEAST_GROUPS * n_clusters:
            size *= 2
        return size

    def grouping(self, size: int) -> Grouping:
        """About this many groups, and one more for each component after the first."""
        size = min(size + len(self.components.masses) - 1, self.n_rows)
        if size not in self._groupings:
            self.reserve(size)
            known = (grouping.level for grouping in self._groupings.values())
            level = next((level for level in known if level.n_distinct >= size), None)
            if level is None:
                masses = Masses.of(self.mean_degree, self.dimension is None)
                level = CoarseLevel.of(
                    self.engine, self.graph, self.levels, masses, size, self.seed
                )
            of_nodes = level.linkage.groups(min(size, level.n_distinct))
            of_rows, count = level.to_rows(of_nodes), int(of_nodes.max()) + 1
            groups = sum_groups(self.engine, self.graph, of_rows, count, self.scale)
            self._groupings[size] = Grouping(level, of_nodes, of_rows, groups)
        return self._groupings[size]

    def bridges(self, grouping: Grouping, leaves: Leaves, n_solid: int) -> Bridges:
        groups, components = grouping.groups, grouping.components
        if self.locate and (n_components := len(self.components.masses)) > 1:
            # Each of fewer, larger groups stands for those inside it, so that the means stay small.
            level, size = grouping.level, min(n_components + _LOCATED, len(components))
            larger = level.linkage.groups(size)
            firsts = grouping.of_nodes[np.unique(larger, return_index=True)[1]]
            means = self.locate(level.to_rows(larger), len(firsts))
            found = Bridges.between(components[firsts], n_solid, means)
            return Bridges(firsts[found.strays], firsts[found.solids], found.gaps)
        # A network's strays join the cluster with the most loose rows, likeliest to lose some.
        looseness = groups.rows**2 / np.maximum(groups.volumes, 1e-30) * (components < n_solid)
        clusters = leaves.clusters[leaves.of_groups]
        host = int((np.bincount(clusters, looseness)[clusters] * (looseness > 0)).argmax())
        return Bridges.without_positions(components, n_solid, host)
