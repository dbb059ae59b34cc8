"""Components, strays and the smallest inputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bigspectral import SpectralClustering
from bigspectral.metrics import accuracy
from tests.labels.graphs import (
    blobs,
    cliques,
    communities,
    count_pieces,
    cut,
    fit,
    groups,
    is_nested,
    random_graph,
    same_clusters,
)
from tests.problems import undirected


def test_as_many_components_as_clusters_are_the_clusters_even_if_one_would_split():
    W = sparse.block_diag([cliques([100, 100], link=1.0)[0], cliques([12])[0]], format="csr")
    assert same_clusters(cut(W, 2).labels_, np.repeat([0, 1], [200, 12]))


@pytest.mark.parametrize("k", [2, 3, 7])
def test_more_components_than_clusters_are_shared_out_whole(k):
    W, y = cliques([20] * 12)
    labels = cut(W, k).labels_
    assert len(set(labels)) == k
    assert len(set(zip(y, labels, strict=True))) == 12
    np.testing.assert_array_equal(labels, cut(W, k).labels_)


@pytest.mark.parametrize("strays", [[1], [4], [1, 1, 2, 10]])
def test_a_stray_gets_no_cluster_and_no_confidence_while_the_rest_splits(strays):
    W, y = communities([100, 100], 12, 3)
    found = cut(sparse.block_diag([W, cliques(strays)[0]], format="csr"), 2)
    assert accuracy(y, found.labels_[:200]) > 0.97
    assert not found.confidence_[200:].any()


def test_a_speck_beside_many_rows_gets_no_cluster_while_the_rest_splits():
    X, y = blobs([20_000, 20_000, 12], [[0, 0], [5.5, 0], [99, 0]])
    assert accuracy(y, SpectralClustering(2, random_state=0).fit(X).labels_) > 0.98
    assert accuracy(y, SpectralClustering(3, random_state=0).fit(X).labels_) > 0.98


def test_strays_get_the_clusters_that_the_rest_cannot_fill():
    W, y = cliques([40, 30, 6, 1])
    assert same_clusters(cut(W, 4).labels_, y)


def test_small_components_are_clusters_where_they_are_the_rule():
    W, y = cliques([4, 5, 6, 7])
    assert same_clusters(cut(W).labels_, y)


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
    assert sorted(set(cut(W, k).labels_)) == list(range(k))
    chosen = cut(W)
    assert sorted(set(chosen.labels_)) == list(range(chosen.report_.candidates[0]["n_clusters"]))


@pytest.mark.parametrize("n", [2, 3, 5, 11, 20])
def test_a_few_rows_give_every_possible_count(n):
    X = np.random.default_rng(n).normal(size=(n, 2))
    for k in {1, 2, (n + 1) // 2, n}:
        assert SpectralClustering(k, random_state=0).fit(X).n_clusters_ == k


@pytest.mark.parametrize("size", [3, 5, 10])
def test_two_tiny_blobs_are_told_apart(size):
    X, y = blobs([size, size], [[0, 0], [30, 0]])
    assert same_clusters(SpectralClustering(2, random_state=0).fit(X).labels_, y)


@given(st.integers(2, 150), st.sampled_from([1, 2, 4, 12]), st.integers(0, 999), st.data())
def test_clusters_are_connected_but_for_strays_and_surplus_components(route, n, degree, seed, data):
    W = random_graph(n, min(degree / n, 1), seed)
    model = cut(W, data.draw(st.just("auto") | st.integers(1, min(n, 20))))
    notes, is_tied = " ".join(model.report_.notes), model.confidence_ > 0
    if "share a cluster" in notes:
        assert connected_components(W)[0] > model.n_clusters_
        assert count_pieces(W, model.labels_) == connected_components(W)[0]
    elif count_pieces(W, model.labels_) > model.n_clusters_:
        assert "confidence 0" in notes and model.n_clusters != "auto"
        labels = model.labels_[is_tied]
        assert count_pieces(W[is_tied][:, is_tied], labels) == len(set(labels))


@given(st.integers(2, 30), st.sampled_from([1, 2, 10]), st.integers(0, 999))
def test_clusters_of_uniform_rows_are_connected(count, n_columns, seed):
    model = fit(np.random.default_rng(seed).random((600, n_columns)), count, n_neighbors=25)
    assert count_pieces(model.affinity_matrix_, model.labels_) == count


def test_the_report_counts_the_strays_that_joined_a_cluster(route):
    W = sparse.block_diag([communities([100, 100], 12, 3)[0], cliques([2, 3, 4])[0]], format="csr")
    (note,) = (note for note in cut(W, 2).report_.notes if "confidence 0" in note)
    assert note.endswith(": 3.")


def test_with_the_count_chosen_no_stray_joins_a_cluster(route):
    W = sparse.block_diag([communities([100, 100], 12, 1)[0], cliques([2, 3, 4])[0]], format="csr")
    model = cut(W)
    assert count_pieces(W, model.labels_) == model.n_clusters_ == 5


@settings(max_examples=10)
@given(st.lists(st.integers(25, 200), min_size=6, max_size=6), st.integers(2, 5), st.randoms())
def test_the_nearest_components_share_a_cluster_and_the_report_says_so(route, sizes, count, random):
    gaps = np.array(random.sample([40, 80, 160, 320, 640], 5))
    X, y = blobs(sizes, np.column_stack([np.r_[0, gaps.cumsum()], np.zeros(6)]))
    expected = np.r_[0, np.cumsum(gaps >= np.sort(gaps)[1 - count])]
    model = fit(X, count)
    assert same_clusters(model.labels_, expected[y])
    assert any("6 components" in note and "the nearest" in note for note in model.report_.notes)


def test_the_smallest_components_of_a_network_share_a_cluster(route):
    model = cut(cliques([90, 60, 20, 15])[0], 3)
    assert same_clusters(model.labels_, groups(90, 60, 35))
    assert any("4 components" in note and "the smallest" in note for note in model.report_.notes)


@pytest.mark.parametrize(("n", "n_clusters"), [(300, 2), (300, 40), (40_000, 5)])
def test_a_star_gets_the_clusters_asked_for(route, n, n_clusters):
    W = undirected(np.zeros(n - 1, int), np.arange(1, n), 1, n)
    model = cut(W, n_clusters)
    assert len(set(model.labels_)) == count_pieces(W, model.labels_) == n_clusters


@pytest.mark.parametrize("method", ["cut", "kmeans", "cluster_qr", "discretize"])
@pytest.mark.parametrize(("n_distinct", "n_clusters"), [(3, 2), (3, 3), (4, 2), (6, 4)])
def test_repeated_rows_get_the_clusters_asked_for(route, n_distinct, n_clusters, method):
    y = groups(*[100] * n_distinct)
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(n_distinct, 4))[y]
        labels = fit(X, n_clusters, assign_labels=method, n_components=None).labels_
        assert len(set(labels)) == n_clusters
        assert is_nested(y, labels)
