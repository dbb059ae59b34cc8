from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import bigspectral
from bigspectral import SpectralClustering
from bigspectral.blocks import HERE, Held
from bigspectral.interpret.outliers import OutlierScorer, drop_outliers
from bigspectral.labels.hierarchy import Hierarchy


def blobs_and_strays(seed, n_strays=20):
    """Three blobs of 400 rows in 8 columns, and then rows scattered far around them."""
    rng = np.random.default_rng(seed)
    blobs = rng.normal(size=(1200, 8)) + 15 * np.eye(8)[np.arange(1200) % 3]
    return np.vstack([blobs, rng.uniform(-25, 25, (n_strays, 8))])


@pytest.mark.parametrize("seed", range(3))
def test_strays_score_highest_and_are_dropped_only_on_request(seed, route):
    X = blobs_and_strays(seed)
    kept = SpectralClustering(3, random_state=0).fit(X)
    scores = kept.outlier_scores_
    assert scores.min() >= 0 and scores.max() <= 1 and kept.labels_.min() == 0
    assert roc_auc_score(np.arange(len(X)) >= 1200, scores) == 1

    model = SpectralClustering(3, outliers="drop", random_state=0).fit(X)
    stays = model.labels_ >= 0
    np.testing.assert_array_equal(model.outlier_scores_, scores)
    np.testing.assert_array_equal(stays, scores <= 0.5)
    assert not stays[1200:].any() and stays[:1200].mean() > 0.95
    assert not model.confidence_[~stays].any()
    assert adjusted_rand_score(kept.labels_[stays], model.labels_[stays]) == 1
    sizes = np.bincount(model.labels_[stays]).tolist()
    assert model.report_.cluster_sizes == sizes == sorted(sizes, reverse=True)


def test_a_loaded_store_drops_new_outliers_and_repeats_its_own_scores(tmp_path):
    X, new = blobs_and_strays(0), blobs_and_strays(1)
    fitted = SpectralClustering(3, outliers="drop", store=tmp_path / "r.zarr").fit(X)
    model = bigspectral.load(tmp_path / "r.zarr")
    np.testing.assert_array_equal(model.outlier_scores(X), fitted.outlier_scores_)
    np.testing.assert_array_equal(model.predict(X), fitted.labels_)
    labels = model.predict(new)
    assert (labels[1200:] == -1).all() and (labels[:1200] >= 0).mean() > 0.95
    assert (model.recluster(2).labels_[1200:] == -1).all()


def test_new_rows_like_the_fitted_ones_score_like_them():
    model = SpectralClustering(3, random_state=0).fit(blobs_and_strays(0, 0))
    fitted, new = model.outlier_scores_, model.outlier_scores(blobs_and_strays(1, 0))
    shares = [(new > np.quantile(fitted, q)).mean() for q in (0.5, 0.9)]
    np.testing.assert_allclose(shares, [0.5, 0.1], atol=0.05)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_sparse_cluster_is_not_dropped_in_any_unit(unit):
    rng = np.random.default_rng(0)
    X = unit * np.vstack([rng.normal(size=(2000, 5)), rng.normal(500, 30, (200, 5))])
    labels = SpectralClustering(2, outliers="drop", random_state=0).fit(X).labels_
    assert (labels[:2000] == 0).mean() > 0.95 and (labels[2000:] == 1).mean() > 0.9


def test_copies_score_as_their_original_and_omitted_rows_one():
    X = blobs_and_strays(0)
    X[:3], X[3:6], X[6] = X[-1], X[100], np.nan
    scores = SpectralClustering(3, nan_policy="omit", random_state=0).fit(X).outlier_scores_
    assert (scores[:3] == scores[-1]).all() and (scores[3:6] == scores[100]).all()
    assert scores[6] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "settings"),
    [
        (np.ones((30, 3)), {}),
        (np.c_[np.cos(turns := np.arange(400) * np.pi / 200), np.sin(turns)], {}),
        (np.eye(2), {}),
        (np.eye(30), {"affinity": "epsilon", "epsilon": 0.1}),
    ],
)
def test_rows_that_are_all_alike_are_all_kept(X, settings):
    model = SpectralClustering(1, outliers="drop", **settings).fit(X)
    assert not model.labels_.any() and model.outlier_scores_.max() < 0.5


def test_in_a_given_graph_the_barely_attached_row_is_the_outlier():
    W = block_diag([1 - np.eye(20), 1 - np.eye(20), [[0]]]).toarray()
    W[0, 40] = W[40, 0] = W[1, 21] = W[21, 1] = 0.1
    model = SpectralClustering(2, affinity="precomputed", outliers="drop").fit(csr_array(W))
    assert np.flatnonzero(model.labels_ < 0).tolist() == [40]
    assert (model.outlier_scores(np.vstack([W[5], W[40], 0 * W[0]])) > 0.5).tolist() == [0, 1, 1]


def test_a_graph_stored_with_only_radii_has_scores():
    result = SpectralClustering(3, random_state=0).fit(blobs_and_strays(0))._model.result
    graph = result.affinity.graph
    blocks = [Held(replace(b.load(), spacing=None)) for b in graph.blocks]
    affinity = replace(result.affinity, graph=graph.with_blocks(blocks))
    assert (
        OutlierScorer.of(HERE, affinity, result.clustering).in_input_order(affinity)[1200:].min()
        > 0.5
    )


def test_the_hierarchy_drops_the_same_rows():
    result = SpectralClustering(3, random_state=0).fit(blobs_and_strays(0))._model.result
    tree = Hierarchy(result.clustering.labels, np.array([[0, 1, 1, 2], [2, 3, 2, 3.0]]), [3])
    found = drop_outliers(HERE, result.affinity, replace(result.clustering, hierarchy=tree))
    np.testing.assert_array_equal(found.hierarchy.labels(3), found.labels)
