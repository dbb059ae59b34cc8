import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari

from bigspectral import SpectralClustering, SpectralEmbedding, load
from tests.problems import blobs, sheets

X, Y = blobs((300, 200, 100))
OLD, NEW = X[:450], X[450:]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "manhattan"},
        {"affinity": "rbf", "gamma": 0.1},
        {"affinity": "epsilon"},
        {"projection": 2},
    ],
    ids=str,
)
def test_new_rows_join_their_clusters(route, options):
    model = SpectralClustering(3, random_state=0, **options).fit(OLD)
    assert ari(Y, np.concatenate([model.labels_, model.predict(NEW)])) > 0.97


@pytest.mark.parametrize(
    ("affinity", "measure"),
    [
        ("precomputed", lambda a, b: np.exp(-cdist(a, b))),
        ("precomputed", lambda a, b: csr_array(cdist(a, b) < 6)),
        ("precomputed_nearest_neighbors", cdist),
    ],
)
def test_a_precomputed_fit_takes_a_new_by_training_matrix(route, affinity, measure):
    model = SpectralClustering(3, affinity=affinity, random_state=0).fit(measure(OLD, OLD))
    assert ari(Y, np.concatenate([model.labels_, model.predict(measure(NEW, OLD))])) == 1


def test_transform_extends_a_given_graph_by_the_eigenvalue_equation():
    W = np.exp(-(cdist(OLD, OLD) ** 2) / 200)
    model = SpectralEmbedding(3, affinity="precomputed").fit(W)
    np.testing.assert_allclose(model.transform(W), model.embedding_, atol=1e-6)


@pytest.mark.parametrize("columns", [5, 100])
def test_sparse_and_dense_rows_serve_each_others_models(columns):
    data = blobs(columns=columns)[0] + 100
    for fitted, new in ((data, csr_array(data)), (csr_array(data), data)):
        model = SpectralClustering(3, random_state=0).fit(fitted)
        assert np.array_equal(model.predict(new), model.labels_)


def test_fitted_rows_get_their_own_results_back(route):
    data = sheets(1500, columns=100)[0]
    model = SpectralClustering(8, random_state=0).fit(data)
    labels, confidence = model.predict(data, return_confidence=True)
    assert np.array_equal(labels, model.labels_)
    np.testing.assert_allclose(confidence, model.confidence_, atol=1e-6)
    assert np.array_equal(model.transform(data), model.embedding_)


def test_new_rows_are_treated_alike_together_singly_or_reversed(route):
    data = sheets(2100, columns=100)[0]
    model, new = SpectralClustering(9, random_state=0).fit(data[:2000]), data[2000:]
    for method in (model.predict, model.transform):
        together = method(new)
        assert np.array_equal(method(new[::-1])[::-1], together)
        assert np.array_equal([method(row[None])[0] for row in new[:10]], together[:10])


def test_a_row_gets_the_same_answer_alone_as_among_many(route, tmp_path):
    fitted, new = np.random.default_rng(0).normal(size=(2, 600, 40))
    model = SpectralClustering(4, random_state=0, store=tmp_path / "result").fit(fitted)
    together = np.array(model.predict(new, return_confidence=True))
    for source in (model, load(tmp_path / "result")):
        alone = [source.predict(row[None], return_confidence=True) for row in new[:20]]
        np.testing.assert_array_equal(np.hstack(alone), together[:, :20])


def test_confidence_is_low_far_from_every_fitted_row(route):
    model = SpectralClustering(3, random_state=0).fit(OLD)
    assert np.median(model.predict(NEW, return_confidence=True)[1]) > 0.9
    assert model.predict(NEW + [0, 30, 0, 0, 0], return_confidence=True)[1].max() < 0.01


def test_a_chunk_with_nothing_but_missing_rows_is_labelled_minus_one():
    model = SpectralClustering(3, nan_policy="omit").fit(OLD)
    assert model.predict(np.full((2, 5), np.nan)).tolist() == [-1, -1]
