"""The explorer's pipeline. Each stage is cached on just the settings that it depends on."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array, triu
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from bigspectral.api import stages
from bigspectral.explore.data_sets import DataSet
from bigspectral.plot.charts import largest_gap
from bigspectral.plot.sampling import MAX_EDGES, Subsample, choose_edges

GRAPH_KINDS = {
    "symmetric kNN": "nearest_neighbors",
    "mutual kNN": "mutual_neighbors",
    "ε": "epsilon",
    "full": "rbf",
}
#: The end of the slider, and the eigenvalues that one panel has room for.
MAX_NEIGHBORS = 100
N_EIGENVALUES = 10
_OPTIONS = {"random_state": 0, "n_jobs": 1}
# A Gaussian so wide that every weight is 1.
_FLAT_GAMMA = 1e-300


@dataclass(frozen=True)
class Recipe:
    """How to build a graph. A setting that it does not use is None."""

    affinity: str
    n_neighbors: int | None = None
    epsilon: float | None = None
    sigma: float | None = None

    @classmethod
    def of(cls, kind: str, weighted: bool, k: int, epsilon: float, sigma: float) -> Recipe:
        affinity = GRAPH_KINDS[kind]
        return cls(
            affinity,
            k if affinity.endswith("neighbors") else None,
            epsilon if affinity == "epsilon" else None,
            sigma if weighted else None,
        )


class Points:
    """A data set in one dimension, and starting values from von Luxburg's rules of thumb."""

    def __init__(self, data: DataSet, dimension: int) -> None:
        self.data, self.values = data, np.ascontiguousarray(data.points[:, :dimension])
        n = len(self.values)
        self.max_neighbors = min(MAX_NEIGHBORS, n - 1)
        self.n_neighbors = round(math.log(n))
        pairs = pdist(self.values)
        distances, apart = squareform(pairs), pairs[pairs > 0]
        #: From a distance that joins no two points to one that joins them all.
        self.span = 0.9 * apart.min(), 1.1 * apart.max()
        # Single linkage ends on the longest edge of a minimum spanning tree. The margin keeps that
        # edge in the graph, whose distances are single precision.
        self.epsilon = 1.0001 * linkage(pairs, "single")[-1, 2]
        place = min(self.n_neighbors + 1, n - 1)
        self.sigma = max(np.partition(distances, place)[:, place].mean(), self.span[0])
        self.plain = Subsample(
            indices=np.arange(n),
            labels=np.zeros(n, np.int32),
            coordinates=self.values,
            points=self.values[:, :2],
            axis_names=data.axis_names,
            embedding=np.empty((n, 0)),
            degrees=np.zeros(n),
            affinity=coo_array((n, n)),
            segments=np.empty((0, 2, 2)),
            n_rows=n,
            n_edges=0,
            cluster_sizes=[],
            eigenvalues=np.empty(0),
            n_components=n,
            component_sizes=[],
        )
        self.graph = lru_cache(8)(lambda recipe: Graph(self, recipe))

    @cached_property
    def neighbors(self) -> stages.Neighbors:
        return stages.find_neighbors(
            self.values, self.max_neighbors, neighbor_search="exact", projection=None, **_OPTIONS
        )


class Graph:
    """One graph of the points and, on demand, its spectrum and clusters, as the views take them."""

    def __init__(self, points: Points, recipe: Recipe) -> None:
        self.points = points
        self.matrix = stages.build_affinity(
            points.neighbors if recipe.n_neighbors else points.values,
            affinity=recipe.affinity,
            n_neighbors=recipe.n_neighbors or 1,
            epsilon=recipe.epsilon,
            weights="gaussian" if recipe.sigma else "binary",
            gamma=0.5 / recipe.sigma**2 if recipe.sigma else _FLAT_GAMMA,
            **_OPTIONS,
        )
        self.clustered = lru_cache(8)(self._cluster)

    @cached_property
    def plain(self) -> Subsample:
        edges = triu(self.matrix, 1, "coo")
        degrees = self.matrix.sum(axis=1)
        # Weights count against the weaker end's degree, so that no joined point looks isolated.
        shares = edges.data / np.minimum(degrees[edges.row], degrees[edges.col])
        drawn = choose_edges(shares, MAX_EDGES)
        count, owners = connected_components(self.matrix, directed=False)
        return replace(
            self.points.plain,
            degrees=degrees,
            affinity=self.matrix.tocoo(),
            segments=self.points.plain.points[np.column_stack(edges.coords)[drawn]],
            n_edges=edges.nnz,
            n_components=count,
            component_sizes=sorted(np.bincount(owners).tolist(), reverse=True)[:100],
        )

    @cached_property
    def eigenpairs(self) -> stages.Eigenpairs:
        wanted = max(N_EIGENVALUES, (self.points.data.n_clusters or 0) + 1)
        with warnings.catch_warnings():
            # The window reports a miss itself.
            warnings.filterwarnings("ignore", "The eigenvalues")
            return stages.smallest_eigenpairs(
                self.matrix, min(wanted, self.plain.n_rows), **_OPTIONS
            )

    @cached_property
    def solved(self) -> Subsample:
        pairs = self.eigenpairs
        return replace(self.plain, eigenvalues=pairs.eigenvalues, embedding=pairs.eigenvectors)

    @property
    def suggested_count(self) -> int:
        return self.points.data.n_clusters or largest_gap(self.eigenpairs.eigenvalues) or 2

    def _cluster(self, count: int) -> Subsample:
        vectors = self.eigenpairs.eigenvectors[:, :count]
        labels = stages.assign_labels(None, count, method="kmeans", embedding=vectors, **_OPTIONS)
        return replace(self.solved, labels=labels, cluster_sizes=np.bincount(labels).tolist())
