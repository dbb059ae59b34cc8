"""The cut of a graph that is too large to search whole."""

import numpy as np
import pytest
from scipy import sparse

from bigspectral.labels import multilevel
from bigspectral.metrics import accuracy
from tests.labels.graphs import blobs, cliques, communities, count_pieces, cut, fit, same_clusters


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr(multilevel, "COARSE_NODES", 150)


def shuffled(W, y):
    order = np.random.default_rng(0).permutation(len(y))
    return W[order][:, order], y[order]


def test_refinement_mends_what_coarsening_mixed(route):
    W, y = shuffled(*communities([600, 500, 400], 12, 1.5))
    assert accuracy(y, cut(W, 3).labels_) > 0.99


def test_components_that_coarsening_drops_are_still_clusters(route):
    W, y = communities([1500, 1500], 12, 0.02)
    small, z = cliques([12, 15, 1])
    labels = cut(sparse.block_diag([W, small], format="csr"), 4).labels_
    assert accuracy(np.r_[y, z + 2], labels) > 0.98
    assert same_clusters(labels[-28:-1], z[:-1])
    assert not set(labels[-28:-1]) & set(labels[:3000])


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_touching_blobs_keep_their_borders_through_coarsening(route, n_clusters):
    X, y = blobs([1500, 1000, 500], [[0, 0], [6, 0], [0, 6]])
    assert accuracy(y, fit(X, n_clusters).labels_) > 0.99


@pytest.mark.parametrize("n_clusters", [7, 60, 400])
def test_clusters_are_connected_even_if_they_outnumber_the_coarse_nodes(route, n_clusters):
    model = fit(np.random.default_rng(n_clusters).random((2500, 2)), n_clusters)
    assert count_pieces(model.affinity_matrix_, model.labels_) == model.n_clusters_ == n_clusters
    assert model.hierarchy_.finest >= 4 * n_clusters
