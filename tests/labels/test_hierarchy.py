"""The tree of a fit: `hierarchy_` and `split`."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy as scipy_trees

import bigspectral
from tests.labels.graphs import (
    blobs,
    cliques,
    count_pieces,
    cut,
    fit,
    is_nested,
    random_graph,
    same_clusters,
)

METHODS = ["cut", "kmeans", "cluster_qr", "discretize"]
# Three families of three blobs that touch.
X, Y = blobs(range(170, 80, -10), np.hstack([20 * np.eye(3).repeat(3, 0), 4.5 * np.eye(9)]))


def check_tree(model, n_distinct=None):
    tree, is_kept = model.hierarchy_, model.labels_ >= 0
    assert_array_equal(tree.labels(model.n_clusters_), model.labels_)
    assert min(4 * model.n_clusters_, n_distinct or is_kept.sum()) <= tree.finest
    assert model.n_clusters_ in tree.levels and len(tree.levels) <= 8
    assert tree.levels == sorted(set(tree.levels) & set(range(1, tree.finest + 1)))
    assert scipy_trees.is_valid_linkage(tree.linkage) and scipy_trees.is_monotonic(tree.linkage)
    coarser = np.zeros(len(is_kept))
    for k in np.unique(np.r_[np.geomspace(1, tree.finest, 12).round(), tree.levels].astype(int)):
        labels = tree.labels(k)
        assert_array_equal(labels >= 0, is_kept)
        sizes = np.bincount(labels[is_kept])
        assert len(sizes) == k and (np.diff(sizes) <= 0).all()
        assert is_nested(labels, coarser)
        coarser = labels


@pytest.mark.parametrize("n_clusters", ["auto", 1, 2, 9, 40])
@pytest.mark.parametrize("method", METHODS)
def test_the_tree_is_nested_and_holds_the_labels(route, method, n_clusters):
    check_tree(fit(X, n_clusters, assign_labels=method, n_components=None))


@given(st.integers(2, 150), st.sampled_from([0, 1, 3, 12]), st.integers(0, 999), st.data())
def test_any_graph_has_a_tree(route, n, degree, seed, data):
    W = random_graph(n, min(degree / n, 1), seed)
    check_tree(cut(W, data.draw(st.just("auto") | st.integers(1, min(n, 30)))))


@given(st.integers(8, 150), st.sampled_from(METHODS[1:]), st.integers(1, 8), st.integers(0, 999))
def test_any_rounding_has_a_tree(n, method, count, seed):
    check_tree(cut(random_graph(n, 3 / n, seed), count, assign_labels=method, n_components=None))


def test_scipy_cuts_the_linkage_into_the_same_clusters():
    tree = fit(X, 5).hierarchy_
    leaves = scipy_trees.to_tree(tree.linkage).get_count()
    assert leaves == tree.finest == len(set(tree.leaves))
    for k in range(1, tree.finest + 1, 7):
        expected = scipy_trees.fcluster(tree.linkage, k, "maxclust")[tree.leaves]
        assert same_clusters(tree.labels(k), expected)


@pytest.mark.parametrize("n_clusters", ["auto", 3, 9])
def test_both_scales_of_nested_blobs_are_levels(route, n_clusters):
    tree = fit(X, n_clusters).hierarchy_
    assert {3, 9} <= set(tree.levels)
    assert same_clusters(tree.labels(3), Y // 3)
    assert bigspectral.metrics.accuracy(Y, tree.labels(9)) > 0.97


def test_the_clusters_of_a_connected_graph_are_connected_at_every_count(route):
    model = fit(np.random.default_rng(0).random((900, 2)), 6)
    for k in range(1, model.hierarchy_.finest + 1, 3):
        assert count_pieces(model.affinity_matrix_, model.hierarchy_.labels(k)) == k


@pytest.mark.parametrize("method", ["cut", "kmeans"])
def test_omitted_and_dropped_rows_are_in_no_cluster_at_any_level(route, method):
    rows = np.vstack([X, -300 * np.eye(3, 12)])
    rows[::50, 2] = np.nan
    options = {"nan_policy": "omit", "outliers": "drop", "n_components": None}
    model = fit(rows, 3, assign_labels=method, **options)
    assert (model.labels_[::50] == -1).all() and (model.labels_[-3:] == -1).all()
    check_tree(model)
    divided = model.split(0, 3)
    assert_array_equal(divided.labels_ < 0, model.labels_ < 0)
    check_tree(divided)


def test_copies_stay_together_at_every_level(route):
    picks = np.random.default_rng(0).choice(len(X), 2500)
    model = fit(X[picks], 9)
    check_tree(model)
    assert is_nested(picks, model.hierarchy_.labels(model.hierarchy_.finest))


@pytest.mark.parametrize("k", [0, -1, 2.5, "3", 10**6])
def test_a_count_outside_the_tree_is_refused(k):
    tree = cut(cliques([9, 9])[0]).hierarchy_
    with pytest.raises(ValueError, match=f"from 1 to {tree.finest}"):
        tree.labels(k)


def test_the_tree_is_stored_saved_and_pickled(route, tmp_path):
    model = fit(X, store=tmp_path / "fit.zarr")
    model.save(tmp_path / "saved.zarr")
    tree, copies = model.hierarchy_, [bigspectral.load(path) for path in tmp_path.iterdir()]
    for copy in [*copies, pickle.loads(pickle.dumps(model))]:
        assert copy.hierarchy_.levels == tree.levels
        assert_array_equal(copy.hierarchy_.linkage, tree.linkage)
        assert_array_equal(copy.hierarchy_.labels(tree.finest), tree.labels(tree.finest))


def test_recluster_has_a_tree_of_its_own(route):
    check_tree(fit(X, 2).recluster(70))


@pytest.mark.parametrize("n_parts", ["auto", 3])
@pytest.mark.parametrize("method", ["cut", "kmeans"])
def test_split_finds_the_parts_of_one_cluster_and_leaves_the_rest(route, method, n_parts):
    model = fit(X, 3, assign_labels=method, n_components=None)
    before, is_member = model.labels_.copy(), model.labels_ == 1
    divided = model.split(1, n_parts)
    assert divided.n_clusters_ == divided.report_.n_clusters == 5
    assert same_clusters(divided.labels_[~is_member], before[~is_member])
    assert bigspectral.metrics.accuracy(Y[is_member], divided.labels_[is_member]) > 0.97
    assert_array_equal(model.labels_, before)
    assert_array_equal(divided.predict(X), divided.labels_)
    check_tree(divided)


@settings(max_examples=15)
@given(st.integers(8, 120), st.sampled_from([1, 3, 12]), st.integers(0, 999), st.data())
def test_split_divides_only_that_cluster_of_any_graph(route, n, degree, seed, data):
    model = cut(random_graph(n, min(degree / n, 1), seed), data.draw(st.integers(1, 6)))
    cluster = data.draw(st.integers(0, model.n_clusters_ - 1))
    is_member = model.labels_ == cluster
    n_parts = data.draw(st.integers(1, min(is_member.sum(), 6)))
    divided = model.split(cluster, n_parts)
    assert len(set(divided.labels_[is_member])) == n_parts
    assert divided.n_clusters_ == model.n_clusters_ + n_parts - 1
    assert is_nested(divided.labels_, model.labels_)
    check_tree(divided)


def test_split_leaves_a_cluster_with_no_structure_whole_and_says_so():
    model = fit(blobs([500, 300], [[0, 0], [30, 0]])[0], 2)
    divided = model.split(0)
    assert_array_equal(divided.labels_, model.labels_)
    assert any("cluster 0" in note and "no cluster" in note for note in divided.report_.notes)


def test_split_keeps_copies_together(route):
    picks = np.random.default_rng(0).choice(len(X), 2500)
    divided = fit(X[picks], 3).split(0, 3)
    assert divided.n_clusters_ == 5 and is_nested(picks, divided.labels_)


def test_a_loaded_model_splits_without_touching_its_store(route, tmp_path):
    model = fit(X, 3, store=tmp_path / "fit.zarr")
    divided = bigspectral.load(tmp_path / "fit.zarr").split(0, 3).split(0, 2)
    assert_array_equal(divided.labels_, model.split(0, 3).split(0, 2).labels_)
    assert_array_equal(bigspectral.load(tmp_path / "fit.zarr").labels_, model.labels_)
    divided.save(tmp_path / "divided.zarr")
    assert_array_equal(bigspectral.load(tmp_path / "divided.zarr").labels_, divided.labels_)


@pytest.mark.parametrize(
    ("cluster", "n_parts", "message"),
    [
        (2, 2, "cluster must be a number from 0 to 1"),
        (-1, 2, "cluster must be a number from 0 to 1"),
        (0.0, 2, "cluster must be a number"),
        (0, 0, "n_clusters must be"),
        (1, 13, "only 12 distinct rows in cluster 1"),
    ],
)
def test_an_impossible_split_names_its_cause(cluster, n_parts, message):
    with pytest.raises(ValueError, match=message):
        cut(cliques([20, 12])[0], 2).split(cluster, n_parts)
