import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score

from bigspectral import SpectralClustering
from bigspectral.datasets import load_mnist
from bigspectral.metrics import accuracy
from tests.labels.graphs import blobs, cliques, communities, cut, same_clusters
from tests.shared_data import DATA, needs_data


def ari(X, y):
    return adjusted_rand_score(y, SpectralClustering(y.max() + 1, random_state=0).fit(X).labels_)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("gap", [7.5, 20])
@pytest.mark.parametrize("sizes", [[1000, 100], [1000, 1000, 100], [4000, 400, 40]])
def test_blobs_of_unequal_size_are_found_whole(sizes, gap, n_columns):
    centres = gap * np.eye(3, n_columns, -1)[: len(sizes)]
    assert ari(*blobs(sizes, centres)) > 0.99


def test_blobs_of_unequal_density_are_found_whole():
    assert ari(*blobs([500] * 3, [[0, 0], [6, 0], [0, 9]], spreads=[1, 0.1, 0.5])) > 0.99


def test_moons_at_ten_to_one_are_found_whole():
    assert ari(*make_moons((3000, 300), noise=0.07, random_state=0)) > 0.99


def test_two_hundred_blobs_are_found():
    centres = 3 * np.random.default_rng(1).normal(size=(200, 16))
    assert ari(*blobs(np.geomspace(20, 80, 200).astype(int), centres)) > 0.98


def test_twenty_cliques_chained_by_the_faintest_edges_come_apart():
    W, y = cliques(range(15, 35), link=1e-12)
    assert same_clusters(cut(W, 20).labels_, y)


def test_communities_of_unequal_size_are_found():
    W, y = communities([400, 200, 100, 50], 14, 5)
    assert accuracy(y, cut(W, 4).labels_) > 0.98


def test_bundled_digits_beat_scikit_learn():
    # scikit-learn's SpectralClustering with ten neighbours scores 0.76.
    assert ari(*load_digits(return_X_y=True)) > 0.85


@needs_data
def test_mnist_is_96_percent_right_and_its_most_confident_rows_99():
    X, y = load_mnist(DATA / "mnist")
    model = SpectralClustering(10, random_state=0).fit(X)
    sure = np.argsort(model.confidence_)[7000:]
    assert accuracy(y, model.labels_) >= 0.96
    assert accuracy(y[sure], model.labels_[sure]) >= 0.99
