import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness

import bigspectral
from bigspectral import SpectralClustering, SpectralEmbedding, plot
from tests.layout import unreadable_text


def share_in_class(points, truth):
    return (truth[KDTree(points).query(points, 11)[1][:, 1:]] == truth[:, None]).mean()


def test_neighbours_stay_together(digits, route):
    X, truth, _ = digits
    points = SpectralClustering(10, random_state=1).fit(X).map()
    assert share_in_class(points, truth) > 0.95
    assert trustworthiness(X, points, n_neighbors=10) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_many_components_each_get_a_place(seed):
    X, truth = make_blobs(16_000, 8, centers=400, center_box=(-99, 99), random_state=seed)
    assert share_in_class(SpectralEmbedding(1, random_state=seed).fit(X).map(), truth) > 0.97


def test_some_rows_and_a_loaded_store_have_the_same_places(digits, tmp_path):
    model = digits[2]
    model.save(tmp_path / "result.zarr")
    whole, loaded = model.map(), bigspectral.load(tmp_path / "result.zarr")
    for rows in ([5, 0, 5, -1], digits[1] == 3, slice(10, 20), []):
        np.testing.assert_array_equal(loaded.map(rows), whole[rows])
    model.map()[:] = 0
    np.testing.assert_array_equal(model.map(), whole)


@pytest.mark.parametrize("rows", [[1797], [0.5], [[1]], [True, False], 7])
def test_rows_that_do_not_exist_are_refused(digits, rows):
    with pytest.raises(ValueError, match="row numbers below 1,797"):
        digits[2].map(rows)


def test_copies_share_a_place_and_omitted_rows_have_none(digits):
    X = digits[0][:400].copy()
    X[:50], X[50] = X[100], np.nan
    points = SpectralClustering(3, nan_policy="omit", random_state=0).fit(X).map()
    assert (points[:50] == points[100]).all()
    assert np.argwhere(np.isnan(points)).tolist() == [[50, 0], [50, 1]]


@pytest.mark.parametrize("n", [2, 700])
def test_a_graph_with_no_edges_has_a_map(n, route):
    X = np.random.default_rng(0).normal(size=(n, 3))
    points = SpectralEmbedding(1, affinity="epsilon", epsilon=1e-9).fit(X).map()
    assert np.isfinite(points).all() and len(np.unique(points, axis=0)) == n


def test_the_views_of_wide_rows_are_on_the_map(digits):
    model = digits[2]
    rows = plot.subsample(model)
    np.testing.assert_array_equal(rows.points, model.map(rows.indices))
    names = [rf"$\oops$ and a long name {label}" for label in range(10)]
    ax = plot.map(model, Figure((7, 6)).add_subplot(), names=names)
    np.testing.assert_array_equal(ax.lines[3].get_xydata(), model.map(model.labels_ == 3))
    assert len(ax.texts) >= 7 and {text.get_text() for text in ax.texts} <= set(names)
    assert not unreadable_text(ax.figure)
