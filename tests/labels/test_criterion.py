"""The kernels' running totals, against the formulas computed afresh in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from bigspectral.blocks import HERE
from bigspectral.labels import criterion
from bigspectral.labels.border_linkage import merge_groups
from bigspectral.labels.borders import Densities
from bigspectral.labels.chance import Chance
from bigspectral.labels.criterion import Criterion
from bigspectral.labels.group_graph import GroupGraph, sum_groups
from bigspectral.labels.moves import improve
from bigspectral.labels.rows.polish import Search, cost
from tests.labels.graphs import (
    as_small_graph,
    cliques,
    count_pieces,
    in_blocks,
    random_graph,
    same_clusters,
)
from tests.problems import undirected

SEEDS, DIMENSION = st.integers(0, 999), 2.0
PLANE = Chance(DIMENSION)


def between(W, labels):
    """PᵀWP without its diagonal."""
    members = np.eye(labels.max() + 1)[labels]
    return members.T @ (W @ members) * (1 - np.eye(labels.max() + 1))


def cost_by_formula(groups, labels):
    graph, (inside, along) = groups.graph, groups.densities
    ties, sizes = between(graph.to_csr(), labels), np.bincount(labels, graph.masses)
    cuts, shares, k = ties.sum(axis=1), sizes / sizes.sum(), len(sizes)
    spread = (sizes - criterion._LONE_ROW) * (1 - shares)
    odds = (np.linalg.norm(ties, axis=1) + criterion.FLOOR) / spread
    odds /= np.maximum(1 - cuts / spread, criterion._CHANCE)
    border = between(graph._replace(weights=graph.weights * along).to_csr(), labels).sum(axis=1)
    falls = np.bincount(labels, graph.masses * inside) / sizes - border / cuts
    deepest = max(criterion._DEEPEST, criterion._DEEPEST_ON_LINE / DIMENSION)
    valleys = falls.clip(-1, deepest) * sizes / (sizes + criterion._VALLEY_ROWS)
    divergence = np.log(k) + shares @ np.log(shares)
    prior = criterion._SLOPE * divergence
    prior += criterion._EVEN * np.log(divergence + criterion.NEARLY_EVEN)
    return np.sum(np.log(odds) - valleys - criterion._SMALL * np.log(k * shares)) + k * prior


def groups_of(W, masses=None, densities=None):
    graph = as_small_graph(W, masses)
    nodes = np.zeros(W.shape[0]) if densities is None else densities
    entries = np.minimum(nodes[graph.tails()], nodes[graph.indices])
    return GroupGraph(graph, Densities(nodes, entries), graph.masses, graph.degrees())


def random_partition(n, count, seed):
    """A connected graph of uneven masses and densities, cut into runs of nodes."""
    rng = np.random.default_rng(seed)
    W = random_graph(n, 0.15, seed) + undirected(np.arange(n - 1), np.arange(1, n), 0.5, n)
    return groups_of(W, rng.uniform(1, 20, n), rng.normal(size=n)), np.arange(n) * count // n


def move_singly(groups, labels):
    partition = Search(groups, labels, PLANE).state.partition
    improve(groups.graph, partition, Criterion.of(partition.sizes))
    return partition


def check_totals(graph, partition, with_squares=True):
    ties = between(graph.to_csr(), partition.labels)
    used = slice(len(ties))
    assert_allclose(partition.sizes[used], np.bincount(partition.labels, graph.masses))
    assert partition.sizes[used].min() > 0
    assert_allclose(partition.cuts[used], ties.sum(axis=1), atol=1e-4)
    if with_squares:
        assert_allclose(partition.squares[used], np.square(ties).sum(axis=1), atol=1e-3)


def test_the_border_of_a_linked_clique_matches_a_hand_calculation():
    # Cliques of 3 and 5 and one edge: s = 3 · 5/8, so the odds are (1 + 0.5) / (15/8 − 1).
    found = criterion.border_cost(3.0, 1.0, 1.0, Criterion.of(np.r_[3.0, 5])._replace(floor=0.5))
    assert found == pytest.approx(np.log(12 / 7))


@given(st.integers(6, 60), st.integers(2, 6), SEEDS)
def test_the_cost_is_that_of_the_formula(n, count, seed):
    groups, labels = random_partition(n, count, seed)
    assert cost(groups, labels, PLANE) == pytest.approx(cost_by_formula(groups, labels), abs=1e-4)


@given(st.integers(6, 60), st.integers(2, 6), SEEDS)
def test_regrouping_never_raises_the_cost_and_keeps_true_totals(n, count, seed):
    groups, labels = random_partition(n, count, seed)
    search, rng = Search(groups, labels, PLANE), np.random.default_rng(seed)
    for _ in range(8):
        before = cost_by_formula(groups, search.labels)
        search.regroup(3, 0.0, rng)
        assert cost_by_formula(groups, search.labels) <= before + 1e-4
    check_totals(groups.graph, search.state.partition)
    assert count_pieces(groups.graph.to_csr(), search.labels) == count


@given(st.integers(6, 60), st.integers(2, 6), SEEDS)
def test_single_moves_empty_no_cluster_and_keep_true_totals(n, count, seed):
    groups, labels = random_partition(n, count, seed)
    partition = move_singly(groups, labels)
    assert len(set(partition.labels)) == count
    check_totals(groups.graph, partition, with_squares=False)


def test_regrouping_escapes_what_single_moves_cannot():
    W, y = cliques([8, 8, 16], link=0.1)
    groups, wrong = groups_of(W / W.sum(axis=1).mean()), np.repeat(np.arange(3), [16, 8, 8])
    assert not same_clusters(move_singly(groups, wrong).labels, y)
    search = Search(groups, wrong, PLANE)
    search.regroup(100, 0.0, np.random.default_rng(0))
    assert same_clusters(search.labels, y)


def merged_by_formula(groups, labels):
    """The heights of greedy merging in a plane, from every pair's totals computed afresh."""
    graph, (inside, along) = groups.graph, groups.densities
    dense = graph._replace(weights=graph.weights * along).to_csr()
    clusters, heights = np.arange(graph.n_nodes), []
    while clusters.max():
        ties, masses = between(graph.to_csr(), clusters), np.bincount(clusters, graph.masses)
        means, given = (np.bincount(clusters, graph.masses * x) / masses for x in (inside, labels))
        a, b = np.nonzero(ties)
        h = 1 / (1 / masses[a] + 1 / masses[b])
        falls = (means[a] + means[b]) / 2 - between(dense, clusters)[a, b] / ties[a, b]
        valleys = falls.clip(-1, 1.5) * h / (h + 5)
        found = np.log(h / (ties[a, b] + 0.03)) + 0.25 * np.log(h) + 1.4 * valleys
        best = np.lexsort((found, abs(given[a] - given[b]) > 1e-6))[0]
        heights.append(found[best])
        clusters = np.unique(np.where(clusters == a[best], b[best], clusters), return_inverse=True)[
            1
        ]
    return heights


