"""The kernels' running totals, against the formulas computed afresh in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from bigspectral.blocks import HERE
from bigspectral.labels import criterion
from bigspectral.labels.borders import Densities
from bigspectral.labels.criterion import Criterion
from bigspectral.labels.division import Division
from bigspectral.labels.evidence import Chance
from bigspectral.labels.group_graph import GroupGraph, sum_groups
from bigspectral.labels.moves import improve
from bigspectral.labels.regroup import regroup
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


def between(W, labels):
    """PᵀWP without its diagonal."""
    members = np.eye(labels.max() + 1)[labels]
    return members.T @ (W @ members) * (1 - np.eye(labels.max() + 1))


def cost_by_formula(groups, labels, with_sizes=True):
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
    return (
        np.sum(np.log(odds) - valleys - criterion._SMALL * np.log(k * shares))
        + with_sizes * k * prior
    )


def division_of(W, labels, masses=None, densities=None):
    graph = as_small_graph(W, masses)
    nodes = np.zeros(len(labels)) if densities is None else densities
    entries = np.minimum(nodes[graph.tails()], nodes[graph.indices])
    groups = GroupGraph(graph, Densities(nodes, entries), graph.masses, graph.degrees())
    return Division(groups, labels, 0, Chance(DIMENSION), np.random.default_rng(0))


def random_division(n, count, seed):
    """A connected graph of uneven masses and densities, cut into runs of nodes."""
    rng = np.random.default_rng(seed)
    W = random_graph(n, 0.15, seed) + undirected(np.arange(n - 1), np.arange(1, n), 0.5, n)
    return division_of(W, np.arange(n) * count // n, rng.uniform(1, 20, n), rng.normal(size=n))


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
    division = random_division(n, count, seed)
    expected = cost_by_formula(division.groups, division.labels)
    assert division.cost() == pytest.approx(expected, abs=1e-4)


@given(st.integers(12, 60), st.integers(2, 6), SEEDS)
def test_a_split_costs_what_was_foreseen(n, count, seed):
    division = random_division(n, count, seed)
    before = cost_by_formula(division.groups, division.labels, with_sizes=False)
    rises = division.splits().rises.copy()
    (divided,) = division.divide(1)
    after = cost_by_formula(division.groups, division.labels, with_sizes=False)
    # The mean size falls for every cluster, whichever is divided, so the rise leaves that out.
    before -= criterion._SMALL * count * np.log((count + 1) / count)
    assert after - before == pytest.approx(rises[divided], abs=1e-4)
    check_totals(division.groups.graph, division.state.partition)


@given(st.integers(6, 60), st.integers(2, 6), SEEDS)
def test_regrouping_never_raises_the_cost_and_keeps_true_totals(n, count, seed):
    division = random_division(n, count, seed)
    graph, cost = division.groups.graph, cost_by_formula(division.groups, division.labels)
    for _ in range(8):
        regroup(division.state, division.criterion(), division.clusters(), 3, 0.0, division.rng)
        before, cost = cost, cost_by_formula(division.groups, division.labels)
        assert cost <= before + 1e-4
    check_totals(graph, division.state.partition)
    assert count_pieces(graph.to_csr(), division.labels) == count


@given(st.integers(12, 60), SEEDS)
def test_every_step_of_the_path_has_connected_clusters_and_true_totals(n, seed):
    division = random_division(n, 1, seed)
    graph = division.groups.graph
    for count in range(2, 9):
        assert division.advance(count)
        assert count_pieces(graph.to_csr(), division.labels) == division.count == count
        check_totals(graph, division.state.partition)


@given(st.integers(6, 60), st.integers(2, 6), SEEDS)
def test_single_moves_empty_no_cluster_and_keep_true_totals(n, count, seed):
    division = random_division(n, count, seed)
    improve(division.groups.graph, division.state.partition, division.criterion())
    assert len(set(division.labels)) == count
    check_totals(division.groups.graph, division.state.partition, with_squares=False)


def test_regrouping_escapes_what_single_moves_cannot():
    W, y = cliques([8, 8, 16], link=0.1)
    wrong = np.repeat(np.arange(3), [16, 8, 8])
    moved, dealt = (division_of(W / W.sum(axis=1).mean(), wrong) for _ in range(2))
    improve(moved.groups.graph, moved.state.partition, moved.criterion())
    assert not same_clusters(moved.labels, y)
    regroup(dealt.state, dealt.criterion(), dealt.clusters(), 100, 0.0, dealt.rng)
    assert same_clusters(dealt.labels, y)


@given(st.integers(14, 80), st.integers(1, 9), st.sampled_from([1, 7]), SEEDS)
def test_the_graph_of_groups_is_the_projected_graph_in_mean_degrees(n, count, n_blocks, seed):
    rng, W = np.random.default_rng(seed), random_graph(n, 0.3, seed)
    labels = rng.permutation(np.arange(n, dtype=np.int32) % count)
    graph = in_blocks(W + sparse.diags_array(rng.random(n)), n_blocks)
    found = sum_groups(HERE, graph, graph.split(labels=labels), count, None)
    W = W / W.sum(axis=1).mean()
    assert_allclose(found.graph.to_csr().toarray(), between(W, labels), rtol=1e-4)
    assert_allclose(found.volumes, np.bincount(labels, W.sum(axis=1)), rtol=1e-4)
    assert_allclose(found.rows, np.bincount(labels))
    unions = np.arange(count) // 2
    merged = found.merged(unions).graph.to_csr().toarray()
    assert_allclose(merged, between(W, unions[labels]), rtol=1e-4)
