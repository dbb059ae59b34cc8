import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

from bigspectral import SpectralClustering
from tests.labels.graphs import (
    blobs,
    cliques,
    communities,
    cut,
    fit,
    groups,
    random_graph,
    same_clusters,
)

CORNERS = 7 * np.array([[0, 0], [1, 0], [0, 1], [1, 1], [4, 4]])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        make_moons(600, noise=0.05, random_state=20),
        make_circles(600, noise=0.05, factor=0.5, random_state=20),
        blobs([2000, 600, 200, 200, 60], CORNERS),
        blobs([300] * 6, 5 * np.eye(6, 30)),
    ],
)
def test_the_count_is_found_and_listed_first_with_the_most_evidence(X, y):
    model = SpectralClustering(random_state=0).fit(X)
    evidence = [row["evidence"] for row in model.report_.candidates]
    assert model.n_clusters_ == model.report_.candidates[0]["n_clusters"] == y.max() + 1
    assert len(evidence) > 1
    assert evidence == sorted(evidence, reverse=True)
    assert not model.report_.notes


@pytest.mark.parametrize("shape", [(300, 2), (3000, 2), (1000, 20)])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_structureless_rows_are_one_cluster_with_a_note(draw, shape):
    model = SpectralClustering(random_state=0).fit(
        getattr(np.random.default_rng(0), draw)(size=shape)
    )
    assert model.n_clusters_ == 1
    assert "no cluster structure" in model.report_.notes[0]


def test_leaky_communities_are_counted():
    assert cut(communities([120] * 5, 10, 5)[0]).n_clusters_ == 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("degree", [5, 20])
def test_a_random_network_is_one_cluster_beside_its_lone_nodes(degree):
    W = random_graph(600, degree / 600, 0).sign()
    assert same_clusters(cut(W).labels_, connected_components(W)[1])


def test_reaching_the_maximum_is_noted():
    found = cut(cliques([15] * 9, link=0.1)[0], max_clusters=4)
    assert found.n_clusters_ == 4
    assert "max_clusters=4" in found.report_.notes[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_columns", [1, 3, 8, 60])
def test_noise_is_one_cluster_in_any_dimension(route, n_columns, seed):
    assert fit(np.random.default_rng(seed).normal(size=(700, n_columns))).n_clusters_ == 1


@settings(max_examples=12)
@given(st.integers(2, 7), st.integers(0, 999))
def test_a_cap_never_changes_a_count_under_it(count, seed):
    rng = np.random.default_rng(seed)
    X, _ = blobs(rng.integers(30, 90, count), 3 * rng.normal(size=(count, 4)), seed=seed)
    free = fit(X)
    for cap in (free.n_clusters_, free.n_clusters_ + 1, 50):
        capped = fit(X, max_clusters=cap)
        np.testing.assert_array_equal(capped.labels_, free.labels_)
        assert capped.report_.notes == free.report_.notes


@pytest.mark.parametrize("cap", [2, 3, 5])
def test_structure_beyond_the_cap_is_not_called_none(cap):
    model = fit(blobs([60] * 6, 9 * np.eye(6))[0], max_clusters=cap)
    notes = " ".join(model.report_.notes)
    assert model.n_clusters_ == cap
    assert f"max_clusters={cap}" in notes and "no cluster structure" not in notes
    assert max(row["n_clusters"] for row in model.report_.candidates) == cap


@pytest.mark.parametrize("link", [0.0, 1.0])
def test_the_count_has_no_cap_of_its_own(route, link):
    W, y = cliques([14] * 260, link)
    assert same_clusters(cut(W).labels_, y)


@pytest.mark.parametrize(("count", "size"), [(8, 4), (30, 5), (100, 5), (40, 12)])
def test_a_ring_of_cliques_has_a_cluster_for_each(count, size):
    W = nx.to_scipy_sparse_array(nx.ring_of_cliques(count, size), range(count * size))
    assert same_clusters(cut(W).labels_, groups(*[size] * count))


def test_many_touching_blobs_are_counted():
    X, y = blobs([40] * 144, 6.5 * np.indices((12, 12)).reshape(2, -1).T)
    assert ari(y, fit(X).labels_) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_communities_are_counted_in_a_weighted_network_with_hubs(route, seed):
    rng, y = np.random.default_rng(seed), groups(*[150] * 5)
    activity = rng.lognormal(0, 1.1, len(y))
    rates = activity[:, None] * activity * (1 + 15 * (y[:, None] == y))
    W = np.triu(rng.poisson(rates * 22 * len(y) / rates.sum()), 1)
    assert ari(y, cut(sparse.csr_array(W + W.T)).labels_) > 0.6


@pytest.mark.parametrize("copies", [[80] * 2, [80] * 4, [300, 90, 40, 25, 25, 25, 25]])
def test_a_few_rows_that_are_often_repeated_are_a_cluster_each(route, copies):
    y = groups(*copies)
    model = fit(np.random.default_rng(1).random((len(copies), 6))[y])
    assert same_clusters(model.labels_, y)
    assert "no cluster structure" not in " ".join(model.report_.notes)


@pytest.mark.parametrize("seed", range(3))
def test_one_more_cluster_divides_one_and_leaves_the_rest(seed):
    X, _ = blobs([260, 220, 180, 140, 100, 60], 4.5 * np.eye(6), seed=seed)
    model, steady = fit(X, 2), []
    for count in range(3, 13):
        before, model = model.labels_, model.recluster(count)
        steady.append(
            max(ari(before[before != c], model.labels_[before != c]) for c in range(count - 1))
        )
    assert np.mean(np.array(steady) >= 0.9) >= 0.9


def test_a_cap_on_a_few_distinct_rows_is_reached():
    X = np.random.default_rng(0).normal(size=(12, 3)).repeat(100, axis=0)
    capped = fit(X, max_clusters=11)
    assert (fit(X).n_clusters_, capped.n_clusters_) == (12, 11)
    assert "12 clusters, more than max_clusters=11" in capped.report_.notes[0]
