import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import is_valid_linkage
from sklearn.feature_extraction.image import grid_to_graph

from bigspectral import SpectralClustering, load
from bigspectral.blocks import HERE
from bigspectral.cli import main
from bigspectral.labels.bounded.halving import within_bound
from tests.labels.graphs import blobs, cut, fit, in_blocks, is_nested, random_graph, same_clusters
from tests.problems import undirected

SEEDS = st.integers(0, 999)


@settings(max_examples=40)
@given(st.integers(2, 500), st.integers(1, 40), st.integers(0, 9), st.integers(1, 4), SEEDS)
def test_the_bound_and_the_count_hold_on_any_graph(n, count, spare, n_blocks, seed):
    rng, count = np.random.default_rng(seed), min(count, n)
    star = undirected(np.zeros(n - 1, int), np.arange(1, n), 1, n)
    W = star if seed % 4 == 0 else random_graph(n, min(1, rng.choice([0, 1, 8]) / n), seed)
    graph, bound = in_blocks(W, min(n_blocks, n)), -(-n // count) + spare**2
    free = np.unique(rng.geometric(0.4, n) % count, return_inverse=True)[1].astype(np.int32)
    sizes = np.bincount(within_bound(HERE, graph, free, count, bound, rng))
    assert len(sizes) == count and sizes.min() >= 1 and sizes.max() <= bound
    parts = within_bound(HERE, graph, free, None, bound, rng)
    assert np.bincount(parts).max() <= bound and is_nested(parts, free)
    assert len(set(parts)) == np.ceil(np.bincount(free) / bound).sum()


@pytest.mark.parametrize("side", [2, 4])
def test_a_grid_is_cut_nearly_as_well_as_into_squares(route, side):
    W = sparse.coo_array(grid_to_graph(48, 48))
    model = cut(W, side**2, max_cluster_size=int(1.03 * 48**2 / side**2))
    labels, tree = model.labels_, model.hierarchy_
    assert np.sum(labels[W.row] != labels[W.col]) / 2 <= 1.2 * 2 * 48 * (side - 1)
    assert max(model.report_.cluster_sizes) <= model.max_cluster_size
    assert is_valid_linkage(tree.linkage) and tree.finest >= 4 * side**2
    assert is_nested(tree.labels(tree.finest), labels) and is_nested(labels, tree.labels(2))


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_a_bound_that_the_clusters_keep_changes_nothing(n_clusters):
    X, _ = blobs([300, 200, 100], 9 * np.eye(3))
    bounded, free = fit(X, n_clusters, max_cluster_size=300), fit(X, n_clusters)
    np.testing.assert_array_equal(bounded.labels_, free.labels_)
    assert not bounded.report_.notes


def test_with_the_count_chosen_only_clusters_that_are_too_large_are_divided():
    X, y = blobs([450, 200, 100], 9 * np.eye(3))
    labels = fit(X, max_cluster_size=200).labels_
    assert len(set(labels[:450])) == 3 and np.bincount(labels).max() == 200
    assert same_clusters(labels[450:], y[450:]) and is_nested(labels, y)
    capped = fit(X, max_cluster_size=200, max_clusters=4)
    assert capped.n_clusters_ == 4 and np.bincount(capped.labels_).max() <= 200


@pytest.mark.parametrize("n_clusters", ["auto", 6])
def test_the_bound_parts_copies(route, n_clusters):
    X = np.random.default_rng(0).normal(size=(4, 3))[np.repeat(range(4), [260, 20, 10, 10])]
    assert np.bincount(fit(X, n_clusters, max_cluster_size=50).labels_).max() <= 50


@pytest.mark.parametrize("method", ["cut", "kmeans"])
def test_the_bound_holds_after_a_rounding_a_split_and_a_reclustering(method):
    X = blobs([200, 60, 40], 9 * np.eye(3))[0]
    X = np.vstack([X, np.repeat(X[:1], 150, axis=0)])
    model = fit(X, 4, max_cluster_size=120, assign_labels=method, n_components=None)
    divided = model.split(int(model.labels_[250]), 2)
    for found, count in ((model, 4), (divided, 5), (model.recluster(6), 6)):
        assert found.n_clusters_ == count and np.bincount(found.labels_).max() <= 120
    with pytest.raises(ValueError, match="at least 150"):
        model.recluster(3)


@pytest.mark.parametrize("counts", [{"n_clusters": 3}, {"max_clusters": 3}])
def test_clusters_that_cannot_hold_the_rows_are_refused_before_a_row_is_read(counts):
    with pytest.raises(ValueError, match="hold only 99 of the 100 rows"):
        SpectralClustering(max_cluster_size=33, **counts).fit(np.full((100, 2), np.inf))


def test_the_command_line_takes_the_bound(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((200, 2)))
    words = [tmp_path / "rows.npy", "--n-clusters", 4, "--max-cluster-size", 50]
    assert not main(["cluster", *map(str, words), "--output", str(tmp_path / "out.zarr")])
    assert load(tmp_path / "out.zarr").report_.cluster_sizes == [50] * 4
