import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from bigspectral.labels.dendrogram import link
from bigspectral.labels.small_graph import contract, within
from tests.labels.graphs import as_small_graph, cliques, count_pieces, random_graph, same_clusters
from tests.problems import undirected


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_of_scipys_average_linkage(seed):
    W = random_graph(25, 0.5, seed)
    heights = linkage(1 - squareform(W.toarray().astype(float)), "average")[:, 2]
    np.testing.assert_allclose(np.sort(1 - link(as_small_graph(W)).scores), heights, atol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 60), st.integers(1, 70), st.integers(0, 999), st.booleans())
def test_groups_are_connected_and_as_many_as_asked(n, count, seed, tied):
    W = random_graph(n, 0.1, seed)
    W = W.sign() if tied else W
    tree = link(as_small_graph(W))
    groups = tree.groups(count)
    n_components, component = connected_components(W)
    assert groups.max() + 1 == np.clip(count, n_components, n)
    assert connected_components(W * (groups == groups[:, None]) > 0)[0] == groups.max() + 1
    assert same_clusters(tree.groups(0), component)
    # Each edge is between the two children of exactly one merge.
    assert tree.links.sum() == pytest.approx(W.sum() / 2, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_hubs_that_take_in_their_neighbours_as_they_come_lose_no_edge(seed):
    rng, n = np.random.default_rng(seed), 6000
    tails = np.r_[np.arange(n), rng.integers(n, size=n // 3)]
    heads = np.r_[rng.choice(rng.integers(n, size=3), n), rng.integers(n, size=n // 3)]
    graph = as_small_graph(undirected(tails, heads, rng.random(len(tails)), n))
    tree = link(graph)
    assert same_clusters(tree.groups(0), graph.components())
    assert count_pieces(graph.to_csr(), tree.groups(500)) == 500
    assert tree.links.sum() == pytest.approx(graph.weights.sum() / 2, rel=1e-4)


def test_no_merge_crosses_a_fence():
    fences = np.arange(12, dtype=np.int32) % 3
    assert same_clusters(link(within(as_small_graph(cliques([12])[0]), fences)).groups(0), fences)


def test_merging_sums_masses_and_the_weights_between_groups():
    W, y = cliques([2, 3], link=0.5)
    coarse = contract(as_small_graph(W), y.astype(np.int32))
    assert coarse.masses.tolist() == [2, 3]
    assert coarse.weights.tolist() == [0.5, 0.5]
