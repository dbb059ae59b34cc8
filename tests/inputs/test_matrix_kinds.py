"""A matrix is taken for what it is."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from bigspectral import SpectralClustering, build_affinity, open_rows
from bigspectral.inputs.matrix_kinds import evident_kind
from tests.problems import blobs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = blobs((20, 20, 20))[0]
D = cdist(X, X)
W = np.exp(-D / 10)
AFFINITIES, DISTANCES = "precomputed", "precomputed_nearest_neighbors"


def assert_same_graph(given, clean, affinity):
    found, expected = (build_affinity(m, affinity=affinity).toarray() for m in (given, clean))
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "names", [np.arange(60), np.arange(60) * 7 % 60 + 1, [f"n{i}" for i in range(60)]]
)
def test_columns_are_matched_to_rows_by_name(tmp_path, names):
    frame = pd.DataFrame(D, names, names).sample(frac=1, axis=1, random_state=0)
    assert_same_graph(frame, D, DISTANCES)
    assert_same_graph(xr.DataArray(frame), D, DISTANCES)
    frame.to_csv(tmp_path / "d.csv")
    assert_same_graph(open_rows(tmp_path / "d.csv", id_column=0), D, DISTANCES)


def test_names_that_cannot_be_matched_are_refused():
    frame = pd.DataFrame(W[:3, :3], list("abc"), list("bad"))
    with pytest.raises(ValueError, match="only one axis has 'c', 'd'"):
        build_affinity(frame, affinity=AFFINITIES)
    assert_same_graph(frame.set_axis(["a", "b", "X.c"], axis=1), W[:3, :3], AFFINITIES)


@pytest.mark.parametrize("triangle", [np.triu, np.tril])
@pytest.mark.parametrize(
    "form", [np.asarray, sp.csr_array, lambda m: np.where(m + np.eye(60), m, np.nan)]
)
@pytest.mark.parametrize(("matrix", "affinity"), [(W, AFFINITIES), (D, DISTANCES)], ids=["W", "D"])
def test_a_triangle_is_completed(triangle, form, matrix, affinity):
    assert_same_graph(form(triangle(matrix)), matrix, affinity)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rounding_below_zero_is_zero(form):
    assert_same_graph(form(D - 1e-6 * np.eye(60)), D, DISTANCES)
    with pytest.raises(ValueError, match="Negative"):
        build_affinity(form(D - 0.1 * np.eye(60)), affinity=DISTANCES)


def test_half_precision_affinities_are_read():
    assert_same_graph(W.astype("f2"), W.astype("f2").astype(float), AFFINITIES)


@pytest.mark.parametrize(
    ("matrix", "given", "right"),
    [
        (D, AFFINITIES, DISTANCES),
        (W, DISTANCES, AFFINITIES),
        (D, "nearest_neighbors", DISTANCES),
        (W, "nearest_neighbors", AFFINITIES),
    ],
    ids=range(4),
)
def test_a_matrix_of_another_kind_is_refused_with_the_right_setting(matrix, given, right):
    with pytest.raises(ValueError, match=f"affinity='{right}'"):
        SpectralClustering(3, affinity=given).fit(matrix)


def test_an_adjacency_matrix_is_features_only_on_request(tmp_path):
    ring = sp.coo_array(np.roll(np.eye(500), 1, 0) + np.roll(np.eye(500), -1, 0))
    scipy.io.mmwrite(path := tmp_path / "ring.mtx", ring, field="pattern")
    with pytest.raises(ValueError, match="affinity='precomputed'.*feature_axis=1"):
        SpectralClustering(2).fit(path)
    assert SpectralClustering(2).fit(open_rows(path, feature_axis=1)).n_features_in_ == 500


@given(st.integers(0, 999), st.integers(12, 150), st.floats(-2, 1.5))
def test_a_zero_diagonal_does_not_make_affinities_distances(seed, n, width):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, 4)) + 6 * rng.normal(size=(3, 4))[np.arange(n) % 3]
    distances, noise, fame = cdist(points, points), rng.random((n, n)), rng.pareto(2, n)
    kernel = np.exp(-((distances / distances.mean() / 10**width) ** 2))
    for affinities in (kernel, noise + noise.T, np.outer(fame, fame), np.ones((n, n))):
        assert evident_kind(open_rows(affinities * (1 - np.eye(n)))) != "distances"
    for metric in ("euclidean", "sqeuclidean", "cityblock", "cosine"):
        assert evident_kind(open_rows(cdist(points, points, metric))) == "distances"
