import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bigspectral.labels.objective import Objective, Partition, improve
from bigspectral.labels.regroup import regroup
from tests.labels.graphs import as_block, cliques, random_graph, same_clusters


def objective(n, balance=2.0):
    return Objective(balance=balance, floor=0.5, slack=0.0, least=1.0, total=float(n))


def test_cost_of_two_linked_cliques_matches_a_hand_calculation():
    W, y = cliques([3, 5], link=1.0)
    conductance = 1.5 / (3 * 5 / 8)
    expected = 8 * np.log(conductance) + 2 * (3 * np.log(3) + 5 * np.log(5))
    assert Partition.of(as_block(W), y, 2).cost(objective(8)) == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(6, 60), st.integers(2, 6), st.integers(0, 999), st.booleans())
def test_steps_never_raise_the_cost_or_empty_a_cluster_and_keep_true_totals(n, k, seed, large):
    graph, rng = as_block(random_graph(n, 0.2, seed)), np.random.default_rng(seed)
    found = Partition.of(graph, rng.permutation(np.arange(n, dtype=np.int32) % k), k)
    before = found.cost(objective(n))
    found = (
        regroup(graph, found, objective(n), 20, rng)
        if large
        else improve(graph, found, objective(n))
    )
    recounted = Partition.of(graph, found.labels, k)
    np.testing.assert_allclose(found.sizes, recounted.sizes)
    np.testing.assert_allclose(found.cuts, recounted.cuts, atol=1e-4)
    assert recounted.sizes.min() >= 1
    assert recounted.cost(objective(n)) <= before + 1e-3


def test_regrouping_escapes_what_single_moves_cannot():
    W, y = cliques([8, 8, 16], link=0.1)
    graph, cost = as_block(W), objective(32, balance=1.0)
    wrong = np.repeat(np.arange(3, dtype=np.int32), [16, 8, 8])
    stuck = improve(graph, Partition.of(graph, wrong, 3), cost)
    assert not same_clusters(stuck.labels, y)
    assert same_clusters(regroup(graph, stuck, cost, 100, np.random.default_rng(0)).labels, y)
