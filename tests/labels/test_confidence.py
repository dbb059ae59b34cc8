import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from bigspectral.blocks import HERE
from bigspectral.labels.confidence import assess
from bigspectral.metrics import conductance
from tests.labels.graphs import blobs, cliques, cut, fit, in_blocks, random_graph


@pytest.mark.parametrize("n_blocks", [1, 7])
def test_confidence_is_the_chance_of_staying_for_two_steps(n_blocks):
    W = random_graph(60, 0.3, 0)
    labels = np.arange(60, dtype=np.int32) % 3
    staying = W.toarray() / W.sum(axis=1)[:, None] * (labels == labels[:, None])
    confidence, conductances, modularity = assess(HERE, in_blocks(W, n_blocks), labels, 3, None)
    np.testing.assert_allclose(confidence, (staying @ staying).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(conductances, conductance(W, labels), rtol=1e-5)
    members = [np.flatnonzero(labels == label) for label in range(3)]
    expected = nx.community.modularity(nx.from_scipy_sparse_array(W), members)
    assert modularity == pytest.approx(expected, abs=1e-6)


def test_a_row_with_no_edges_has_no_confidence():
    confidence, conductances, modularity = assess(
        HERE, in_blocks(random_graph(3, 0, 0), 1), np.zeros(3, np.int32), 1, None
    )
    assert not confidence.any()
    assert conductances.tolist() == [0] == [modularity]


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_share_no_feature_with_any_other_are_unsure(route, seed):
    topics = np.random.default_rng(seed).random((240, 40)).argsort(axis=1) < 12
    X = sparse.block_diag([topics[:140], topics[140:], *[np.ones((1, 6))] * 7]).toarray() > 0
    confidence = fit(X, 2, metric="jaccard").confidence_
    assert confidence[240:].max() < 0.5
    assert np.median(confidence[:240]) > 0.9


@pytest.mark.parametrize("n_columns", [2, 12])
def test_rows_far_from_all_others_are_unsure(route, n_columns):
    X, _ = blobs([300, 200], 12 * np.eye(2, n_columns))
    confidence = fit(np.vstack([X, -150 * np.eye(2, n_columns)]), 2).confidence_
    assert confidence[500:].max() < 0.5
    assert np.median(confidence[:500]) > 0.9


def test_a_node_with_only_a_loop_is_unsure(route):
    W = sparse.block_diag([cliques([30, 20], link=1.0)[0], [[5.0]]], format="csr")
    assert cut(W, 2).confidence_[-1] == 0
