"""Components, strays and the smallest inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bigspectral import SpectralClustering
from bigspectral.metrics import accuracy
from tests.labels.graphs import blobs, cliques, communities, cut, random_graph, same_clusters


def test_as_many_components_as_clusters_are_the_clusters_even_if_one_would_split():
    W = sparse.block_diag([cliques([100, 100], link=1.0)[0], cliques([12])[0]], format="csr")
    assert same_clusters(cut(W, 2).labels, np.repeat([0, 1], [200, 12]))


@pytest.mark.parametrize("k", [2, 3, 7])
def test_more_components_than_clusters_are_shared_out_whole(k):
    W, y = cliques([20] * 12)
    labels = cut(W, k).labels
    assert len(set(labels)) == k
    assert len(set(zip(y, labels, strict=True))) == 12
    np.testing.assert_array_equal(labels, cut(W, k).labels)


@pytest.mark.parametrize("strays", [[1], [4], [1, 1, 2, 10]])
def test_a_stray_gets_no_cluster_and_no_confidence_while_the_rest_splits(strays):
    W, y = communities([100, 100], 12, 3)
    found = cut(sparse.block_diag([W, cliques(strays)[0]], format="csr"), 2)
    assert accuracy(y, found.labels[:200]) > 0.97
    assert not found.confidence[200:].any()


def test_a_speck_beside_many_rows_gets_no_cluster_while_the_rest_splits():
    X, y = blobs([20_000, 20_000, 12], [[0, 0], [5.5, 0], [99, 0]])
    assert accuracy(y, SpectralClustering(2, random_state=0).fit(X).labels_) > 0.98
    assert accuracy(y, SpectralClustering(3, random_state=0).fit(X).labels_) > 0.98


def test_strays_get_the_clusters_that_the_rest_cannot_fill():
    W, y = cliques([40, 30, 6, 1])
    assert same_clusters(cut(W, 4).labels, y)


def test_small_components_are_clusters_where_they_are_the_rule():
    W, y = cliques([4, 5, 6, 7])
    assert same_clusters(cut(W, None).labels, y)


def test_far_outliers_join_the_nearest_cluster():
    X, y = blobs([300, 300], [[0, 0], [5, 0]])
    X = np.vstack([X, [[-90, 0], [-91, 0], [200, 1]]])
    labels = SpectralClustering(2, random_state=0).fit(X).labels_
    assert accuracy(y, labels[:600]) > 0.97
    assert labels[600] == labels[601] == labels[X[:600, 0].argmin()]
    assert labels[602] == labels[X[:600, 0].argmax()]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(2, 40), st.sampled_from([0, 0.03, 0.1, 0.5, 1]), st.integers(0, 99), st.data())
def test_any_graph_gets_exactly_the_clusters_asked_for(n, density, seed, data):
    W, k = random_graph(n, density, seed), data.draw(st.integers(1, n))
    assert sorted(set(cut(W, k).labels)) == list(range(k))
    chosen = cut(W, None)
    assert sorted(set(chosen.labels)) == list(range(chosen.candidates[0]["n_clusters"]))


@pytest.mark.parametrize("n", [2, 3, 5, 11, 20])
def test_a_few_rows_give_every_possible_count(n):
    X = np.random.default_rng(n).normal(size=(n, 2))
    for k in {1, 2, (n + 1) // 2, n}:
        assert SpectralClustering(k, random_state=0).fit(X).n_clusters_ == k


@pytest.mark.parametrize("size", [3, 5, 10])
def test_two_tiny_blobs_are_told_apart(size):
    X, y = blobs([size, size], [[0, 0], [30, 0]])
    assert same_clusters(SpectralClustering(2, random_state=0).fit(X).labels_, y)
