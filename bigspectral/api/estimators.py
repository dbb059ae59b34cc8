"""The scikit-learn estimators."""

import copy
import html
import os
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bigspectral.api.interpreting import Interpreting
from bigspectral.inputs import match_columns, open_rows
from bigspectral.inputs.rows import Rows
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline import fitting
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.plan import Plan
from bigspectral.pipeline.result import Clustering
from bigspectral.pipeline.settings import Settings
from bigspectral.pipeline.views import Sample
from bigspectral.store.folder import scratch_beside

_RUN_SETTINGS = ("memory_limit", "n_jobs", "verbose")


class _Spectral(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the two estimators share."""

    affinity: str
    nan_policy: str

    def _settings(self) -> Settings:
        return Settings(**self.get_params())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array, a sparse matrix, a data frame, a Dask or Zarr array, a path or a URL.

        `y` is ignored.
        """
        settings = self._settings()
        with scratch_beside(settings.store):
            rows = open_rows(X)
        if settings.store is not None:
            # An open Zarr array knows its place, as a path does.
            refuse_overlap(settings.store, [str(getattr(X, "store_path", ""))])
        return self._adopt(Model.fit(rows, settings))

    def plan(self, X: Any) -> Plan:
        """The memory and disk that `fit` would use, without fitting."""
        settings = self._settings()
        with scratch_beside(settings.store):
            return fitting.preview_plan(open_rows(X), settings)

    def transform(self, X: Any) -> Any:
        """The embedding of new rows. A fitted row gets its own embedding back."""
        return self._current().transform(self._open_new(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def sample(self, indices: Any) -> Sample:
        """Coordinates, embedding, degrees and edges of some fitted rows, reading only those."""
        return self._current().sample(indices)

    def map(self, rows: Any = None) -> np.ndarray:
        """Two coordinates for each fitted row, or for those given, that keep neighbours together.

        `rows` are row numbers or a mask. An omitted row has NaN. `plot.map` draws the map.
        """
        return self._current().map(rows)

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the result store, which `bigspectral.load` and plain Zarr read."""
        model = self._current()
        model.save(path, overwrite)
        self._model.result = model.result

    @property
    def embedding_(self) -> Any:
        """The eigenvectors as columns: a NumPy array, or a Dask array if that would not fit."""
        check_is_fitted(self)
        return self._model.embedding

    @property
    def affinity_matrix_(self) -> csr_array:
        """The symmetric graph W in input order, loaded on first use."""
        check_is_fitted(self)
        return self._model.affinity_matrix

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.report_ = report = model.result.report
        self.eigenvalues_ = model.result.spectrum.values
        self.n_features_in_ = report.n_features
        self._n_features_out = len(self.eigenvalues_)
        self.__dict__.pop("feature_names_in_", None)
        if report.columns:
            self.feature_names_in_ = np.array(report.columns, dtype=object)
        model.warn_if_inaccurate()
        return self

    def _current(self) -> Model:
        """The fitted model, under the run settings that the estimator has now."""
        check_is_fitted(self)
        return self._model.using(**{name: getattr(self, name) for name in _RUN_SETTINGS})

    def _open_new(self, X: Any) -> Rows:
        check_is_fitted(self)
        rows = match_columns(X, self.report_.columns)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = str(self.affinity).startswith(
            "precomputed"
        )
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        # The embedding's type follows the accuracy that its eigenvalues need, not the input's.
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _repr_html_inner(self) -> str:
        page = super()._repr_html_inner()
        return page + (
            f"<pre>{html.escape(repr(self.report_))}</pre>" if hasattr(self, "report_") else ""
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | ({"text/html": self._repr_html_inner()} if "text/html" in bundle else {})


class SpectralClustering(ClusterMixin, _Spectral, Interpreting):
    """Spectral clustering in memory, out of core, or on the active Dask cluster.

    Parameters
    ----------
    n_clusters : int or "auto"
        How many clusters to find. "auto" takes the count that the data show best.
    max_clusters : int or None
        The most clusters that "auto" may give. It never changes a count that lies under it.
    max_cluster_size : int or None
        The most rows in a cluster of `labels_`, even if that parts copies or leaves a cluster in
        pieces. It does not bind `predict` or coarser levels.
    affinity : str
        The graph: "nearest_neighbors", "mutual_neighbors", "epsilon", "rbf" (full, with
        self-loops), "precomputed" (W as given) or "precomputed_nearest_neighbors" (distances).
    n_neighbors : int or "auto"
        Neighbours per row, not counting the row itself. "auto" is 15 for 501 to 50,000 rows and
        otherwise 10; a single column of over 500 rows gets 30.
    weights : str
        Edge weights of neighbour and ε graphs: "auto" adapts to local scale, "gaussian" is
        exp(−gamma·d²), "binary" is 1.
    gamma : float or None
        The Gaussian's coefficient. None is 1/2σ², for σ the mean distance to the last neighbour.
    epsilon : float or None
        The ε graph's radius. None lets 95% of the rows reach their last neighbour.
    metric : str
        "euclidean", "cosine" or "haversine"; for data that fits in memory, "manhattan", "jaccard",
        "correlation" and others that the manual lists.
    neighbor_search : str
        "auto", "exact" or "nndescent".
    projection : int, "auto" or None
        How many principal components are searched; None searches the columns as given.
    standardize : bool
        Scale each column to unit variance first, for columns in different units.
    regularization : float or "auto"
        τ, which turns D into D + τ·mean(d)·I. "auto" is 0 except for a precomputed network
        under "cut".
    n_components : int or None
        Eigenpairs returned: by default `n_clusters`, and under "cut" at most 64, or 10
        for over 64 clusters of over 50,000 rows. With 0, "cut" gives the same labels sooner, and no
        eigenvectors.
    eigen_tol : float or "auto"
        Relative accuracy of each eigenvalue; "auto" is 0.01.
    assign_labels : str
        "cut" optimises the clusters on the graph. "kmeans", "cluster_qr" and "discretize" round
        the embedding, as in scikit-learn.
    outliers : str
        "keep", or "drop" to label rows whose outlier score is above 0.5 as −1, in `predict` too.
    memory_limit : str, number or None
        A ceiling on the process's peak resident size, such as "4GB". None takes most of what is
        free.
    store : path, URL or None
        A Zarr store for checkpoints and the result. The same call again resumes.
    overwrite : bool
        Allow replacing a result of other data or settings in `store`.
    nan_policy : str
        "raise", or "omit" to leave out rows with missing values and label them −1.
    n_jobs : int or None
        Threads; None for every core that the process may use.
    random_state : int, generator or None
        One seed gives identical labels with any threads, memory limit or workers.
    verbose : bool
        Show progress bars on standard error.

    Attributes
    ----------
    labels_ : ndarray
        Each row's cluster, in input order, the largest cluster first.
    confidence_ : ndarray
        From 0 to 1, how firmly the graph holds each row in its cluster.
    n_clusters_ : int
        The number of clusters.
    eigenvalues_ : ndarray
        The smallest eigenvalues of L_rw = I − D⁻¹W, ascending.
    inertia_ : float
        The k-means cost, under `assign_labels="kmeans"`.
    report_ : Report
        What was chosen, measured and found.
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        max_clusters: int | None = None,
        max_cluster_size: int | None = None,
        affinity: str = "nearest_neighbors",
        n_neighbors: int | str = "auto",
        weights: str = "auto",
        gamma: float | None = None,
        epsilon: float | None = None,
        metric: str = "euclidean",
        neighbor_search: str = "auto",
        projection: int | str | None = "auto",
        standardize: bool = False,
        regularization: float | str = "auto",
        n_components: int | None = None,
        eigen_tol: float | str = "auto",
        assign_labels: str = "cut",
        outliers: str = "keep",
        memory_limit: str | float | None = None,
        store: str | os.PathLike | None = None,
        overwrite: bool = False,
        nan_policy: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        _keep_parameters(self, locals())

    def predict(self, X: Any, return_confidence: bool = False) -> Any:
        """Labels of new rows and, if asked, their confidence, which is low far from fitted rows."""
        labels, confidence = self._current().predict(self._open_new(X))
        return (labels, confidence) if return_confidence else labels

    def recluster(
        self,
        n_clusters: int | str,
        *,
        store: str | os.PathLike | None = None,
        overwrite: bool = False,
    ) -> Self:
        """A new fitted model with another number of clusters, from the same graph."""
        model = self._current().recluster(n_clusters, store, overwrite)
        return (
            copy.copy(self)
            .set_params(n_clusters=n_clusters, store=store, overwrite=overwrite)
            ._adopt(model)
        )

    def split(self, cluster: int, n_clusters: int | str = "auto") -> Self:
        """A new fitted model in which this cluster alone is divided, into `n_clusters` parts.

        The other clusters keep their rows. All are numbered by size again.
        """
        model = self._current().split(cluster, n_clusters)
        changes = {
            name: getattr(model.settings, name)
            for name in ("n_clusters", "n_components", "store", "overwrite")
        }
        return copy.copy(self).set_params(**changes)._adopt(model)

    @cached_property
    def labels_(self) -> np.ndarray:
        """Each row's cluster. A large result's are read from its store on first use."""
        return np.asarray(self._clustering().labels)

    @cached_property
    def confidence_(self) -> np.ndarray:
        return np.asarray(self._clustering().confidence)

    def _clustering(self) -> Clustering:
        check_is_fitted(self)
        assert self._model.result.clustering is not None
        return self._model.result.clustering

    @property
    def hierarchy_(self) -> Hierarchy:
        """The nested clusters of this fit: its natural `levels`, `labels(k)` and `linkage`."""
        if (hierarchy := self._clustering().hierarchy) is None:
            raise AttributeError("A store of format 1 has no hierarchy. Its `recluster` has one.")
        return hierarchy

    def _settings(self) -> Settings:
        if self.get_params()["assign_labels"] is None:
            raise ValueError(
                "assign_labels cannot be None; SpectralEmbedding stops at the embedding."
            )
        return super()._settings()

    def _adopt(self, model: Model) -> Self:
        clustering = model.result.clustering
        assert clustering is not None
        self.n_clusters_ = len(clustering.sizes)
        for name in ("labels_", "confidence_", "inertia_"):
            self.__dict__.pop(name, None)
        if clustering.inertia is not None:
            self.inertia_ = clustering.inertia
        return super()._adopt(model)


class SpectralEmbedding(_Spectral):
    """The smallest eigenvectors of L_rw, the constant one included, without clustering them.

    `n_components` counts the columns of `embedding_`. The other parameters are those of
    `SpectralClustering`.
    """

    def __init__(
        self,
        n_components: int = 3,
        *,
        affinity: str = "nearest_neighbors",
        n_neighbors: int | str = "auto",
        weights: str = "auto",
        gamma: float | None = None,
        epsilon: float | None = None,
        metric: str = "euclidean",
        neighbor_search: str = "auto",
        projection: int | str | None = "auto",
        standardize: bool = False,
        regularization: float | str = "auto",
        eigen_tol: float | str = "auto",
        memory_limit: str | float | None = None,
        store: str | os.PathLike | None = None,
        overwrite: bool = False,
        nan_policy: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        _keep_parameters(self, locals())

    def _settings(self) -> Settings:
        if self.get_params()["n_components"] is None:
            raise ValueError("n_components must be a whole number of at least 1; got None.")
        return Settings(**self.get_params(), assign_labels=None)


def _keep_parameters(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    vars(estimator).update({name: arguments[name] for name in estimator._get_param_names()})


def load(path: str | os.PathLike) -> Any:
    """The fitted `SpectralClustering` or `SpectralEmbedding` in a result store.

    Labels are read now; the graph, the searched rows and the embedding stay in the store.
    """
    model = Model.load(path)
    kind = SpectralClustering if model.result.clustering else SpectralEmbedding
    return kind(**{name: getattr(model.settings, name) for name in kind._get_param_names()})._adopt(
        model
    )
