"""Distances are those of the user's metric, columns and units."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics.pairwise import haversine_distances

from bigspectral import SpectralClustering, find_neighbors, load, open_rows
from bigspectral.inputs import rows as rows_module
from bigspectral.neighbors.remeasuring import remeasure
from bigspectral.pipeline.affinity import AS_GIVEN
from bigspectral.pipeline.settings import METRICS
from tests.problems import blobs

FLAGS = {"hamming", "matching", "jaccard", "dice", "rogerstanimoto", "russellrao", "yule"}
FLAGS |= {"sokalmichener", "sokalsneath"}
SCIPY_NAMES = {
    **dict.fromkeys(["manhattan", "l1", "taxicab"], "cityblock"),
    **dict.fromkeys(["linf", "linfty", "linfinity"], "chebyshev"),
    "l2": "euclidean",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}


def reference(X, metric):
    if metric == "haversine":
        return haversine_distances(X)
    if metric == "spearmanr":
        return reference(rankdata(X, axis=1), "correlation")
    if metric == "hellinger":
        return reference(np.sqrt(X / X.sum(axis=1, keepdims=True) / 2), "euclidean")
    if metric.startswith("jensen"):
        return cdist(X, X, "jensenshannon") ** 2
    return cdist(X, X, SCIPY_NAMES.get(metric, metric))


@pytest.mark.parametrize("metric", METRICS)
def test_every_accepted_metric_agrees_with_scipy(metric):
    X = np.random.default_rng(0).random((30, 2 if metric == "haversine" else 40))
    X = X > 0.5 if metric in FLAGS else X
    expected = np.sort(reference(X, metric) + np.diag([np.inf] * 30))[:, :5]
    found = find_neighbors(X, 5, metric=metric, projection=None)
    assert_allclose(found.distances, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("metric", ["seuclidean", "wminkowski", "mahalanobis", "inner_product"])
def test_metrics_that_need_more_than_two_rows_or_go_negative_are_refused(metric):
    with pytest.raises(ValueError, match="metric must be one of"):
        SpectralClustering(3, metric=metric).fit(blobs()[0])


def towns():
    """Three towns in degrees, one of them across the date line."""
    y = np.arange(600) % 3
    spots = np.array([[60, 10], [-17, 180], [-17, 160]])[y]
    spots = spots + np.random.default_rng(0).normal(size=(600, 2))
    return np.column_stack([spots[:, 0], (spots[:, 1] + 180) % 360 - 180]), y


def test_points_on_a_sphere_take_the_euclidean_path(route, tmp_path):
    degrees, y = towns()
    X = np.radians(degrees)
    model = SpectralClustering(3, metric="haversine", random_state=0, store=tmp_path / "r").fit(X)
    assert ari(y, model.labels_) == 1 and not model._model.result.table.is_pairwise
    assert_array_equal(load(tmp_path / "r").predict(X + [0, 1e-4]), model.labels_)


def test_degrees_are_named():
    with pytest.raises(ValueError, match="degrees"):
        SpectralClustering(3, metric="haversine").fit(towns()[0])
    with pytest.raises(ValueError, match="two columns"):
        SpectralClustering(3, metric="haversine").fit(blobs()[0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_distances_between_wide_rows_are_in_all_columns(form, metric):
    rng = np.random.default_rng(0)
    X = rng.random((400, 500)) * (rng.random((400, 500)) < 0.3)
    found = find_neighbors(form(X), metric=metric, projection=20, random_state=0)
    expected = np.take_along_axis(cdist(X, X, metric), found.indices, 1)
    assert_allclose(found.distances, expected, rtol=1e-4)
    assert (np.diff(found.distances) >= 0).all()


def test_rows_are_remeasured_a_band_at_a_time(monkeypatch):
    monkeypatch.setattr(rows_module, "PIECE_BYTES", 1000)
    rng = np.random.default_rng(0)
    X, found = rng.random((100, 8)), rng.integers(-1, 100, (100, 4))
    expected = np.where(found < 0, np.inf, np.take_along_axis(cdist(X, X), found, 1))
    assert_allclose(remeasure(open_rows(X), found, AS_GIVEN, 2000), expected, atol=1e-6)


def test_an_omitted_row_has_no_neighbours():
    X = blobs()[0]
    X[5, 0] = np.nan
    found = find_neighbors(X, nan_policy="omit")
    assert (found.indices[5] == -1).all() and np.isinf(found.distances[5]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-160, 1e160])
@pytest.mark.parametrize(
    "options", [{"affinity": "rbf"}, {"weights": "gaussian"}, {"standardize": True}], ids=str
)
def test_weights_hold_at_any_scale(scale, options):
    X = blobs()[0]
    plain, scaled = (
        SpectralClustering(3, random_state=0, **options).fit(X * s) for s in (1, scale)
    )
    assert_allclose(scaled.affinity_matrix_.toarray(), plain.affinity_matrix_.toarray(), atol=1e-3)
    assert ari(plain.predict(1.01 * X), scaled.predict(1.01 * X * scale)) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_process_can_fork_after_a_search_by_pynndescent():
    script = """
import os, numpy, bigspectral
rows = numpy.random.default_rng(0).normal(size=(500, 4))
search = lambda: bigspectral.find_neighbors(rows, neighbor_search="nndescent")
search()
if not os.fork():
    os._exit(search().method != "nndescent")
print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=600).strip() == b"0"
