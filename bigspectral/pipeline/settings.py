"""The parameters of a fit, checked once before any work."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from bigspectral.neighbors.space import EUCLIDEAN_METRICS, Space

CHOICES = {
    "affinity": (
        "nearest_neighbors",
        "mutual_neighbors",
        "epsilon",
        "rbf",
        "precomputed",
        "precomputed_nearest_neighbors",
    ),
    "weights": ("auto", "gaussian", "binary"),
    "neighbor_search": ("auto", "exact", "nndescent"),
    "assign_labels": ("cut", "kmeans", "cluster_qr", "discretize"),
    "nan_policy": ("raise", "omit"),
    "outliers": ("keep", "drop"),
}


#: With those of PyNNDescent that the tests hold against SciPy's.
METRICS = (
    *EUCLIDEAN_METRICS,
    *("l2", "minkowski", "sqeuclidean", "manhattan", "l1", "taxicab"),
    *("chebyshev", "linf", "linfty", "linfinity", "canberra", "braycurtis"),
    *("correlation", "spearmanr", "hellinger", "jensen_shannon", "jensen-shannon"),
    *("hamming", "matching", "jaccard", "dice", "rogerstanimoto", "russellrao"),
    *("sokalmichener", "sokalsneath", "yule"),
)

#: The settings that decide the graph, and those that decide the rest of a result.
GRAPH_SETTINGS = (
    "affinity",
    "n_neighbors",
    "weights",
    "gamma",
    "epsilon",
    "metric",
    "neighbor_search",
    "projection",
    "standardize",
    "nan_policy",
)
RESULT_SETTINGS = (
    "n_clusters",
    "max_clusters",
    "max_cluster_size",
    "regularization",
    "n_components",
    "eigen_tol",
    "assign_labels",
    "outliers",
)

#: The most eigenpairs that "cut" returns unless `n_components` asks for more.
MAX_CUT_COMPONENTS = 64
# With more clusters than that they cannot tell the clusters apart, so large data gets only these.
_FEW_COMPONENTS = 10
#: Beyond these a fit would not end in useful time, or float64 could not tell.
MAX_NEIGHBORS = 1000
MAX_CLUSTERS = 1_000_000
MAX_COMPONENTS = 10_000
SMALLEST_TOLERANCE = 1e-12
# Under the first, 15 neighbours would reach across small clusters.
_FEW_ROWS, _MANY_ROWS = 500, 50_000


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters. `assign_labels` is None for a fit that stops at the embedding."""

    n_clusters: Any = "auto"
    max_clusters: int | None = None
    max_cluster_size: int | None = None
    affinity: str = "nearest_neighbors"
    n_neighbors: Any = "auto"
    weights: str = "auto"
    gamma: float | None = None
    epsilon: float | None = None
    metric: str = "euclidean"
    neighbor_search: str = "auto"
    projection: Any = "auto"
    standardize: bool = False
    regularization: Any = "auto"
    n_components: int | None = None
    eigen_tol: Any = "auto"
    assign_labels: str | None = "cut"
    outliers: str = "keep"
    memory_limit: str | float | None = None
    store: Any = field(default=None, repr=False)
    overwrite: bool = False
    nan_policy: str = "raise"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not _is_word(value, choices) and (name, value) != ("assign_labels", None):
                raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        self._check("n_clusters", Integral, 1, MAX_CLUSTERS, "auto")
        self._check("max_clusters", Integral, 2, MAX_CLUSTERS, None)
        self._check("max_cluster_size", Integral, 1, np.inf, None)
        self._check("n_neighbors", Integral, 1, np.inf, "auto")
        self._check(
            "n_components", Integral, int(self.assign_labels != "cut"), MAX_COMPONENTS, None
        )
        self._check("projection", Integral, 1, np.inf, "auto", None)
        self._check("gamma", Real, 1e-300, np.inf, None)
        self._check("epsilon", Real, 0, np.inf, None)
        self._check("regularization", Real, 0, np.inf, "auto")
        self._check("eigen_tol", Real, SMALLEST_TOLERANCE, 1, "auto")
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            self._check("random_state", Integral, 0, np.inf, None)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be a non-zero whole number or None; got {self.n_jobs!r}."
            )
        if self.store is not None and not isinstance(self.store, str | os.PathLike):
            raise ValueError(f"store must be a path or URL; got a {type(self.store).__name__}.")
        if self.standardize and self.is_precomputed:
            raise ValueError("standardize applies to features, not to a precomputed graph.")
        if self._lacks_vectors_for(self.n_clusters):
            raise ValueError(
                f"assign_labels={self.assign_labels!r} needs an eigenvector per cluster, but "
                f"n_components is {self.n_components} and n_clusters is {self.n_clusters}."
            )
        self._check_metric()
        parse_bytes(self.memory_limit)

    def _lacks_vectors_for(self, n_clusters: Any) -> bool:
        is_rotated = self.assign_labels in ("cluster_qr", "discretize")
        if not is_rotated or not isinstance(n_clusters, Integral):
            return False
        return self.component_count(int(n_clusters)) < int(n_clusters)

    def after_split(self, n_clusters: Any) -> Settings:
        """With that count, and eigenvectors enough for it, as a later rounding would need."""
        n_components = None if self._lacks_vectors_for(n_clusters) else self.n_components
        return replace(self, n_clusters=n_clusters, n_components=n_components)

    def _check(self, name: str, kind: type, low: float, high: float, *others: Any) -> None:
        value = getattr(self, name)
        if (value is None and None in others) or _is_word(value, others):
            return
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if not (is_number and low <= value <= high and value != np.inf):
            number = "a whole number" if kind is Integral else "a number"
            span = f"from {low:,g} to {high:,g}" if high < np.inf else f"of at least {low:g}"
            span = "above 0" if low == 1e-300 else span
            allowed = " or ".join([f"{number} {span}", *map(repr, others)])
            raise ValueError(f"{name} must be {allowed}; got {value!r}.")

    def _check_metric(self) -> None:
        if _is_word(self.metric, ("euclidean", "cosine")):
            return
        if self.standardize and self.metric == "haversine":
            raise ValueError("standardize applies to columns in other units, not to angles.")
        if isinstance(self.projection, Integral):
            raise ValueError(
                f"Principal components do not keep {self.metric} distances; leave projection unset."
            )

    @property
    def is_precomputed(self) -> bool:
        return self.affinity.startswith("precomputed")

    @property
    def uses_neighbors(self) -> bool:
        return self.affinity.endswith("neighbors")

    @property
    def space(self) -> Space:
        return Space(self.metric, self.projection, self.uses_neighbors)

    @property
    def tolerance(self) -> float:
        return 0.01 if self.eigen_tol == "auto" else float(self.eigen_tol)

    def neighbor_count(self, n_rows: int, n_columns: int = 0) -> int:
        """More neighbours steady the borders of small data. Large data does as well with fewer."""
        if self.n_neighbors != "auto":
            return int(self.n_neighbors)
        if n_columns == 1 and n_rows > _FEW_ROWS:
            # A line breaks at any chance gap that no neighbour reaches across.
            return 30
        return 15 if _FEW_ROWS < n_rows <= _MANY_ROWS else 10

    def component_count(self, n_clusters: int, n_rows: int = 0) -> int:
        """How many eigenpairs a fit with this many clusters returns."""
        if self.n_components is not None:
            return int(self.n_components)
        if self.assign_labels != "cut" or n_clusters <= MAX_CUT_COMPONENTS:
            return n_clusters
        return _FEW_COMPONENTS if n_rows > _MANY_ROWS else MAX_CUT_COMPONENTS

    def draw_seed(self) -> int:
        """A seed from `random_state`, leaving NumPy's global generator alone."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def to_dict(self) -> dict[str, Any]:
        """JSON-ready values. The store is left out, as a URL can hold credentials."""
        values = dict(vars(self))
        del values["store"]
        if not isinstance(values["random_state"], int):
            values["random_state"] = None
        return values


def _is_word(value: Any, words: tuple) -> bool:
    return isinstance(value, str) and value in words


def parse_bytes(limit: Any) -> int | None:
    """Bytes in a size such as "4GB" (10⁹ each), "512MiB" or 2e9."""
    if limit is None:
        return None
    from dask import utils

    # Dask would read a bare unit as one of it.
    with suppress(ValueError, OverflowError):
        if re.search(r"\d", str(limit)) and (size := utils.parse_bytes(str(limit))) > 0:
            return size
    raise ValueError(f"memory_limit must be a size such as '4GB' or '500MB'; got {limit!r}.")


def format_bytes(size: float) -> str:
    unit, name = next(
        u for u in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")) if size >= u[0] or u[0] == 1e6
    )
    return f"{size / unit:,.0f} {name}" if size >= 100 * unit else f"{size / unit:.3g} {name}"