@given(st.integers(2, 40), st.integers(1, 2), SEEDS)
def test_the_lowest_border_is_merged_first_and_given_clusters_last(n, count, seed):
    groups, labels = random_partition(n, count, seed)
    merges = merge_groups(groups, PLANE, labels)
    assert_allclose(merges.borders["height"], merged_by_formula(groups, labels), atol=1e-4)
    assert merges.n_across == count - 1
    assert same_clusters(merges.labels(count - 1), labels)


@given(st.integers(14, 80), st.integers(1, 9), st.sampled_from([1, 7]), SEEDS)
def test_the_graph_of_groups_is_the_projected_graph_in_mean_degrees(n, count, n_blocks, seed):
    rng, W = np.random.default_rng(seed), random_graph(n, 0.3, seed)
    labels = rng.permutation(np.arange(n, dtype=np.int32) % count)
    graph = in_blocks(W + sparse.diags_array(rng.random(n)), n_blocks)
    found = sum_groups(HERE, graph, graph.split(labels), count, None)
    W = W / W.sum(axis=1).mean()
    assert_allclose(found.graph.to_csr().toarray(), between(W, labels), rtol=1e-4)
    assert_allclose(found.volumes, np.bincount(labels, W.sum(axis=1)), rtol=1e-4)
    assert_allclose(found.rows, np.bincount(labels))
    unions = np.arange(count) // 2
    merged = found.merged(unions).graph.to_csr().toarray()
    assert_allclose(merged, between(W, unions[labels]), rtol=1e-4)
