"""`n_components=0`: a fit with labels and no eigenvectors."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import bigspectral
from bigspectral import SpectralClustering, SpectralEmbedding, plot
from tests.problems import blobs, chained_cliques, sheets

X, Y = blobs()


@pytest.fixture(scope="module", params=["rows", "network"])
def model(request):
    if request.param == "rows":
        return SpectralClustering(3, n_components=0, random_state=0).fit(X)
    W = chained_cliques(3, 20, 0.1)[0]
    return SpectralClustering(3, affinity="precomputed", n_components=0, random_state=0).fit(W)


@pytest.mark.parametrize("n_clusters", ["auto", 7])
def test_the_eigenvectors_asked_for_change_no_default_label(route, n_clusters):
    data = sheets(900)[0]
    first, *others = (
        SpectralClustering(n_clusters, random_state=0, **options).fit(data)
        for options in [{"n_components": 0}, {}, {"n_components": 12, "eigen_tol": 1e-6}]
    )
    assert first.embedding_.shape == (900, 0) and first.eigenvalues_.shape == (0,)
    for other in others:
        assert_array_equal(first.labels_, other.labels_)
        assert_array_equal(first.confidence_, other.confidence_)


def test_a_stored_result_loads_predicts_and_reclusters(route, tmp_path):
    SpectralClustering(3, n_components=0, random_state=0, store=tmp_path / "r.zarr").fit(X[50:])
    loaded = bigspectral.load(tmp_path / "r.zarr")
    assert loaded.embedding_.shape == (400, 0) and loaded.report_.converged
    assert bigspectral.metrics.accuracy(Y, np.r_[loaded.predict(X[:50]), loaded.labels_]) == 1
    assert loaded.transform(X[:50]).shape == (50, 0)
    finer = loaded.recluster(5, store=tmp_path / "five.zarr")
    assert finer.n_clusters_ == 5 and not len(finer.eigenvalues_)


def test_the_clusters_can_be_described_and_mapped(model):
    assert model.summary()["size"].tolist() == model.report_.cluster_sizes
    assert np.isfinite(model.map()).all()
    assert model.sample([0, 5]).embedding.shape == (2, 0)


@pytest.mark.parametrize(
    "view", [plot.clusters, plot.graph, plot.map, plot.tree, plot.affinity, plot.communities]
)
def test_views_of_the_clusters_are_drawn(model, view):
    assert view(model, Figure().add_subplot()).has_data()


@pytest.mark.parametrize("view", [plot.eigenvalues, plot.eigenvectors, plot.embedding])
def test_views_of_the_spectrum_say_what_is_missing(model, view):
    with pytest.raises(ValueError, match="n_components"):
        view(model)


def test_the_report_page_is_written(model, tmp_path):
    page = plot.write_report(model, tmp_path / "r.html").read_text("utf-8")
    assert "data:image/" in page


@pytest.mark.parametrize(
    "estimator",
    [SpectralEmbedding(0), SpectralClustering(3, n_components=0, assign_labels="kmeans")],
)
def test_what_needs_eigenvectors_refuses_to_have_none(estimator):
    with pytest.raises(ValueError, match="n_components"):
        estimator.fit(X)
