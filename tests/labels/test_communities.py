import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import radius_neighbors_graph

from bigspectral import SpectralClustering
from bigspectral.blocks import HERE
from bigspectral.graph import coarsening
from bigspectral.graph.merging import connected_parts, merge
from bigspectral.labels.communities import Levels
from bigspectral.labels.networks.community_tree import CommunityTree
from tests.labels.graphs import (
    cliques,
    count_pieces,
    cut,
    groups,
    in_blocks,
    is_nested,
    random_graph,
    same_clusters,
)
from tests.problems import undirected
from tests.shared_data import DATA, needs_data

SEEDS = st.integers(0, 999)


def network(sizes, degree, mixing, seed):
    """Shuffled communities with heavy-tailed degrees. A share `mixing` of edges ends anywhere."""
    rng, y = np.random.default_rng(seed), groups(*sizes)
    stubs = np.repeat(np.arange(len(y)), rng.poisson(degree / 2 * (1 + rng.pareto(2, len(y)))))
    pools = np.where(rng.random(len(stubs)) < mixing, -1, y[stubs])
    stubs = stubs[np.lexsort((rng.random(len(stubs)), pools))][: len(stubs) // 2 * 2]
    places = rng.permutation(len(y))
    ends = places[stubs].reshape(-1, 2)
    ends = ends[ends[:, 0] != ends[:, 1]]
    return undirected(*ends.T, 1, len(y)).sign(), y[np.argsort(places)]


def modularity(W, labels):
    members = [np.flatnonzero(labels == label) for label in set(labels)]
    return nx.community.modularity(nx.from_scipy_sparse_array(W), members)


@given(st.integers(8, 80), st.integers(1, 8), st.integers(1, 40), SEEDS)
def test_groups_across_blocks_merge_and_connect_as_in_one(monkeypatch, n, n_blocks, count, seed):
    monkeypatch.setattr(coarsening, "GATHER_BELOW", 0)
    W, labels = random_graph(n, 0.15, seed), np.random.default_rng(seed).integers(count, size=n)
    graph, members = in_blocks(W, n_blocks), np.eye(labels.max() + 1)[labels]
    between = members.T @ (W @ members) * (1 - np.eye(labels.max() + 1))
    merged = merge(HERE, graph, labels.astype(np.int32)).to_csr(HERE).toarray()
    np.testing.assert_allclose(merged, between, rtol=1e-5)
    parts = connected_components(W * (labels == labels[:, None]) > 0)[1]
    assert same_clusters(connected_parts(HERE, graph, labels), parts)


@pytest.mark.parametrize("n_blocks", [1, 6])
@pytest.mark.parametrize("mixing", [0.2, 1])
def test_communities_are_as_modular_as_networkxs(n_blocks, mixing):
    gains = []
    for seed in range(3):
        W, _ = network([90, 70, 50, 30, 20], 8, mixing, seed)
        labels = Levels.of(HERE, in_blocks(W, n_blocks), W.sum(axis=1)).refined()
        peer = nx.from_scipy_sparse_array(W)
        expected = nx.community.modularity(peer, nx.community.louvain_communities(peer, seed=seed))
        gains.append(modularity(W, labels) - expected)
    assert np.mean(gains) > -0.005


@settings(max_examples=8)
@given(SEEDS)
def test_every_cut_of_the_tree_is_connected_and_has_the_modularity_scored(seed):
    W, _ = network([40, 30, 20, 10], 6, 0.3, seed)
    levels = Levels.of(HERE, in_blocks(W, 3), W.sum(axis=1))
    tree = CommunityTree.of(levels, levels.refined())
    for n_merges, score in list(enumerate(tree.scores(1.0).modularity))[::5]:
        labels = tree.clusters(tree.n_leaves - n_merges)[tree.of_rows]
        assert count_pieces(W, labels) == labels.max() + 1 == tree.n_leaves - n_merges
        assert score == pytest.approx(modularity(W, labels), abs=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_communities_under_the_resolution_limit_are_found(route, seed):
    W, y = network([25] * 100 + [200] * 8, 16, 0.2, seed)
    model = cut(W)
    assert ari(y, model.labels_) > 0.97
    assert count_pieces(W, model.labels_) == model.n_clusters_
    assert model.hierarchy_.finest >= 4 * model.n_clusters_
    assert model.report_.modularity == pytest.approx(modularity(W, model.labels_), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_communities_of_degree_four_are_told_from_a_random_network(seed):
    W, y = network([900, 800, 700, 600], 4, 0.1, seed)
    is_tied = (parts := connected_components(W)[1]) == np.bincount(parts).argmax()
    assert ari(y[is_tied], cut(W).labels_[is_tied]) > 0.7
    model = cut(W := network([3000], 4, 1, seed)[0])
    assert same_clusters(model.labels_, connected_components(W)[1])
    assert "no cluster structure" in model.report_.notes[0]


@settings(max_examples=10)
@given(st.integers(1, 60), SEEDS)
def test_a_given_count_is_met_by_connected_clusters_and_strays_join_them(route, count, seed):
    W, _ = network([60] * 8, 10, 0.25, seed)
    W = sparse.block_diag([W, cliques([1, 2, 3])[0]], format="csr")
    model, parts = cut(W, count), connected_components(W)[1]
    is_tied, tree = parts == np.bincount(parts).argmax(), model.hierarchy_
    assert (
        model.n_clusters_ == count == count_pieces(W[is_tied][:, is_tied], model.labels_[is_tied])
    )
    assert not model.confidence_[~is_tied].any()
    assert tree.finest >= 4 * count and is_nested(tree.labels(4 * count), model.labels_)


def test_a_cap_on_the_communities_is_noted():
    model = cut(network([50] * 12, 12, 0.2, 0)[0], max_clusters=5)
    assert model.n_clusters_ == 5 == max(row["n_clusters"] for row in model.report_.candidates)
    assert "max_clusters=5" in model.report_.notes[0]


def test_the_summary_says_how_to_get_the_fiedler_vector():
    W = nx.to_scipy_sparse_array(nx.karate_club_graph(), dtype=float)
    model = SpectralClustering(2, affinity="precomputed", random_state=0)
    assert "regularization=0" in repr(model.fit(W).report_)
    assert "regularised" not in repr(model.set_params(regularization=0).fit(W).report_)
    fiedler = nx.fiedler_vector(nx.karate_club_graph(), normalized=True, seed=0)
    assert abs(np.corrcoef(model.embedding_[:, 1] * np.sqrt(W.sum(axis=1)), fiedler)[0, 1]) > 0.999


def test_only_a_graph_that_lies_in_space_is_put_in_locality_order(out_of_core):
    places = np.random.default_rng(0).random((6000, 2)) * [40, 1]
    strip = radius_neighbors_graph(places, 0.12)
    for W, is_local in ((strip, True), (network([500] * 12, 8, 0.3, 0)[0], False)):
        graph = cut(W, 2)._model.result.affinity.graph
        assert (graph.cuts[:, -1].sum() < graph.n_rows / 2) == is_local


@needs_data
@pytest.mark.parametrize("name", ["facebook_pages", "github_devs"])
def test_real_communities_are_connected_and_nearly_as_modular_as_leidens(name):
    W = sparse.csr_array(sparse.load_npz(DATA / "networks" / f"{name}.npz"))
    peer = igraph.Graph(W.shape[0], np.column_stack(sparse.triu(W).coords))
    model = cut(W)
    assert model.report_.modularity > 0.98 * peer.community_leiden("modularity").modularity
    assert count_pieces(W, model.labels_) == model.n_clusters_


def test_the_tree_of_a_star_has_few_leaves(route):
    model = cut(undirected(np.zeros(39_999, int), np.arange(1, 40_000), 1, 40_000))
    assert model.n_clusters_ == 1 and model.hierarchy_.finest < 20


@pytest.mark.parametrize("seed", range(3))
def test_a_cap_joins_strays_and_leaves_the_communities_alone(seed):
    W = sparse.block_diag([network([50] * 12, 12, 0.2, seed)[0], sparse.csr_array((20, 20))], "csr")
    free, capped = cut(W), cut(W, max_clusters=25)
    is_tied, n_joined = W.sum(axis=1) > 0, free.n_clusters_ - 25
    assert capped.n_clusters_ == 25 and 25 in capped.hierarchy_.levels
    assert same_clusters(free.labels_[is_tied], capped.labels_[is_tied])
    assert np.isin(capped.labels_[~is_tied], capped.labels_[is_tied]).sum() == n_joined >= 7
    assert f"confidence 0: {n_joined}." in capped.report_.notes[-1]
