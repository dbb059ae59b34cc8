"""The cut of a graph that is too large to search whole."""

import numpy as np
import pytest
from scipy import sparse

from bigspectral.labels import levels
from bigspectral.metrics import accuracy
from tests.labels.graphs import cliques, communities, cut, same_clusters


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr(levels, "_SEARCH_ROWS", 150)


def shuffled(W, y):
    order = np.random.default_rng(0).permutation(len(y))
    return W[order][:, order], y[order]


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_refinement_mends_what_coarsening_mixed(n_blocks):
    W, y = shuffled(*communities([600, 500, 400], 12, 1.5))
    assert accuracy(y, cut(W, 3, n_blocks).labels) > 0.99


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_components_that_coarsening_drops_are_still_clusters(n_blocks):
    W, y = communities([1500, 1500], 12, 0.02)
    small, z = cliques([12, 15, 1])
    labels = cut(sparse.block_diag([W, small], format="csr"), 4, n_blocks).labels
    assert accuracy(np.r_[y, z + 2], labels) > 0.98
    assert same_clusters(labels[-28:-1], z[:-1])
    assert not set(labels[-28:-1]) & set(labels[:3000])
