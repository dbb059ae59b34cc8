import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bigspectral import SpectralClustering, SpectralEmbedding, assign_labels, build_affinity
from bigspectral.pipeline import affinity
from tests.problems import blobs, sheets

X, Y = blobs()
FRAME = pd.DataFrame(X, columns=list("abcde"))


@parametrize_with_checks([SpectralClustering(), SpectralEmbedding()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_labels_run_from_the_largest_cluster_and_the_report_is_json(route):
    model = SpectralClustering(random_state=0).fit(X)
    assert np.array_equal(model.labels_, Y)
    report = json.loads(json.dumps(model.report_.to_dict(), allow_nan=False))
    assert report["cluster_sizes"] == [200, 150, 100]
    assert report["chosen"]["n_clusters"] == model.n_clusters_ == 3
    assert "3, of sizes 200 150 100" in str(model.report_)
    assert "200 150 100" in model._repr_html_()


@pytest.mark.parametrize("k", [2, 7])
def test_recluster_equals_a_fresh_fit_without_searching(route, monkeypatch, k):
    data = sheets(1200)[0]
    model, fresh = (SpectralClustering(n, random_state=0).fit(data) for n in (4, k))
    monkeypatch.delattr(affinity, "neighbor_lists")
    again = model.recluster(k)
    assert np.array_equal(again.labels_, fresh.labels_)
    assert (again.n_clusters, again.embedding_.shape, model.n_clusters_) == (k, (1200, k), 4)
    np.testing.assert_allclose(again.eigenvalues_, fresh.eigenvalues_, 0.01, 1e-12)


def test_a_pickled_model_keeps_what_was_on_disk(route):
    model = SpectralClustering(3, random_state=0).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict(X + 0.1), model.labels_)
    assert (copy.affinity_matrix_ != model.affinity_matrix_).nnz == 0


def test_pipelines_grid_search_and_frames():
    steps = make_pipeline(StandardScaler(), SpectralClustering(random_state=0))
    grid = {"spectralclustering__n_clusters": [2, 3, 6]}
    search = GridSearchCV(steps, grid, scoring="adjusted_rand_score", cv=2).fit(FRAME[["a"]], Y)
    assert search.best_params_ == {"spectralclustering__n_clusters": 3}
    embedded = SpectralEmbedding(2).set_output(transform="pandas").fit_transform(FRAME)
    assert list(embedded) == ["spectralembedding0", "spectralembedding1"]


def test_predict_matches_columns_by_name():
    model = SpectralClustering(3).fit(FRAME)
    assert np.array_equal(model.predict(FRAME[list("edcba")].assign(note="x")), model.labels_)


def test_a_sample_agrees_with_the_whole(route):
    model, picks = SpectralClustering(3).fit(X), np.array([9, 3, 400, *range(20, 200)])
    sample, W = model.sample(picks), model.affinity_matrix_
    np.testing.assert_allclose(sample.features, X[picks], atol=1e-5)
    np.testing.assert_allclose(sample.degrees, W.sum(axis=1)[picks])
    assert np.array_equal(sample.embedding, model.embedding_[picks])
    assert (sample.affinity != W[picks][:, picks]).nnz == 0
    assert np.array_equal(sample.components, Y[picks])


@pytest.mark.parametrize("method", ["cut", "kmeans", "cluster_qr", "discretize"])
def test_the_label_stage_takes_a_graph_or_an_embedding(method):
    W = build_affinity(X)
    assert ari(Y, assign_labels(W, 3, method=method, random_state=0)) == 1
    assert ari(Y, assign_labels(W, 3, method=method, embedding=np.eye(3)[Y])) == 1


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, bigspectral; print({'numba', 'dask', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
